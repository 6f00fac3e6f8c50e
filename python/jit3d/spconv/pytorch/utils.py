"""The voxelizer for torch tensors."""

from collections.abc import Iterable

import torch

from ..._tracing import data_dependent
from .._voxelizer import Voxelizer, Voxels


class PointToVoxel(Voxelizer):
    """Gives the same result on any device. On the CPU it needs no GPU or compiler, and suits data-loader workers."""

    def __init__(
        self,
        vsize_xyz: Iterable[float],
        coors_range_xyz: Iterable[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        super().__init__(vsize_xyz, coors_range_xyz, num_point_features, max_num_voxels, max_num_points_per_voxel)
        self.device = torch.device(device)

    def __call__(
        self, pc: torch.Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The voxels' points, their indices with the axes reversed, and how many points each kept."""
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    @data_dependent
    def generate_voxel_with_id(self, pc: torch.Tensor, clear_voxels: bool = True, empty_mean: bool = False) -> Voxels:
        """Adds each point's voxel, or -1. Unused slots are cleared whatever `clear_voxels` says."""
        return self._voxelize("pc", pc, self.device.type, empty_mean)


def gather_features_by_pc_voxel_id(
    seg_res_features: torch.Tensor, pc_voxel_id: torch.Tensor, invalid_value: float = 0
) -> torch.Tensor:
    """Each point's row of the voxels' features, or `invalid_value` for a point that was dropped."""
    invalid_row = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, invalid_row])[pc_voxel_id.to(seg_res_features.device)]
