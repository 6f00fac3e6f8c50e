"""Searches among the points of each cloud."""

from typing import Any, Literal, NamedTuple

import torch

from .. import ops
from .._checks import FLOATS, device_of, integer, require
from .._tracing import data_dependent
from ._clouds import Clouds, check_same_count, cloud_count, offsets_on

MOST_NEIGHBOURS = 65536

Region = Literal["open_ball", "closed_ball", "closed_cube"]
Padding = Literal["first", "minus_one"]


class Nearest(NamedTuple):
    indices: torch.Tensor
    """int32 [..., k], nearest first. -1 where a cloud has too few points."""
    squared_distances: torch.Tensor
    """float32 [..., k], and infinite there."""

    def weights(self) -> torch.Tensor:
        """For `interpolate`: 1 / (distance + 1e-8), scaled to sum to 1. With no neighbour at all they are 0."""
        inverse = (self.squared_distances.sqrt() + 1e-8).reciprocal()
        return inverse / inverse.sum(-1, keepdim=True).clamp(min=torch.finfo(torch.float32).tiny)


class Within(NamedTuple):
    indices: torch.Tensor
    """int32 [..., samples], ascending and then padded. All -1 where nothing is within reach."""
    counts: torch.Tensor
    """int32 [...]: the places that are not padding."""


def _positions(name: str, positions: torch.Tensor) -> torch.Tensor:
    device_of(name, positions)
    require(name, positions, dtype=FLOATS, shape=("B", "N", 3) if positions.dim() == 3 else ("N", 3))
    return positions.detach().float()


class PointIndex:
    """Points [N, 3] or [B, N, 3], sorted into a tree that serves any number of searches. `clouds` divides [N, 3].

    It is built at once, and keeps a copy of the points. Those that are not finite are nobody's neighbours.
    """

    def __init__(self, points: torch.Tensor, clouds: Clouds | None = None) -> None:
        rows = _positions("points", points).flatten(0, -2)
        self._shape, self._rows, self._count = points.shape[:-1], rows.shape[0], cloud_count("clouds", points, clouds)
        self._tree = ops.point_index(points=rows, clouds=self._count, offsets=offsets_on(points.device, clouds))

    def _search(
        self, queries: torch.Tensor | None, query_clouds: Clouds | None, local: bool
    ) -> tuple[torch.Size, dict[str, Any]]:
        """The queries' leading axes, and the arguments that both searches take."""
        is_global, device = len(self._shape) == 1 and not local, self._tree.device
        search = {"index": self._tree, "clouds": self._count, "rows": self._rows, "global_indices": is_global}
        if queries is None:
            if query_clouds is not None:
                raise ValueError("`query_clouds` needs `queries`")
            return self._shape, search
        queries = _positions("queries", queries)
        require("queries", queries, shape=(*self._shape[:-1], "M", 3), device=device)
        check_same_count(self._count, cloud_count("query_clouds", queries, query_clouds))
        search |= {"queries": queries.flatten(0, -2), "query_offsets": offsets_on(device, query_clouds)}
        return queries.shape[:-1], search


def _index_of(points: torch.Tensor | PointIndex, clouds: Clouds | None) -> PointIndex:
    if not isinstance(points, PointIndex):
        return PointIndex(points, clouds)
    if clouds is not None:
        raise ValueError("a PointIndex has its own `clouds`")
    return points


@data_dependent
def knn(
    points: torch.Tensor | PointIndex,
    k: int,
    queries: torch.Tensor | None = None,
    *,
    clouds: Clouds | None = None,
    query_clouds: Clouds | None = None,
    local: bool = False,
) -> Nearest:
    """The exact `k` nearest points of each query's cloud. The lowest index wins a tie.

    Without `queries`, the points are their own, which is quicker. Indices are rows of `points`, but count within each
    cloud in a dense batch and with `local`.
    """
    k = integer("k", k, 1, MOST_NEIGHBOURS)
    shape, search = _index_of(points, clouds)._search(queries, query_clouds, local)
    indices, squared_distances = ops.knn(**search, k=k, squared_distances=True)
    return Nearest(indices.view(*shape, k), squared_distances.view(*shape, k))


def three_nn(
    points: torch.Tensor | PointIndex,
    queries: torch.Tensor,
    *,
    clouds: Clouds | None = None,
    query_clouds: Clouds | None = None,
    local: bool = False,
) -> Nearest:
    """`knn` with k = 3, as the decoders of PointNet++ interpolate by."""
    return knn(points, 3, queries, clouds=clouds, query_clouds=query_clouds, local=local)


@data_dependent
def ball_query(
    points: torch.Tensor | PointIndex,
    radius: float,
    samples: int,
    queries: torch.Tensor | None = None,
    *,
    clouds: Clouds | None = None,
    query_clouds: Clouds | None = None,
    local: bool = False,
    region: Region = "open_ball",
    inner_radius: float = 0.0,
    padding: Padding = "first",
) -> Within:
    """The `samples` lowest indices, not the nearest, among the points of each query's cloud that are within `radius`.

    Points nearer than `inner_radius` are left out, but for those at the query itself. The rest is as in `knn`.
    """
    samples = integer("samples", samples, 1, MOST_NEIGHBOURS)
    shape, search = _index_of(points, clouds)._search(queries, query_clouds, local)
    indices, counts = ops.ball_query(
        **search, samples=samples, radius=radius, region=region, inner_radius=inner_radius, padding=padding, counts=True
    )
    return Within(indices.view(*shape, samples), counts.view(shape))
