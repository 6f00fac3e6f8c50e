"""The voxelizers and the dynamic scatter that mmcv and BEVFusion share, but for the order of their coordinates."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch

from .. import ops
from .._checks import FLOATS, INTEGERS, integer, require
from ..points import Segments

Order = Literal["xyz", "zyx"]
Numbers = Sequence[float] | torch.Tensor

_LARGEST_KEY = 2**62


class Grid(NamedTuple):
    voxel_size: list[float]
    range_min: list[float]
    range_max: list[float]

    @staticmethod
    def of(voxel_size: Numbers, coors_range: Numbers, dims: int) -> "Grid":
        sizes, bounds = list(map(float, voxel_size)), list(map(float, coors_range))
        if (dims, len(sizes), len(bounds)) != (3, 3, 6):
            raise ValueError(f"`NDim` is {dims}, with {len(sizes)} sizes and {len(bounds)} bounds; expected 3, 3 and 6")
        return Grid(sizes, bounds[:3], bounds[3:])


def hard_voxelize(
    points: torch.Tensor,
    outputs: tuple[torch.Tensor, torch.Tensor, torch.Tensor],
    grid: Grid,
    max_points: int,
    max_voxels: int,
    order: Order,
) -> int:
    """Fills the first rows of the voxels, their coordinates and their counts, and gives how many."""
    require("points", points, dtype=torch.float32, shape=("N", "C"))
    result = ops.voxelize(
        points=points.detach(),
        **grid._asdict(),
        max_points=max_points,
        max_voxels=min(integer("max_voxels", max_voxels), len(points)),
        xyz_order=order == "xyz",
        voxels=True,
        coords=True,
        point_counts=True,
        voxel_count=True,
    )
    results = result.voxels, result.coords, result.point_counts
    for name, output, values in zip(("voxels", "coors", "num_points_per_voxel"), outputs, results, strict=True):
        require(name, output, dtype=values.dtype, shape=(max_voxels, *values.shape[1:]), device=points.device)
        output[: len(values)] = values
    return len(result.coords)


def dynamic_voxelize(points: torch.Tensor, coors: torch.Tensor, grid: Grid, order: Order) -> None:
    """Gives each point its cell, as the hard voxelizer would, or -1 in every column."""
    require("points", points, dtype=(torch.float32, torch.float64), shape=("N", "C"))
    require("coors", coors, dtype=INTEGERS, shape=(len(points), 3), device=points.device)
    no_points = torch.empty(0, points.shape[1], dtype=torch.float32, device="cpu")
    ops.voxelize(points=no_points, **grid._asdict(), max_points=1, max_voxels=0)  # which checks the grid
    sizes, lower, upper = np.array(grid, np.float32)
    extents = [math.floor(float(cells) + 0.5) for cells in (upper - lower) / sizes]
    size, start, extent = points.new_tensor([sizes.tolist(), lower.tolist(), extents])
    cells = ((points.detach()[:, :3] - start) / size).floor()
    cells = cells.where(((cells >= 0) & (cells < extent)).all(1, keepdim=True), -1)
    coors.copy_(cells if order == "xyz" else cells.flip(1))


def _voxels_of(coors: torch.Tensor) -> tuple[Segments, bool]:
    """In lexicographic order, and whether a first segment holds the points that have a negative coordinate."""
    coors = coors.long()
    is_dropped = (coors < 0).any(1)
    has_dropped, *largest = torch.cat([is_dropped.any()[None], coors.amax(0).clamp(min=0)]).tolist()
    keys, span = coors.new_zeros(len(coors)), 1
    for column, most in zip(coors.unbind(1), largest, strict=True):
        if span * (most + 1) > _LARGEST_KEY:  # ranks keep the order, in fewer bits
            keys, span = keys.unique(return_inverse=True)[1], len(keys)
        keys, span = keys * (most + 1) + column.clamp(min=0), span * (most + 1)
    return Segments.from_keys((keys + 1).masked_fill(is_dropped, 0)), bool(has_dropped)


def _checked_reduction(reduce_type: str) -> Literal["sum", "mean", "max"]:
    match reduce_type:
        case "sum" | "mean" | "max":
            return reduce_type
    raise ValueError(f"`reduce_type` is {reduce_type!r}, but must be sum, mean or max")


def dynamic_point_to_voxel_forward(feats: torch.Tensor, coors: torch.Tensor, reduce_type: str) -> list[torch.Tensor]:
    """The voxels' features and coordinates, each point's voxel or -1, and each voxel's number of points."""
    reduce = _checked_reduction(reduce_type)
    require("feats", feats, dtype=FLOATS, shape=("N", "C"))
    require("coors", coors, dtype=torch.int32, shape=(len(feats), "D"), device=feats.device)
    if not len(feats):
        return [feats.detach().clone(), coors.clone(), coors.new_empty(0), coors.new_empty(0)]
    segments, has_dropped = _voxels_of(coors)
    assert segments.order is not None and segments.index is not None
    voxels = Segments(segments.offsets[int(has_dropped) :], segments.order)
    return [
        voxels.reduce(feats.detach(), reduce),
        coors[segments.order[voxels.offsets[:-1]]],
        segments.index.int() - int(has_dropped),
        voxels.counts.int(),
    ]


def dynamic_point_to_voxel_backward(
    grad_feats: torch.Tensor,
    grad_reduced_feats: torch.Tensor,
    feats: torch.Tensor,
    reduced_feats: torch.Tensor,
    coors_idx: torch.Tensor,
    reduce_count: torch.Tensor,
    reduce_type: str,
) -> None:
    """A maximum's gradient goes to the lowest row that has it. The caller kept no rows, so they are found again."""
    reduce = _checked_reduction(reduce_type)
    require("grad_feats", grad_feats, shape=feats.shape, device=feats.device)
    require("grad_reduced_feats", grad_reduced_feats, shape=reduced_feats.shape, device=feats.device)
    upstream = grad_reduced_feats.detach()
    if reduce == "max":
        segments = Segments.from_index(coors_idx + 1, len(upstream) + 1)
        rows = Segments(segments.offsets[1:], segments.order).max(feats.detach())[1]
        grad_feats.zero_().scatter_(0, rows.long(), upstream)
    else:
        shares = upstream / reduce_count[:, None] if reduce == "mean" else upstream
        grad_feats.copy_(torch.nn.functional.pad(shares, (0, 0, 0, 1))[coors_idx])  # -1 is this row of zeros
