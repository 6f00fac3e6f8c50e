"""Segments of a tensor's rows, and reductions over them."""

from dataclasses import dataclass
from typing import Literal

import torch

from .. import ops
from .._checks import FLOATS, INTEGERS, device_of, integer, require
from .._tracing import as_size, data_dependent, is_traced

Reduction = Literal["sum", "mean", "min", "max"]


def _check_vector(name: str, values: torch.Tensor) -> None:
    device_of(name, values)
    require(name, values, dtype=INTEGERS, shape=("N",))


@dataclass(frozen=True, eq=False)
class Segments:
    """Segment s has the rows `order[offsets[s] : offsets[s + 1]]`, or with no order just those in that range.

    `index`, where it is known, gives each row's segment, and `keys` each segment's key.
    """

    offsets: torch.Tensor
    order: torch.Tensor | None = None
    index: torch.Tensor | None = None
    keys: torch.Tensor | None = None

    @staticmethod
    @data_dependent
    def from_keys(keys: torch.Tensor) -> "Segments":
        """A segment for each distinct one of the integer keys [N], in ascending order. Waits to count them."""
        _check_vector("keys", keys)
        found = ops.segment_map(keys=keys, distinct=True, count=True)
        return Segments(found.offsets[: found.distinct.shape[0] + 1], found.order, found.index, found.distinct)

    @staticmethod
    @data_dependent
    def from_index(index: torch.Tensor, count: int | None = None) -> "Segments":
        """Row i belongs to segment `index[i]`. Without their `count`, it waits to read the largest index."""
        _check_vector("index", index)
        if count is None:
            count = as_size(torch.nn.functional.pad(index, (1, 0), value=-1).max() + 1)
        found = ops.segment_order(index=index, segments=count if is_traced() else integer("count", count))
        return Segments(found.offsets, found.order, index)

    @staticmethod
    def from_ends(ends: torch.Tensor) -> "Segments":
        """Runs of rows that end at `ends` [S], as the samples of Pointcept's `offset` do."""
        _check_vector("ends", ends)
        return Segments(torch.nn.functional.pad(ends, (1, 0)))

    @staticmethod
    def from_counts(counts: torch.Tensor) -> "Segments":
        """Runs of `counts` [S] rows, as the samples of OpenPCDet's stacked batches are."""
        _check_vector("counts", counts)
        return Segments.from_ends(counts.cumsum(0))

    @property
    def counts(self) -> torch.Tensor:
        """The number of rows in each segment."""
        return self.offsets.diff()

    def reduce(self, features: torch.Tensor, reduce: Reduction = "sum") -> torch.Tensor:
        """From features [N, ...] to [S, ...]. An empty segment gives 0."""
        return self._reduce(features, reduce)[0]

    def min(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The minima [S, ...], and the int32 row that gave each: a segment's first on a tie, and -1 if it is empty."""
        return self._extremes(features, "min")

    def max(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The maxima and their rows, as for `min`."""
        return self._extremes(features, "max")

    def _extremes(self, features: torch.Tensor, reduce: Reduction) -> tuple[torch.Tensor, torch.Tensor]:
        values, rows = self._reduce(features, reduce)
        assert rows is not None
        return values, rows.view(values.shape)

    def _reduce(self, features: torch.Tensor, reduce: Reduction) -> tuple[torch.Tensor, torch.Tensor | None]:
        device_of("features", features)
        require("features", features, dtype=FLOATS)
        if features.dim() == 0:
            raise ValueError("`features` has shape [], but must be [N, ...]")
        is_matrix = features.dim() == 2
        reduced, rows = ops.segment_reduce(
            features=features if is_matrix else features[:, None].flatten(1),
            offsets=self.offsets,
            order=self.order,
            index=self.index,
            reduce=reduce,
        )
        return reduced if is_matrix else reduced.view(reduced.shape[0], *features.shape[1:]), rows


def group_ranks(keys: torch.Tensor) -> torch.Tensor:
    """For each of the integer keys [N], how many earlier ones equal it, as int64."""
    _check_vector("keys", keys)
    ranks: torch.Tensor = ops.segment_map(keys=keys, ranks=True).ranks
    return ranks
