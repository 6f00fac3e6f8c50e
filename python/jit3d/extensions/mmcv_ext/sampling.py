"""mmcv's farthest point sampling. `temp` is the original's scratch, and `b`, `n` and `m` repeat the shapes."""

import torch

from ...fps import furthest_point_sample, furthest_point_sample_with_dist
from .._outputs import store

__all__ = ["furthest_point_sampling_forward", "furthest_point_sampling_with_dist_forward"]


def furthest_point_sampling_forward(
    points: torch.Tensor, temp: torch.Tensor, idx: torch.Tensor, b: int, n: int, m: int
) -> None:
    store("idx", idx, furthest_point_sample(points, m))


def furthest_point_sampling_with_dist_forward(
    points: torch.Tensor, temp: torch.Tensor, idx: torch.Tensor, b: int, n: int, m: int
) -> None:
    store("idx", idx, furthest_point_sample_with_dist(points, m))
