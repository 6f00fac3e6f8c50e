"""What the operators' autograd functions share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

Gradients = tuple[torch.Tensor | None, ...]


def needs_gradient(*tensors: torch.Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)


def first_order(backward: Callable[..., Gradients]) -> Callable[..., Gradients]:
    """Marks a backward pass whose results raise if they are differentiated.

    Torch's `once_differentiable` lets them pass for constants under `autograd.grad`, or after a linear loss.
    """

    @functools.wraps(backward)
    def guarded(ctx: Any, *upstream: torch.Tensor | None) -> Gradients:
        if not torch.is_grad_enabled():
            return backward(ctx, *upstream)
        with torch.no_grad():
            gradients = backward(ctx, *upstream)
        leaf = torch.empty(0, requires_grad=True)  # keeps the guard in the graph when all of `upstream` is constant
        results: Gradients = _Guard.apply(gradients, leaf, *upstream)  # type: ignore[no-untyped-call]
        return results

    return guarded


class _Guard(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradients: Sequence[torch.Tensor | None], *sources: torch.Tensor | None) -> Gradients:
        return tuple(None if gradient is None else gradient.detach() for gradient in gradients)

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor | None) -> Gradients:
        raise NotImplementedError("jit3d cannot differentiate twice: its operators have no second derivatives")
