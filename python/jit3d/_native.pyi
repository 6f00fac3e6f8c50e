"""The extension, whose source is in python/ext."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

version: str

class Error(RuntimeError): ...
class OutOfMemoryError(Error, MemoryError): ...
class DataError(ValueError): ...
class UnavailableError(Error): ...

class Context:
    """A subclass has the methods `warn` and `log`, which take bytes, and `progress`."""

    def __init__(self, backend: str, ordinal: int, deterministic: bool, logs: bool, /) -> None: ...
    def has_fault(self) -> bool:
        """Whether a kernel has met bad data. This waits for nothing."""

    def check_stream(self, stream: int, /) -> None:
        """Waits, and raises ValueError if a kernel has met bad data since the last check."""

    def expect(self, problems: tuple[tuple[str, str], ...], /) -> None:
        """Compiles side by side what these operations and parameters will run, at any size."""

    def query(self) -> dict[str, Any]: ...

class State:
    buffers: object

class Net:
    """A file's weights on a device, as Tensor.get_device() numbers it. With None, the file is only checked."""

    def __init__(self, path: bytes, device: int | None, /) -> None: ...
    def description(self) -> str: ...

class Instance:
    """Its arena comes from torch. It serves one thread at a time."""

    def __init__(self, net: Net, settings: list[tuple[str, int, int]], /) -> None:
        """Takes each size's name, value and expected rows."""

    def run(self, *inputs: Any) -> tuple[Any, ...] | None:
        """Waits for the frame, and gives None if it outgrew a capacity."""

    def needed(self) -> dict[str, int]: ...
    def arena_bytes(self) -> int: ...

class Launch(Protocol):
    def __call__(
        self,
        arguments: dict[str, Any],
        with_scalars: bool = False,
        deterministic: bool | None = None,
        zeroes_buffers: bool = False,
        /,
    ) -> dict[str, Any]:
        """Runs an operator on torch's tensors, and gives its results. Other names, and None, are passed over."""

class Measure(Protocol):
    def __call__(self, context: Context, arguments: dict[str, Any], /) -> tuple[dict[str, Any], int]:
        """Plans for tensors of (dtype, *shape). Gives the scalars and each result's (dtype, shape), and a workspace."""

def describe_operators() -> list[str]: ...
def load_plugin(path: bytes, /) -> None: ...
def bind(
    name: str, on_host: bool, indices: dict[str, int], parameters: tuple[tuple[str, int, bool, bool], ...], /
) -> tuple[Launch, Measure]: ...
def use_torch(
    tensor_type: type,
    dtypes: Mapping[Any, int],
    exchange: object,
    describe: Callable[..., object],
    open_place: Callable[[int, int], object],
    is_deterministic: Callable[[], bool],
    /,
) -> bool:
    """Tells whether tensors will be read through DLPack's `exchange`."""

def forget_places() -> None: ...
def xla_handler() -> object: ...
def xla_serve(kind: int, ordinal: int, context: Context, /) -> None: ...
