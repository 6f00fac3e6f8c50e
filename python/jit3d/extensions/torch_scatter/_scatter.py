"""Reductions by an index. Those named for COO go along the index's last axis, which here need not be sorted.

What an `out` already holds takes part in the reduction.
"""

import torch
from torch import Tensor

from ..._checks import integer, require
from ..._tracing import as_size, data_dependent, left_to_python
from ._reduction import Reduced, checked_axis, divided, reduce_along, reduction_named
from .utils import broadcast


def size_along(index: Tensor, dim: int, out: Tensor | None, dim_size: int | None) -> int:
    if out is not None:
        return out.shape[dim]
    if dim_size is not None:
        return integer("dim_size", dim_size)
    return as_size(index.max().clamp(min=-1) + 1) if index.numel() else 0


def counts_along(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    """How many elements go to each place of the result, as int64."""
    targets = broadcast(index, src, dim).long()
    shape = *src.shape[:dim], size, *src.shape[dim + 1 :]
    return targets.new_zeros(shape).scatter_add_(dim, targets, targets.new_ones(()).expand(src.shape))


@data_dependent
def _scatter(src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, reduce: str) -> Reduced:
    dim, reduction = checked_axis(src, "index", index, dim), reduction_named(reduce)
    if out is None:
        return reduce_along(src, index, dim, size_along(index, dim, None, dim_size), reduction)
    require("out", out, dtype=src.dtype, shape=(*src.shape[:dim], "S", *src.shape[dim + 1 :]), device=src.device)
    size = out.shape[dim]
    values, places = reduce_along(src, index, dim, size, "sum" if reduction == "mean" else reduction)
    if reduction == "mean":
        return Reduced(out.copy_(divided(out + values, counts_along(src, index, dim, size))))
    if places is None:
        return Reduced(out.add_(values))
    wins = (places >= 0) & ((values < out if reduction == "min" else values > out) | values.isnan())
    return Reduced(out.copy_(values.where(wins, out)), places.where(wins, -1))


def _products(src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None) -> Tensor:
    dim = checked_axis(src, "index", index, dim)
    ones = src.new_ones(*src.shape[:dim], size_along(index, dim, out, dim_size), *src.shape[dim + 1 :])
    products = ones.scatter_reduce(dim, broadcast(index, src, dim).long(), src, "prod")
    return products if out is None else out.mul_(products)


# PyG calls this package from scripted code once it finds it.


@left_to_python
def _values(src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, reduce: str) -> Tensor:
    if reduce == "mul":
        return _products(src, index, dim, out, dim_size)
    return _scatter(src, index, dim, out, dim_size, reduce).values


@left_to_python
def _extremes(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, reduce: str
) -> tuple[Tensor, Tensor]:
    return _scatter(src, index, dim, out, dim_size, reduce).with_arguments(src.shape[dim])


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    return _values(src, index, dim, out, dim_size, reduce)


def scatter_sum(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "sum")


def scatter_mean(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mean")


def scatter_min(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return _extremes(src, index, dim, out, dim_size, "min")


def scatter_max(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return _extremes(src, index, dim, out, dim_size, "max")


def scatter_mul(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mul")


def segment_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None, reduce: str = "sum"
) -> Tensor:
    return scatter(src, index, index.dim() - 1, out, dim_size, reduce)


def segment_sum_coo(src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None) -> Tensor:
    return segment_coo(src, index, out, dim_size, "sum")


def segment_mean_coo(src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None) -> Tensor:
    return segment_coo(src, index, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return scatter_min(src, index, index.dim() - 1, out, dim_size)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return scatter_max(src, index, index.dim() - 1, out, dim_size)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    return _gathered(src, index, out)


@left_to_python
def _gathered(src: Tensor, index: Tensor, out: Tensor | None) -> Tensor:
    dim = checked_axis(src, "index", index, index.dim() - 1)
    shape = *src.shape[:dim], index.shape[-1], *src.shape[dim + 1 :]
    gathered = torch.gather(src, dim, index.long()[(..., *[None] * (src.dim() - index.dim()))].expand(shape))
    return gathered if out is None else out.copy_(gathered)
