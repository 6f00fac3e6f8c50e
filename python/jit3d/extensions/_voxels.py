"""The voxelizers and the dynamic scatter that mmcv and BEVFusion share, but for the order of their coordinates."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch

from .._checks import FLOATS, INTEGERS, require
from ..points import Segments, voxel_cells, voxelize
from ..points._voxels import Order

Numbers = Sequence[float] | torch.Tensor

_LARGEST_KEY = 2**62


class Grid(NamedTuple):
    voxel_size: list[float]
    bounds: list[float]

    @staticmethod
    def of(voxel_size: Numbers, coors_range: Numbers, dims: int) -> "Grid":
        if dims != 3:
            raise ValueError(f"`NDim` is {dims}, but must be 3")
        return Grid(list(map(float, voxel_size)), list(map(float, coors_range)))


def hard_voxelize(
    points: torch.Tensor,
    outputs: tuple[torch.Tensor, torch.Tensor, torch.Tensor],
    grid: Grid,
    max_points: int,
    max_voxels: int,
    order: Order,
) -> int:
    """Fills the first rows of the voxels, their coordinates and their counts, and gives how many."""
    require("points", points, dtype=torch.float32)
    results = voxelize(points, *grid, max_points, max_voxels, order=order)
    for name, output, values in zip(("voxels", "coors", "num_points_per_voxel"), outputs, results, strict=True):
        require(name, output, dtype=values.dtype, shape=(max_voxels, *values.shape[1:]), device=points.device)
        output[: len(values)] = values
    return len(results.coords)


def dynamic_voxelize(points: torch.Tensor, coors: torch.Tensor, grid: Grid, order: Order) -> None:
    require("points", points, dtype=(torch.float32, torch.float64))
    cells = voxel_cells(points, *grid, order=order)
    require("coors", coors, dtype=INTEGERS, shape=cells.shape, device=points.device)
    coors.copy_(cells)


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
