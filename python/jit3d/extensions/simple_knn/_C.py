"""Inria's `simple_knn._C`."""

import torch

from ...fitting import neighbour_spacing


def distCUDA2(points: torch.Tensor) -> torch.Tensor:
    return neighbour_spacing(points)
