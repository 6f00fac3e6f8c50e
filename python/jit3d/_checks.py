"""Checks of tensors, by which a drop-in names an argument as its caller does."""

import os
from collections.abc import Sequence
from typing import Any

import torch

from . import _integers
from ._tracing import is_jit_traced, is_traced, refuse_proxy

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
INTEGERS = (torch.int32, torch.int64)


def device_of(name: str, tensor: torch.Tensor) -> torch.device:
    """The device of the argument `name`, if kernels can run there. A trace may be made anywhere."""
    if type(tensor) is not torch.Tensor:
        require(name, tensor)
    if not (tensor.is_cuda or is_traced() or (tensor.is_cpu and os.environ.get("JIT3D_BACKEND") == "host")):
        raise ValueError(
            f"`{name}` is on {tensor.device}, but must be on a GPU; "
            "to emulate one on CPU tensors, slowly, set JIT3D_BACKEND=host"
        )
    return tensor.device


def require(
    name: str,
    tensor: torch.Tensor,
    *,
    dtype: torch.dtype | tuple[torch.dtype, ...] | None = None,
    shape: Sequence[int | str | None] | None = None,
    device: torch.device | None = None,
) -> None:
    """Raises TypeError for the wrong type or dtype, and ValueError for the wrong shape or device.

    In `shape`, None or a name such as "N" stands for any extent.
    """
    if not isinstance(tensor, torch.Tensor):
        refuse_proxy(tensor)
        raise TypeError(f"`{name}` is of type {type(tensor).__name__}, but must be a torch.Tensor")
    if tensor.layout != torch.strided:
        raise TypeError(f"`{name}` has layout {tensor.layout}, but must be dense")
    if dtype is not None:
        dtypes = dtype if isinstance(dtype, tuple) else (dtype,)
        if tensor.dtype not in dtypes:
            raise TypeError(f"`{name}` has dtype {tensor.dtype}, but must be {' or '.join(map(str, dtypes))}")
    if shape is not None and not fits(tensor.shape, shape):
        wanted = ", ".join("*" if extent is None else str(extent) for extent in shape)
        raise ValueError(f"`{name}` has shape {list(tensor.shape)}, but must be [{wanted}]")
    if device is not None and tensor.device != device:
        raise ValueError(f"`{name}` is on {tensor.device}, but must be on {device}")


def fits(shape: Sequence[int], pattern: Sequence[int | str | None]) -> bool:
    if len(shape) != len(pattern):
        return False
    for extent, wanted in zip(shape, pattern):  # noqa: B905 (`strict` takes a third of the time)
        if wanted is not None and type(wanted) is not str and extent != wanted:
            return False
    return True


def is_traced_size(value: object) -> bool:
    """Whether it is a size that a tracer follows, which `int` would turn into a constant."""
    return isinstance(value, torch.SymInt) or (isinstance(value, torch.Tensor) and is_jit_traced())


def integer(name: str, value: Any, least: int = 0, most: int = _integers.INT32_MAX) -> int:
    """A checked whole number. One that a tracer follows is left for the library to check."""
    if type(value) is int and least <= value <= most:
        return value
    return value if is_traced_size(value) else _integers.integer(name, value, least, most)
