"""Neighbour searches, whose results are lists of edges. Points have up to three coordinates."""

import torch
from torch import Tensor

from ... import points
from ..._checks import FLOATS, INTEGERS, device_of, integer, require
from ..._tracing import left_to_python


def _positions(name: str, values: Tensor) -> Tensor:
    device_of(name, values)
    require(name, values, dtype=FLOATS, shape=("N",) if values.dim() == 1 else ("N", "D"))
    rows = values.detach()[:, None].flatten(1).float()
    if rows.shape[1] > 3:
        raise NotImplementedError(f"`{name}` has {rows.shape[1]} coordinates, but jit3d searches in at most 3")
    return torch.nn.functional.pad(rows, (0, 3 - rows.shape[1]))


def _batch(name: str, batch: Tensor | None, rows: Tensor) -> tuple[Tensor, int]:
    """Each row's cloud, and the clouds up to the last that has a row."""
    if batch is None:
        return rows.new_zeros(len(rows), dtype=torch.int64), 1
    require(name, batch, dtype=INTEGERS, shape=(len(rows),), device=rows.device)
    from_zero = torch.nn.functional.pad(batch.long(), (1, 0))
    is_sorted, last = torch.stack([(from_zero.diff() >= 0).all(), from_zero[-1]]).tolist()
    if not is_sorted:
        raise ValueError(f"`{name}` must be sorted, and not negative")
    return from_zero[1:], last + 1


class _Search:
    """For each of `y`, among those of `x` that are in its cloud."""

    def __init__(
        self, x: Tensor, y: Tensor, batch_x: Tensor | None, batch_y: Tensor | None, batch_size: int | None
    ) -> None:
        self.x, self.y = _positions("x", x), _positions("y", y)
        if x.shape[1:].numel() != y.shape[1:].numel():
            raise ValueError(f"`x` has shape {list(x.shape)}, but `y` has {list(y.shape)}")
        of_x, count_x = _batch("batch_x", batch_x, self.x)
        of_y, count_y = (of_x, count_x) if y is x and batch_y is batch_x else _batch("batch_y", batch_y, self.y)
        count = max(count_x, count_y)
        if count > 1 and (batch_x is None or batch_y is None):
            raise ValueError("several clouds need both `batch_x` and `batch_y`")
        if batch_size is not None:
            integer("batch_size", batch_size, least=count)
        numbers = torch.arange(count + 1, device=x.device)
        self.clouds, self.query_clouds = (points.Clouds(torch.searchsorted(each, numbers)) for each in (of_x, of_y))

    def nearest(self, k: int, cosine: bool = False) -> Tensor:
        """Between unit vectors, distance grows with the angle."""
        x, y = (torch.nn.functional.normalize(each) if cosine else each for each in (self.x, self.y))
        return points.knn(x, k, y, clouds=self.clouds, query_clouds=self.query_clouds).indices

    def within(self, radius: float, samples: int) -> Tensor:
        return points.ball_query(
            self.x, radius, samples, self.y, clouds=self.clouds, query_clouds=self.query_clouds, padding="minus_one"
        ).indices


def _edges(neighbours: Tensor) -> Tensor:
    """From [queries, k], with -1 for none, to int64 [2, edges]: queries and then their neighbours."""
    queries, places = (neighbours >= 0).nonzero(as_tuple=True)
    return torch.stack([queries, neighbours[queries, places].long()])


def _without_loops(neighbours: Tensor) -> Tensor:
    """The first k others, of k + 1 neighbours that may include the query itself."""
    is_other = neighbours != torch.arange(len(neighbours), device=neighbours.device)[:, None]
    return neighbours.where(is_other & (is_other.cumsum(1) < neighbours.shape[1]), -1)


# Scripted code can call the public functions, so they leave their work to these.


@left_to_python
def _flowing(edges: Tensor, flow: str) -> Tensor:
    if flow not in ("source_to_target", "target_to_source"):
        raise ValueError(f"`flow` is {flow!r}, but must be 'source_to_target' or 'target_to_source'")
    return edges.flip(0) if flow == "source_to_target" else edges


@left_to_python
def _knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    cosine: bool,
    batch_size: int | None,
    loop: bool,
) -> Tensor:
    neighbours = _Search(x, y, batch_x, batch_y, batch_size).nearest(k if loop else k + 1, cosine)
    return _edges(neighbours if loop else _without_loops(neighbours))


@left_to_python
def _radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    max_num_neighbors: int,
    batch_size: int | None,
    loop: bool,
) -> Tensor:
    most = integer("max_num_neighbors", max_num_neighbors, least=1)
    neighbours = _Search(x, y, batch_x, batch_y, batch_size).within(r, most if loop else most + 1)
    return _edges(neighbours if loop else _without_loops(neighbours))


@left_to_python
def _nearest(x: Tensor, y: Tensor, batch_x: Tensor | None, batch_y: Tensor | None) -> Tensor:
    found = _Search(y, x, batch_y, batch_x, None).nearest(1)[:, 0]
    if (found < 0).any():
        raise ValueError("a point of `x` is not finite, or its cloud has no finite point of `y`")
    return found.long()


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges from each of `y` to its `k` nearest of `x`, nearest first. PyG looks here for the word `batch_size`."""
    return _knn(x, y, k, batch_x, batch_y, cosine, batch_size, True)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    return _flowing(_knn(x, x, k, batch, batch, cosine, batch_size, loop), flow)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Tensor:
    """Edges from each of `y` to the first of `x` that are nearer than `r`."""
    return _radius(x, y, r, batch_x, batch_y, max_num_neighbors, batch_size, not ignore_same_index)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    return _flowing(radius(x, x, r, batch, batch, max_num_neighbors, num_workers, batch_size, not loop), flow)


def nearest(x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None) -> Tensor:
    """For each of `x`, the nearest of `y`."""
    return _nearest(x, y, batch_x, batch_y)
