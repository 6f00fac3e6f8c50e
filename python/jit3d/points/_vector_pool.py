"""PV-RCNN++'s vector pooling."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch

from .. import ops
from .._checks import FLOATS, require
from ._clouds import Clouds
from ._grouping import list_arguments


class VectorPooled(NamedTuple):
    features: torch.Tensor
    """[M, X, Y, Z, C], with zeros for an empty cell."""
    steps: torch.Tensor
    """float32 [M, X, Y, Z, 3]: the mean step from the query to the cell's points."""
    counts: torch.Tensor
    """int32 [M, X, Y, Z]."""


def vector_pool(
    points: torch.Tensor,
    features: torch.Tensor,
    queries: torch.Tensor,
    indices: torch.Tensor,
    radius: float,
    grid: Sequence[int],
    *,
    reduce: Literal["mean", "first"] = "mean",
    clouds: Clouds | None = None,
    query_clouds: Clouds | None = None,
) -> VectorPooled:
    """Cuts the cube within `radius` of each query into a `grid`, and reduces the listed points of each cell.

    `indices` [M, S] are as `group` takes them, and padded with -1. All may have a batch axis. It is differentiable by
    `features` alone.
    """
    if reduce not in ("mean", "first"):
        raise ValueError(f"`reduce` is {reduce!r}, but must be 'mean' or 'first'")
    lists = list_arguments(features, indices, clouds, query_clouds, channels_first=False)
    require("points", points, dtype=FLOATS, shape=(*features.shape[:-1], 3), device=features.device)
    require("queries", queries, dtype=FLOATS, shape=(*indices.shape[:-1], 3), device=features.device)
    results = ops.vector_pool(
        **lists,
        points=points.detach().float().flatten(0, -2),
        queries=queries.detach().float().flatten(0, -2),
        radius=radius,
        grid=list(grid),
        first=reduce == "first",
    )
    parts = results.pooled, results.steps.detach(), results.counts
    return VectorPooled(*[torch.unflatten(part, 0, queries.shape[:-1]) for part in parts])
