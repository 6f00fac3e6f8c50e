"""Every point in each query's region, for the originals that put no useful bound on their number."""

from typing import NamedTuple

import torch

from ..points import Clouds, PointIndex, ball_query
from ..points._neighbours import MOST_NEIGHBOURS, Region

_FIRST_GUESS = 64


class Pairs(NamedTuple):
    """Sorted by query, and then by row. Both are int64."""

    queries: torch.Tensor
    rows: torch.Tensor


def pairs_within(
    index: PointIndex,
    queries: torch.Tensor,
    query_clouds: Clouds,
    radius: float,
    region: Region,
    most: int | None = None,
) -> Pairs:
    """Each query's first `most`, or all. Only the queries whose lists were full search again, so it waits."""
    left = torch.arange(len(queries), device=queries.device)
    offsets, limit = query_clouds.offsets.to(queries.device), min(most or MOST_NEIGHBOURS, MOST_NEIGHBOURS)
    found: list[Pairs] = []
    samples = min(_FIRST_GUESS, limit)
    while True:
        clouds = Clouds(torch.searchsorted(left, offsets.long())) if found else query_clouds
        lists, counts = ball_query(
            index, radius, samples, queries[left], query_clouds=clouds, region=region, padding="minus_one"
        )
        may_have_more = (counts == samples) & (samples != most)
        owners, places = ((lists >= 0) & ~may_have_more[:, None]).nonzero(as_tuple=True)
        found.append(Pairs(left[owners], lists[owners, places].long()))
        left = left[may_have_more]
        if not len(left):
            break
        if samples == limit:
            raise ValueError(f"a query has {limit} points or more within {radius}; give it a smaller distance")
        samples = min(4 * samples, limit)
    owners, order = torch.cat([each.queries for each in found]).sort(stable=True)
    return Pairs(owners, torch.cat([each.rows for each in found])[order])


def ranks_in_runs(owners: torch.Tensor) -> torch.Tensor:
    """How many earlier entries equal each of the sorted `owners`."""
    return torch.arange(len(owners), device=owners.device) - torch.searchsorted(owners, owners)
