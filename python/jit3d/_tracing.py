"""Tells whether one of torch's tracers is at work. They cannot see a kernel, so they get torch.library's operators."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack, _len_torch_function_stack
from torch._ops import _len_torch_dispatch_stack_pre_dispatch
from torch.compiler import is_dynamo_compiling
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

Function = TypeVar("Function", bound=Callable[..., Any])

set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame

_TRACING_MODES = [getattr(torch._C._TorchDispatchModeKey, name) for name in ("PROXY", "FAKE", "FUNCTIONAL")]


def _has_tracing_mode() -> bool:
    """One of torch's, or one that says so, as the recorder of networks does."""
    return any(map(torch._C._get_dispatch_mode, _TRACING_MODES)) or any(
        getattr(mode, "is_tracer", False) for mode in _get_current_dispatch_mode_stack()
    )


def is_traced(or_watched: bool = False) -> bool:
    """A mode that computes real values, as a FLOP counter or selective checkpointing does, only watches."""
    if is_dynamo_compiling():
        return True
    if _are_functorch_transforms_active():
        raise NotImplementedError("jit3d does not support tracing by torch.func's transforms: use torch.autograd")
    return bool(
        _is_tracing()
        or (_len_torch_dispatch_stack() and (or_watched or _has_tracing_mode()))
        or (_len_torch_function_stack() and _len_torch_dispatch_stack_pre_dispatch())
    )


def is_jit_traced() -> bool:
    """A size is then a tensor, which keeps it from becoming a constant."""
    return not is_dynamo_compiling() and _is_tracing()


def is_symbolic(size: object) -> bool:
    return is_dynamo_compiling() or isinstance(size, torch.SymInt)


def can_read(tensor: torch.Tensor) -> bool:
    """Whether Python may branch on its values."""
    return not is_traced() and not is_captured(tensor)


def is_captured(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def as_size(count: torch.Tensor) -> Any:
    """The value of a tensor, as each tracer can follow it."""
    if is_jit_traced():
        return count
    if not is_traced() and is_captured(count):
        raise RuntimeError("a CUDA graph cannot capture this call: the shape of its result is read from the GPU")
    return count.item()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _takes_unknown_sizes() -> bool:
    shapes = torch._guards.TracingContext.get().fake_mode.shape_env  # type: ignore[union-attr]
    return shapes is not None and shapes.allow_dynamic_output_shape_ops


def data_dependent(function: Function) -> Function:
    """For a function in which the data decides a size.

    torch.compile takes those only with `fullgraph=True` or `capture_dynamic_output_shape_ops`. Otherwise it breaks its
    graph around the whole function, and not at each size within.
    """
    hidden = torch.compiler.disable(function)

    def call(*arguments: Any, **keywords: Any) -> Any:
        if is_dynamo_compiling():
            return (function if _takes_unknown_sizes() else hidden)(*arguments, **keywords)
        compiler = set_eval_frame(None)  # all that `hidden` does here, in a fifth of its time
        try:
            return function(*arguments, **keywords)
        finally:
            set_eval_frame(compiler)

    call.__code__ = call.__code__.replace(co_name=function.__name__)  # torch.compile keeps its graphs by the code
    return cast(Function, functools.wraps(function)(call))


def refuse_proxy(value: object) -> None:
    if isinstance(value, torch.fx.Proxy):
        raise NotImplementedError(
            "jit3d does not support tracing into an operator by torch.fx: make it a leaf, with the tracer's "
            "`is_leaf_module` or with torch.fx.wrap"
        )


def record_fx_call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """If torch.fx is tracing an argument, adds the call to its graph and returns the proxy. Otherwise None."""
    for value in (*args, *kwargs.values()):
        if isinstance(value, torch.fx.Proxy):
            return value.tracer.create_proxy("call_function", function, args, kwargs)
    return None


def left_to_python(function: Function) -> Function:
    """TorchScript calls it, and does not compile it. Such a call must give every argument."""
    torch.jit.ignore(function)
    return function
