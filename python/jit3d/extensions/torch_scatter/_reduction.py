"""Reducing any tensor along any axis.

The kernels take floating-point rows on a GPU. Integers, float64 and CPU tensors go through torch, under the same rules.
"""

import os
from typing import NamedTuple

import torch

from ..._checks import FLOATS, INTEGERS, require
from ...points._segments import Reduction, Segments
from .utils import broadcast

_REDUCTIONS: dict[str, Reduction] = {"sum": "sum", "add": "sum", "mean": "mean", "min": "min", "max": "max"}


class Reduced(NamedTuple):
    values: torch.Tensor
    places: torch.Tensor | None = None
    """Where along the axis each minimum or maximum came from, or -1."""

    def unflattened(self, src: torch.Tensor, dim: int, size: int) -> "Reduced":
        """From the layout of `as_rows` back to that of `src`."""
        shape = size, *src.shape[:dim], *src.shape[dim + 1 :]
        values = self.values.view(shape).movedim(0, dim).contiguous()
        return Reduced(values, None if self.places is None else self.places.view(shape).movedim(0, dim))

    def with_arguments(self, absent: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The pair that a minimum or maximum returns."""
        assert self.places is not None
        return self.values, self.places.where(self.places >= 0, absent).long().contiguous()


def reduction_named(reduce: str) -> Reduction:
    if reduce not in _REDUCTIONS:
        raise ValueError(f"`reduce` is {reduce!r}, but must be one of {', '.join(_REDUCTIONS)}")
    return _REDUCTIONS[reduce]


def checked_axis(src: torch.Tensor, name: str, index: torch.Tensor, dim: int) -> int:
    require("src", src)
    require(name, index, dtype=INTEGERS, device=src.device)
    if not -src.dim() <= dim < src.dim() or index.dim() > src.dim():
        raise ValueError(f"`src` has shape {list(src.shape)}, which lacks axis {dim} or has fewer axes than `{name}`")
    return dim % src.dim()


def suits_kernels(src: torch.Tensor) -> bool:
    return src.dtype in FLOATS and src.numel() > 0 and (src.is_cuda or os.environ.get("JIT3D_BACKEND") == "host")


def as_rows(tensor: torch.Tensor, dim: int) -> torch.Tensor:
    return tensor.movedim(dim, 0)[:, None].flatten(1)


def reduce_segments(rows: torch.Tensor, segments: Segments, reduce: Reduction) -> Reduced:
    if reduce in ("sum", "mean"):
        return Reduced(segments.reduce(rows, reduce))
    return Reduced(*segments.min(rows) if reduce == "min" else segments.max(rows))


def divided(sums: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    return sums.div(counts.clamp(min=1), rounding_mode=None if sums.is_floating_point() else "floor").to(sums.dtype)


def _reduce_in_torch(rows: torch.Tensor, index: torch.Tensor, size: int, reduce: Reduction) -> Reduced:
    index, zeros = index.long(), rows.new_zeros(size, rows.shape[1])
    targets = index[:, None].expand(rows.shape)
    if reduce in ("sum", "mean"):
        sums = zeros.scatter_add(0, targets, rows)
        counts = index.new_zeros(size).scatter_add_(0, index, torch.ones_like(index))
        return Reduced(divided(sums, counts[:, None]) if reduce == "mean" else sums)
    # Torch would share the gradient among equal rows, so it only finds the first of them.
    extremes = zeros.scatter_reduce(0, targets, rows.detach(), f"a{reduce}", include_self=False)
    absent = rows.shape[0]
    places = torch.arange(absent, device=rows.device)[:, None].where((rows == extremes[index]) | rows.isnan(), absent)
    firsts = index.new_full(zeros.shape, absent).scatter_reduce_(0, targets, places, "amin")
    return Reduced(torch.nn.functional.pad(rows, (0, 0, 0, 1)).gather(0, firsts), firsts.where(firsts < absent, -1))


def _reduce_rows(rows: torch.Tensor, index: torch.Tensor, size: int, reduce: Reduction) -> Reduced:
    if suits_kernels(rows):
        return reduce_segments(rows, Segments.from_index(index, size), reduce)
    return _reduce_in_torch(rows, index, size, reduce)


def reduce_along(src: torch.Tensor, index: torch.Tensor, dim: int, size: int, reduce: Reduction) -> Reduced:
    """Element i along `dim` goes to place `index[i]` of `size`."""
    rows, targets = as_rows(src, dim), as_rows(broadcast(index, src, dim), dim)
    columns = rows.shape[1]
    if columns == 1 or (columns > 1 and targets.stride(1) == 0):
        return _reduce_rows(rows, targets[:, 0], size, reduce).unflattened(src, dim, size)
    # The columns go different ways, so each element is a row.
    targets = targets.long().clamp(-1, size) * columns + torch.arange(columns, device=src.device)
    values, places = _reduce_rows(rows.flatten()[:, None], targets.flatten(), size * columns, reduce)
    return Reduced(values, None if places is None else places // max(columns, 1)).unflattened(src, dim, size)
