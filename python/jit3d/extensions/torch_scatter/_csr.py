"""Reductions over runs, along the last axis of `indptr`. What an `out` held is replaced."""

import torch
from torch import Tensor

from ..._checks import require
from ..._tracing import as_size, can_read, left_to_python
from ...points import Segments
from ._reduction import Reduced, as_rows, checked_axis, reduce_along, reduce_segments, reduction_named, suits_kernels
from ._scatter import gather_coo


def _runs_begun(indptr: Tensor, leading: torch.Size, length: int) -> Tensor:
    """For each of `length` places, the entries of `indptr` that are no later: its run plus one."""
    if can_read(indptr) and ((indptr.diff() < 0).any() | ((indptr < 0) | (indptr > length)).any()):
        raise ValueError(f"`indptr` must rise, and stay within 0 and {length}")
    places = torch.arange(length, device=indptr.device).expand(*leading, length).contiguous()
    return torch.searchsorted(indptr.long().expand(*leading, -1).contiguous(), places, right=True)


def _reduce_runs(src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str) -> Reduced:
    dim, reduction = checked_axis(src, "indptr", indptr, indptr.dim() - 1), reduction_named(reduce)
    runs = max(indptr.shape[-1] - 1, 0)
    if runs > 0 and indptr.numel() == runs + 1 and suits_kernels(src):
        segments = Segments(indptr.flatten())
        values, places = reduce_segments(as_rows(src, dim), segments, reduction).unflattened(src, dim, runs)
    else:  # with one more run at each end, for the places outside `indptr`
        index = _runs_begun(indptr, src.shape[:dim], src.shape[dim])
        values, places = reduce_along(src, index, dim, runs + 2, reduction)
        values = values.narrow(dim, 1, runs).contiguous()
        places = None if places is None else places.narrow(dim, 1, runs)
    if out is None:
        return Reduced(values, places)
    require("out", out, dtype=src.dtype, shape=values.shape, device=src.device)
    return Reduced(out.copy_(values), places)


@left_to_python  # so that PyG's scripted code can call it
def _values(src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str) -> Tensor:
    return _reduce_runs(src, indptr, out, reduce).values


@left_to_python
def _extremes(src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str) -> tuple[Tensor, Tensor]:
    return _reduce_runs(src, indptr, out, reduce).with_arguments(src.shape[indptr.dim() - 1])


def segment_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum") -> Tensor:
    return _values(src, indptr, out, reduce)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "mean")


def segment_min_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    return _extremes(src, indptr, out, "min")


def segment_max_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    return _extremes(src, indptr, out, "max")


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeats each element along its run. Places outside `indptr` get zero."""
    return _repeated(src, indptr, out)


@left_to_python
def _repeated(src: Tensor, indptr: Tensor, out: Tensor | None) -> Tensor:
    dim = checked_axis(src, "indptr", indptr, indptr.dim() - 1)
    require("src", src, shape=(*src.shape[:dim], max(indptr.shape[-1] - 1, 0), *src.shape[dim + 1 :]))
    length = out.shape[dim] if out is not None else as_size(indptr.max()) if indptr.numel() else 0
    padded = torch.nn.functional.pad(src, (*[0, 0] * (src.dim() - 1 - dim), 1, 1))
    return gather_coo(padded, _runs_begun(indptr, src.shape[:dim], length), out)
