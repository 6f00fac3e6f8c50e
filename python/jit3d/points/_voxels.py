"""The voxels of one cloud, as mmcv's hard and dynamic voxelizers find them. CPU tensors run native code."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch

from .. import ops
from .._checks import FLOATS, integer, require
from .._tracing import data_dependent

Order = Literal["zyx", "xyz"]


class Voxels(NamedTuple):
    points: torch.Tensor
    """float32 [V, max_points, C], padded with zeros."""
    coords: torch.Tensor
    """int32 [V, 3]."""
    counts: torch.Tensor
    """int32 [V]."""


def _arguments(
    points: torch.Tensor, voxel_size: Sequence[float], bounds: Sequence[float], order: Order
) -> dict[str, Any]:
    require("points", points, dtype=(*FLOATS, torch.float64), shape=("N", "C"))
    if (len(voxel_size), len(bounds)) != (3, 6):
        raise ValueError(f"there are {len(voxel_size)} voxel sizes and {len(bounds)} bounds; expected 3 and 6")
    if order not in ("zyx", "xyz"):
        raise ValueError(f"`order` is {order!r}, but must be 'zyx' or 'xyz'")
    return {
        "points": points.detach().float(),
        "voxel_size": list(map(float, voxel_size)),
        "range_min": list(map(float, bounds[:3])),
        "range_max": list(map(float, bounds[3:])),
        "xyz_order": order == "xyz",
    }


@data_dependent
def voxelize(
    points: torch.Tensor,
    voxel_size: Sequence[float],
    bounds: Sequence[float],
    max_points: int,
    max_voxels: int,
    *,
    order: Order = "zyx",
) -> Voxels:
    """The first `max_voxels` cells that points [N, C] reach, each with its first `max_points`. It waits for the GPU.

    `voxel_size` is along x, y and z, which are the first columns. `bounds` has their least values, and then their
    greatest. `order` is that of the coordinates.
    """
    result = ops.voxelize(
        **_arguments(points, voxel_size, bounds, order),
        max_points=max_points,
        max_voxels=min(integer("max_voxels", max_voxels), points.shape[0]),
        voxels=True,
        coords=True,
        point_counts=True,
        voxel_count=True,
    )
    assert result.voxels is not None and result.coords is not None and result.point_counts is not None
    return Voxels(result.voxels, result.coords, result.point_counts)


def voxel_cells(
    points: torch.Tensor, voxel_size: Sequence[float], bounds: Sequence[float], *, order: Order = "zyx"
) -> torch.Tensor:
    """Each point's cell as `voxelize` finds it, int32 [N, 3]. A point outside the grid has -1 in every column."""
    return ops.voxel_cells(**_arguments(points, voxel_size, bounds, order))
