"""Sampling a batch of clouds of one size."""

import torch

from .._checks import device_of, integer, require
from ._sampling import POINT_DTYPES, sample_batch


def farthest_point_indices(points: torch.Tensor, num_samples: int) -> torch.Tensor:
    """Distinct int64 indices [B, num_samples] into each cloud of points [B, N, D], starting with 0."""
    device_of("points", points)
    require("points", points, dtype=POINT_DTYPES, shape=("B", "N", "D"))
    samples = integer("num_samples", num_samples, most=points.shape[1])
    return sample_batch(points, samples, torch.int64, "none")


class FarthestPointSampling(torch.nn.Module):
    """`farthest_point_indices` as a module."""

    def __init__(self, num_samples: int) -> None:
        super().__init__()
        self.num_samples = integer("num_samples", num_samples)

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        return farthest_point_indices(points, self.num_samples)

    def extra_repr(self) -> str:
        return f"num_samples={self.num_samples}"
