"""What `PointToVoxel` and the `Point2Voxel` classes share."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from .. import ops
from .._autograd import may_need_gradient
from .._checks import integer, require
from .._declaration import Arguments
from .._tracing import is_traced
from .constants import MAX_DIMS

_EXACT_IN_FLOAT32 = 2**24


class Voxels(NamedTuple):
    voxels: torch.Tensor
    indices: torch.Tensor
    num_per_voxel: torch.Tensor
    pc_voxel_id: torch.Tensor


class Voxelizer:
    def __init__(
        self,
        vsize_xyz: Iterable[float],
        coors_range_xyz: Iterable[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        sizes, bounds = tuple(map(float, vsize_xyz)), tuple(map(float, coors_range_xyz))
        self.ndim = ndim = len(sizes)
        if not 1 <= ndim <= MAX_DIMS:
            raise ValueError(f"`vsize_xyz` has {ndim} entries, but must have 1 to {MAX_DIMS}")
        if len(bounds) != 2 * ndim:
            raise ValueError(f"`coors_range_xyz` has {len(bounds)} entries, but needs {ndim} minima and {ndim} maxima")
        self.num_point_features = integer("num_point_features", num_point_features, least=ndim)
        self.max_num_voxels = integer("max_num_voxels", max_num_voxels)
        self.max_num_points_per_voxel = integer("max_num_points_per_voxel", max_num_points_per_voxel, least=1)
        # These read back in the order of the indices: z, y, x.
        self.vsize = [*reversed(sizes)]
        self.coors_range = [*reversed(bounds[:ndim]), *reversed(bounds[ndim:])]
        ops.voxelize(
            points=torch.empty(0, ndim, device="cpu", dtype=torch.float32),
            max_voxels=0,
            **self._grid(self.vsize, self.coors_range),
        )  # which checks the grid
        lower, upper = np.array(self.coors_range, np.float32).reshape(2, ndim)
        self.grid_size = [
            math.floor(float(cells) + 0.5) for cells in (upper - lower) / np.array(self.vsize, np.float32)
        ]
        self.grid_stride = [math.prod(self.grid_size[axis + 1 :]) for axis in range(ndim)]

    def _grid(self, vsize: Sequence[float], coors_range: Sequence[float]) -> Arguments:
        return {
            "dims": self.ndim,
            "voxel_size": [float(size) for size in reversed(vsize)],
            "range_min": [float(bound) for bound in reversed(coors_range[: self.ndim])],
            "range_max": [float(bound) for bound in reversed(coors_range[self.ndim :])],
            "max_points": self.max_num_points_per_voxel,
        }

    def _voxelize(self, name: str, points: torch.Tensor, device_type: str, empty_mean: bool) -> Voxels:
        require(name, points, dtype=(torch.float32, torch.float64), shape=(None, self.num_point_features))
        if points.device.type != device_type:
            raise ValueError(f"`{name}` is on {points.device}, but this voxelizer works on {device_type}")
        if points.dtype is torch.float64:
            # Rounding a point could move it to the next cell, so the library gets its cell, on a grid of unit voxels.
            unit_grid = self._grid([1] * self.ndim, [0] * self.ndim + self.grid_size)
            result = self._run(self._cells_xyz(points.detach()), unit_grid, empty_mean=False)
        else:
            result = self._run(points.detach(), self._grid(self.vsize, self.coors_range), bool(empty_mean))
            if not may_need_gradient(points):
                return result
        return result._replace(voxels=_regather(points.float(), result, empty_mean))

    def _cells_xyz(self, points: torch.Tensor) -> torch.Tensor:
        """The grid is rounded to float32 whatever the points' dtype, as in spconv."""
        if max(self.grid_size) > _EXACT_IN_FLOAT32:
            raise ValueError(f"`grid_size` is {self.grid_size}, but float64 points allow at most 2^24 cells an axis")
        grid = torch.tensor([self.vsize, self.coors_range[: self.ndim]], dtype=torch.float32, device=points.device)
        sizes, minima = grid.flip(1).double()
        return torch.floor((points[:, : self.ndim] - minima) / sizes).float()

    def _run(self, points: torch.Tensor, grid: Arguments, empty_mean: bool) -> Voxels:
        capacity = self.max_num_voxels if is_traced() else min(self.max_num_voxels, len(points))
        wanted: Arguments = {
            "coords": True,
            "voxels": True,
            "point_counts": True,
            "voxel_ids": True,
            "voxel_count": True,
        }
        result = ops.voxelize(points=points, max_voxels=capacity, empty_mean=empty_mean, **grid, **wanted)
        # Copies, as a data loader would send a slice's whole storage to its parent.
        return Voxels(
            result.voxels.clone(), result.coords.clone(), result.point_counts.clone(), result.voxel_ids.long()
        )


def _regather(points: torch.Tensor, result: Voxels, empty_mean: bool) -> torch.Tensor:
    """The voxels again, by operators that autograd knows. Each holds its earliest points."""
    ids, order = result.pc_voxel_id.sort(stable=True)
    firsts = torch.searchsorted(ids, torch.arange(result.voxels.shape[0], device=ids.device))
    slots, counts = torch.arange(result.voxels.shape[1], device=ids.device), result.num_per_voxel[:, None]
    is_used = (slots < counts)[..., None]
    voxels = points[order[firsts[:, None] + slots.minimum(counts - 1)]].where(is_used, 0)
    return voxels.where(is_used, voxels.sum(1, keepdim=True) / counts[..., None]) if empty_mean else voxels
