"""BEVFusion's `voxel_layer`, whose coordinates are x, y, z."""

import torch

from . import _voxels
from ._lacking import lacking
from ._voxels import Grid, Numbers, dynamic_point_to_voxel_backward, dynamic_point_to_voxel_forward

__all__ = ["dynamic_point_to_voxel_backward", "dynamic_point_to_voxel_forward", "dynamic_voxelize", "hard_voxelize"]


def hard_voxelize(
    points: torch.Tensor,
    voxels: torch.Tensor,
    coors: torch.Tensor,
    num_points_per_voxel: torch.Tensor,
    voxel_size: Numbers,
    coors_range: Numbers,
    max_points: int,
    max_voxels: int,
    NDim: int = 3,
    deterministic: bool = True,
) -> int:
    grid = Grid.of(voxel_size, coors_range, NDim)
    return _voxels.hard_voxelize(points, (voxels, coors, num_points_per_voxel), grid, max_points, max_voxels, "xyz")


def dynamic_voxelize(
    points: torch.Tensor, coors: torch.Tensor, voxel_size: Numbers, coors_range: Numbers, NDim: int = 3
) -> None:
    _voxels.dynamic_voxelize(points, coors, Grid.of(voxel_size, coors_range, NDim), "xyz")


__getattr__ = lacking("voxel_layer")
