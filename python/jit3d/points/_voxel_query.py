"""Searching a window of a voxel grid."""

from collections.abc import Sequence

import torch

from .. import ops
from .._checks import FLOATS, INTEGERS, device_of, require
from ._clouds import as_int32


def voxel_table(coords: torch.Tensor, batch_size: int, shape: Sequence[int]) -> torch.Tensor:
    """The int32 row of each cell's voxel, or -1, as [batch_size, Z, Y, X], from `coords` [N, 4]: sample, z, y, x."""
    device_of("coords", coords)
    require("coords", coords, dtype=INTEGERS, shape=("N", 4))
    return ops.voxel_table(coords=as_int32(coords), batch=batch_size, shape=list(shape))


def voxel_query(
    table: torch.Tensor,
    points: torch.Tensor,
    queries: torch.Tensor,
    query_coords: torch.Tensor,
    reach: Sequence[int],
    radius: float,
    samples: int,
) -> torch.Tensor:
    """Rows [M, samples] of the first voxels, by z, y and then x, whose `points` are at most `radius` from each query.

    A query looks `reach` cells (z, y, x) to each side of its own, which may be outside the grid. Spare places repeat
    the first row, and a query that finds nothing has only -1.
    """
    device = device_of("table", table)
    require("table", table, dtype=INTEGERS, shape=("B", "Z", "Y", "X"))
    require("points", points, dtype=FLOATS, shape=("N", 3), device=device)
    require("queries", queries, dtype=FLOATS, shape=("M", 3), device=device)
    require("query_coords", query_coords, dtype=INTEGERS, shape=(queries.shape[0], 4), device=device)
    return ops.voxel_query(
        table=as_int32(table),
        shape=list(table.shape[1:]),
        points=points.detach().float(),
        queries=queries.detach().float(),
        query_coords=as_int32(query_coords),
        reach=list(reach),
        radius=radius,
        samples=samples,
    )
