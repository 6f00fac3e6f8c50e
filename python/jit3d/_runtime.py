"""What the extension needs of torch: a context for each device, its streams and its memory."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import torch

from ._checks import require
from ._declaration import DTYPES
from ._exit import check_at_exit
from ._library import Context, native

DTYPE_CODES = {
    torch.float32: DTYPES["f32"],
    torch.float16: DTYPES["f16"],
    torch.bfloat16: DTYPES["bf16"],
    torch.float64: DTYPES["f64"],
    torch.int32: DTYPES["i32"],
    torch.int64: DTYPES["i64"],
    torch.uint8: DTYPES["u8"],
}

_CPU = -1  # as Tensor.get_device() has it
_USUAL, _DETERMINISTIC, _PLAIN_C = range(3)  # as python/ext/native.h has them
_MAX_RANK = 8
_EXIT_WAIT_SECONDS = 5


class Device(Context):
    def __init__(self, index: int, deterministic: bool) -> None:
        self.index = index
        self.stream: Callable[[], int] = int
        """Torch's current stream on this device, for this thread."""
        if index == _CPU:
            super().__init__("host", 0, deterministic)
        else:
            super().__init__("hip" if torch.version.hip else "cuda", index, deterministic)
            self.stream = functools.partial(torch._C._cuda_getCurrentRawStream, index)

    def is_busy(self) -> bool:
        return self.index != _CPU and not torch.cuda.current_stream(self.index).query()

    def poll(self) -> None:
        """As `check`, but waits only if there is something to report, and leaves that for later during a capture."""
        if self.has_fault() and not (self.index != _CPU and self._is_capturing()):
            self.check()

    def _is_capturing(self) -> bool:
        with torch.cuda.device(self.index):
            return torch.cuda.is_current_stream_capturing()

    def check(self) -> None:
        self.check_stream(self.stream())


_devices: dict[tuple[int, bool], Device] = {}
_opening = threading.Lock()


def open_device(index: int, deterministic: bool = False) -> Device:
    with _opening:
        if (index, deterministic) not in _devices:
            device = Device(index, deterministic)
            if not _devices:
                check_at_exit(_check_before_exit)
            _devices[index, deterministic] = device
        return _devices[index, deterministic]


def _allocator(index: int) -> object:
    """What Inductor's code calls takes half the time of torch.empty, but allocates on the current device."""
    quick: Any = torch._C._dynamo.guards

    def allocate(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> object:
        if torch._C._cuda_getDevice() == index:
            return quick._empty_strided_cuda(shape, strides, dtype)
        return torch.empty(shape, dtype=dtype, device=torch.device("cuda", index))

    if index == _CPU:
        return quick._empty_strided_cpu
    return allocate if torch.cuda.device_count() > 1 else quick._empty_strided_cuda


def _open_place(index: int, kind: int) -> tuple[object, ...]:
    """The parts of a Place."""
    if kind == _PLAIN_C:
        return None, int, None, _allocator(index)
    device = open_device(index, kind == _DETERMINISTIC)
    return device, device.stream, device.poll, _allocator(index)


def _describe(name: str, tensor: torch.Tensor) -> tuple[int, int, int, tuple[int, ...], tuple[int, ...]]:
    """The extension asks this where DLPack does not serve, or finds something unusual."""
    if not (isinstance(tensor, torch.Tensor) and tensor.layout is torch.strided and tensor.dtype in DTYPE_CODES):
        require(name, tensor, dtype=tuple(DTYPE_CODES))
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ValueError(f"`{name}` is on {tensor.device}, but must be on a GPU")
    if tensor.dim() > _MAX_RANK:
        raise ValueError(f"`{name}` has {tensor.dim()} axes, but may have at most {_MAX_RANK}")
    return tensor.data_ptr(), tensor.get_device(), DTYPE_CODES[tensor.dtype], tensor.shape, tensor.stride()


def use_torch(exchange: object) -> bool:
    is_deterministic = torch._C._get_deterministic_algorithms  # without the public wrapper's call
    return native.use_torch(torch.Tensor, DTYPE_CODES, exchange, _describe, _open_place, is_deterministic)


def check_devices() -> None:
    """Device.check for every context that this process has opened."""
    for device in list(_devices.values()):
        device.check()


def _check_before_exit() -> None:
    """The wait is bounded, since a stream may be stuck on a rank that has died. No result was read of what is left."""
    deadline = time.monotonic() + _EXIT_WAIT_SECONDS
    for device in list(_devices.values()):
        with contextlib.suppress(RuntimeError):  # a failed device has raised wherever a result was read
            while device.is_busy() and time.monotonic() < deadline:
                time.sleep(0.001)
            device.poll()


def _forget_devices() -> None:
    """The parent's contexts may hold locks that no thread of a forked child will release."""
    global _opening
    _devices.clear()
    native.forget_places()
    _opening = threading.Lock()


os.register_at_fork(after_in_child=_forget_devices)
use_torch(getattr(torch.Tensor, "__dlpack_c_exchange_api__", None))
