"""`torch_scatter.composite`: what is made of several reductions."""

import math

import torch
from torch import Tensor

from ..._tracing import left_to_python
from ._reduction import checked_axis
from ._scatter import counts_along, scatter, scatter_sum, size_along
from .utils import broadcast


class _Groups:
    """The elements of `src` that share an index."""

    def __init__(self, src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None) -> None:
        self.dim = checked_axis(src, "index", index, dim)
        if not src.is_floating_point():
            raise ValueError(f"`src` has dtype {src.dtype}, but must be floating-point")
        self.size = size_along(index, self.dim, out, dim_size)
        self.index = broadcast(index.long(), src, self.dim)

    def reduce(self, values: Tensor, reduce: str) -> Tensor:
        return scatter(values, self.index, self.dim, dim_size=self.size, reduce=reduce)

    def spread(self, reduced: Tensor) -> Tensor:
        return reduced.gather(self.dim, self.index)

    def less_maximum(self, src: Tensor) -> Tensor:
        """A softmax does not depend on this shift, so it needs no gradient."""
        return src - self.spread(self.reduce(src.detach(), "max"))


def scatter_softmax(src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None) -> Tensor:
    return _softmax(src, index, dim, dim_size)


@left_to_python
def _softmax(src: Tensor, index: Tensor, dim: int, dim_size: int | None) -> Tensor:
    groups = _Groups(src, index, dim, None, dim_size)
    powers = groups.less_maximum(src).exp()
    return powers / groups.spread(groups.reduce(powers, "sum"))


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    return _log_softmax(src, index, dim, eps, dim_size)


@left_to_python
def _log_softmax(src: Tensor, index: Tensor, dim: int, eps: float, dim_size: int | None) -> Tensor:
    groups = _Groups(src, index, dim, None, dim_size)
    shifted = groups.less_maximum(src)
    return shifted - (groups.spread(groups.reduce(shifted.exp(), "sum")) + eps).log()


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """A group with nothing above minus infinity gives 0, or keeps what `out` held."""
    return _logsumexp(src, index, dim, out, dim_size, eps)


@left_to_python
def _logsumexp(src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, eps: float) -> Tensor:
    groups = _Groups(src, index, dim, out, dim_size)
    maxima = groups.reduce(src.detach(), "max").nan_to_num(nan=math.nan, neginf=0)
    sums = groups.reduce((src - groups.spread(maxima)).exp(), "sum")
    is_empty = sums == 0
    logarithms = (sums.masked_fill(is_empty, 1) + eps).log() + maxima
    if out is None:
        return logarithms.masked_fill(is_empty, 0)
    return out.copy_(out.where(is_empty, torch.logaddexp(out.clone(), logarithms)))


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    return _std(src, index, dim, out, dim_size, unbiased)


@left_to_python
def _std(src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, unbiased: bool) -> Tensor:
    groups = _Groups(src, index, dim, out, dim_size)
    deviations = src - groups.spread(groups.reduce(src, "mean"))
    squares = scatter_sum(deviations.square(), index, dim, out, groups.size)
    freedom = (counts_along(src, index, groups.dim, groups.size) - int(unbiased)).clamp(min=1)
    return (squares / (freedom.double() + 1e-6)).sqrt().to(squares.dtype)
