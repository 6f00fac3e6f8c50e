"""mmcv's voxelizers, whose coordinates are z, y, x, and its dynamic scatter."""

import torch

from .._voxels import (
    Grid,
    dynamic_point_to_voxel_backward,
    dynamic_point_to_voxel_forward,
    dynamic_voxelize,
    hard_voxelize,
)

__all__ = [
    "dynamic_point_to_voxel_backward",
    "dynamic_point_to_voxel_forward",
    "dynamic_voxelize_forward",
    "hard_voxelize_forward",
]


def hard_voxelize_forward(
    points: torch.Tensor,
    voxel_size: torch.Tensor,
    coors_range: torch.Tensor,
    voxels: torch.Tensor,
    coors: torch.Tensor,
    num_points_per_voxel: torch.Tensor,
    voxel_num: torch.Tensor,
    max_points: int,
    max_voxels: int,
    NDim: int = 3,
    deterministic: bool = True,
) -> None:
    grid = Grid.of(voxel_size, coors_range, NDim)
    voxel_num.fill_(hard_voxelize(points, (voxels, coors, num_points_per_voxel), grid, max_points, max_voxels, "zyx"))


def dynamic_voxelize_forward(
    points: torch.Tensor, voxel_size: torch.Tensor, coors_range: torch.Tensor, coors: torch.Tensor, NDim: int = 3
) -> None:
    dynamic_voxelize(points, coors, Grid.of(voxel_size, coors_range, NDim), "zyx")
