"""Pointcept's `pointops`. An `offset` has the row after each cloud's last, and indices are rows."""

import torch
from torch import Tensor

from .._checks import integer, require
from ..fps import farthest_point_sampling as farthest_point_sampling
from ..points import Clouds, PointIndex, group, interpolate, knn
from ._lacking import lacking
from ._whole_regions import pairs_within

_MISSING_DISTANCE = 1e5
_COINCIDENT = 1e-5  # a squared distance, up to which a point is in any shell

# ---- Searches ----


def _queries(xyz: Tensor, offset: Tensor, new_xyz: Tensor | None, new_offset: Tensor | None) -> tuple[Tensor, Clouds]:
    if new_xyz is None or new_offset is None:
        return xyz, Clouds.from_ends(offset)
    return new_xyz, Clouds.from_ends(new_offset)


def knn_query(
    nsample: int, xyz: Tensor, offset: Tensor, new_xyz: Tensor | None = None, new_offset: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Indices and distances [M, nsample], nearest first. They are -1 and 1e5 where a cloud has too few points."""
    index = PointIndex(xyz, Clouds.from_ends(offset))
    if new_xyz is None or new_offset is None or (new_xyz is xyz and new_offset is offset):
        indices, squares = knn(index, nsample)
    else:
        indices, squares = knn(index, nsample, new_xyz, query_clouds=Clouds.from_ends(new_offset))
    return indices, squares.sqrt().nan_to_num(posinf=_MISSING_DISTANCE)


def _shell_query(
    nsample: int,
    outer: float,
    inner: float,
    xyz: Tensor,
    offset: Tensor,
    queries: Tensor,
    clouds: Clouds,
    at_random: bool,
) -> tuple[Tensor, Tensor]:
    nsample = integer("nsample", nsample, least=1)
    if not 0 <= inner < outer:
        raise ValueError(f"`min_radius` is {inner}, but must be from 0 to below `max_radius`, which is {outer}")
    index = PointIndex(xyz, Clouds.from_ends(offset))
    pairs = pairs_within(index, queries, clouds, max(outer, _COINCIDENT**0.5), "open_ball")
    squares = (xyz[pairs.rows].float() - queries[pairs.queries].float()).detach().square().sum(1)
    kept = ((squares >= inner * inner) | (squares <= _COINCIDENT)).nonzero().flatten()
    turns = torch.randperm(len(xyz), device=xyz.device)[pairs.rows] if at_random else squares
    kept = kept[turns[kept].argsort(stable=True)]
    kept = kept[pairs.queries[kept].argsort(stable=True)]

    offsets = torch.searchsorted(pairs.queries[kept], torch.arange(len(queries) + 1, device=xyz.device))
    counts, places = offsets.diff()[:, None], torch.arange(nsample, device=xyz.device)
    steps = places if at_random else places * counts.clamp(min=nsample) // nsample
    chosen = (offsets[:-1, None] + steps).where(places < counts, -1)
    pad = torch.nn.functional.pad
    return pad(pairs.rows[kept], (0, 1), value=-1)[chosen].int(), pad(
        squares[kept].sqrt(), (0, 1), value=_MISSING_DISTANCE
    )[chosen]


def ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The points of each query's shell, nearest first, thinned at even steps. Padded as by `knn_query`."""
    queries = _queries(xyz, offset, new_xyz, new_offset)
    return _shell_query(nsample, max_radius, min_radius, xyz, offset, *queries, at_random=False)


def random_ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """As `ball_query`, but the first points in one random order of the cloud."""
    queries = _queries(xyz, offset, new_xyz, new_offset)
    return _shell_query(nsample, max_radius, min_radius, xyz, offset, *queries, at_random=True)


# ---- Grouping. As in the original, results are float32. ----


def grouping2(input: Tensor, idx: Tensor) -> Tensor:
    require("input", input, shape=("N", "C"))
    return group(input.float(), idx)


def grouping(idx: Tensor, feat: Tensor, xyz: Tensor, new_xyz: Tensor | None = None, with_xyz: bool = False) -> Tensor:
    """[M, S, C], and zeros for -1. `with_xyz` puts first the step from the query to each neighbour."""
    grouped = grouping2(feat, idx)
    if not with_xyz:
        return grouped
    steps = grouping2(xyz, idx) - (xyz if new_xyz is None else new_xyz)[:, None]
    return torch.cat([steps.where(idx[..., None] >= 0, 0), grouped], -1)


def knn_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Tensor | None = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    nsample: int | None = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    if idx is None:
        if nsample is None or offset is None:
            raise ValueError("without `idx`, give `nsample` and `offset`")
        idx, _ = knn_query(nsample, xyz, offset, new_xyz, new_offset)
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def ball_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Tensor | None = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    max_radio: float | None = None,
    min_radio: float = 0,
    nsample: int | None = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    if idx is None:
        if nsample is None or offset is None or max_radio is None:
            raise ValueError("without `idx`, give `nsample`, `offset` and `max_radio`")
        idx, _ = ball_query(nsample, max_radio, min_radio, xyz, offset, new_xyz, new_offset)
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def _dilated_neighbours(
    nsample: int, dilation: int, xyz: Tensor, offset: Tensor, new_xyz: Tensor, new_offset: Tensor
) -> Tensor:
    """Every (dilation + 1)th nearest, or in a cloud too small for that, as even a spread as it allows."""
    reach = 1 + (nsample - 1) * (dilation + 1)
    nearest, _ = knn_query(reach, xyz, offset, new_xyz, new_offset)
    last = (nearest[:, 1:] >= 0).sum(1, keepdim=True)
    return nearest.gather(1, torch.arange(nsample, device=xyz.device) * last // max(nsample - 1, 1))


def query_and_group(
    nsample: int,
    xyz: Tensor,
    new_xyz: Tensor | None,
    feat: Tensor,
    idx: Tensor | None,
    offset: Tensor,
    new_offset: Tensor,
    dilation: int = 0,
    with_feat: bool = True,
    with_xyz: bool = True,
) -> tuple[Tensor, Tensor] | Tensor:
    new_xyz = xyz if new_xyz is None else new_xyz
    if idx is None:
        idx = _dilated_neighbours(nsample, dilation, xyz, offset, new_xyz, new_offset)
    return (grouping(idx, feat, xyz, new_xyz, with_xyz), idx) if with_feat else idx


def interpolation(xyz: Tensor, new_xyz: Tensor, feat: Tensor, offset: Tensor, new_offset: Tensor, k: int = 3) -> Tensor:
    """The features at `new_xyz`, from the `k` nearest of `xyz` by inverse distance."""
    nearest = knn(xyz, k, new_xyz, clouds=Clouds.from_ends(offset), query_clouds=Clouds.from_ends(new_offset))
    require("feat", feat, shape=(len(xyz), "C"))
    return interpolate(feat.float(), nearest.indices, nearest.weights())


interpolation2 = interpolation


def subtraction(input1: Tensor, input2: Tensor, idx: Tensor) -> Tensor:
    """Each row of `input1` less each of its neighbours in `input2`."""
    return input1[:, None] - grouping2(input2, idx)


def aggregation(input: Tensor, position: Tensor, weight: Tensor, idx: Tensor) -> Tensor:
    """The sum over neighbours of (input + position) * weight, whose channels repeat."""
    channels = torch.arange(position.shape[-1], device=weight.device) % weight.shape[-1]
    return ((grouping2(input, idx) + position) * weight[..., channels]).sum(1)


# ---- Batches ----


def offset2batch(offset: Tensor) -> Tensor:
    return torch.repeat_interleave(Clouds.from_ends(offset).offsets.diff().long())


def batch2offset(batch: Tensor) -> Tensor:
    return batch.bincount().cumsum(0).int()


__getattr__ = lacking("pointops")
