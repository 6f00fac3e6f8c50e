"""What the operators' autograd functions share. A derivative that they lack raises, and is never taken for zero."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import is_grad_enabled
from torch._C import (
    _are_functorch_transforms_active,
    _is_tracing,
    _len_torch_dispatch_stack,
    _len_torch_function_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.nn.modules import module as hooks
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from ._tracing import is_jit_traced, is_traced, set_eval_frame

Gradients = tuple[torch.Tensor | None, ...]
Saved = tuple[Any, ...]

PLAIN_TENSORS = torch.Tensor, torch.nn.Parameter
NO_SECOND_DERIVATIVE = "jit3d cannot differentiate twice: its operators have no second derivatives"
_NO_TANGENT = "jit3d has no forward-mode derivatives: detach the dual tensor, or use reverse mode"
_NO_BATCHES = "jit3d takes one gradient at a time: turn off `is_grads_batched` or `vectorize`"

is_batched = torch._C._functorch.is_legacy_batchedtensor
_saving_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", bool)  # from torch 2.8


def has_saving_hooks() -> bool:
    """Whether something, such as a checkpoint, sees the tensors that are saved for the backward pass."""
    return bool(_saving_hooks(False))


def refuse_tangents(*tensors: torch.Tensor | None) -> None:
    """A dual tensor need not require a gradient, and keeps its tangent under `no_grad`."""
    if forward_ad._current_level < 0:
        return
    if any(tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise NotImplementedError(_NO_TANGENT)


def is_unobserved() -> bool:
    """Whether calls of modules and of torch's functions may be left out: no tracer, mode or global hook sees them."""
    if (
        is_dynamo_compiling()
        or forward_ad._current_level >= 0
        or _is_tracing()
        or _len_torch_dispatch_stack()
        or _are_functorch_transforms_active()
        or hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
        or hooks._global_backward_hooks
        or hooks._global_backward_pre_hooks
        or (_len_torch_function_stack() and not _only_sets_the_device())
    ):
        return False
    if (compiler := set_eval_frame(None)) is not None:  # torch.compile has skipped this frame, but not the next
        set_eval_frame(compiler)
    return compiler is None


def _only_sets_the_device() -> bool:
    return all(type(mode) is DeviceContext for mode in _get_current_function_mode_stack())


def needs_gradient(*tensors: torch.Tensor | None) -> bool:
    """Whether a call on these inputs must go through its autograd function. Raises if one has a tangent."""
    if forward_ad._current_level >= 0:
        refuse_tangents(*tensors)
    if is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def is_recorded_for_gradients() -> bool:
    """torch.compile traces again when a tensor comes to need a gradient. The other tracers' graphs must serve as is."""
    if is_dynamo_compiling():
        return is_grad_enabled() and getattr(torch.compiler, "_is_exporting_flag", False)
    return is_traced() and (is_grad_enabled() or is_jit_traced())  # which checks its trace under no_grad


def may_need_gradient(*tensors: torch.Tensor | None) -> bool:
    return needs_gradient(*tensors) or is_recorded_for_gradients()


def with_gradient_of(value: torch.Tensor, formula: torch.Tensor) -> torch.Tensor:
    """A kernel's result, differentiable as the same thing in torch's operators is."""
    return value + (formula - formula.detach())


class ReverseOnly(torch.autograd.Function):
    """The base of our autograd functions."""

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise NotImplementedError(_NO_TANGENT)


def quick_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """Its `apply`, less the half of it that serves torch.func. Not for a call that is traced."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc, no-any-return]


def first_order(backward: Callable[..., Gradients]) -> Callable[..., Gradients]:
    """Makes a backward pass of `backward(ctx, saved, *upstream)`, with results that raise if they are differentiated.

    Autograd visits only the nodes that lead to what it is asked about, so the results are tied to all that they
    depend on: `upstream`, the saved tensors, and `ctx.originals`, which lists inputs that were not saved themselves.
    Torch's `once_differentiable` ties them to nothing. Checkpointing lets the saved tensors be read only once.
    """

    @functools.wraps(backward)
    def guarded(ctx: Any, *upstream: torch.Tensor | None) -> Gradients:
        if forward_ad._current_level >= 0:
            refuse_tangents(*upstream)
        for gradient in upstream:
            if gradient is not None and is_batched(gradient):
                raise NotImplementedError(_NO_BATCHES)
        saved = ctx.saved_tensors
        if not is_grad_enabled():
            return backward(ctx, saved, *upstream)
        with torch.no_grad():
            gradients = backward(ctx, saved, *upstream)
        leaf = torch.empty(0, requires_grad=True)  # keeps the guard in the graph when all else is constant
        sources = leaf, *upstream, *saved, *getattr(ctx, "originals", ())
        results: Gradients = _Guard.apply(gradients, *sources)  # type: ignore[no-untyped-call]
        return results

    return guarded


class _Guard(ReverseOnly):
    @staticmethod
    def forward(ctx: Any, results: Gradients, *sources: torch.Tensor | None) -> Gradients:
        return tuple(None if result is None else result.detach() for result in results)

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor | None) -> Gradients:
        raise NotImplementedError(NO_SECOND_DERIVATIVE)
