"""Loads the extension, and opens contexts. It knows neither torch nor JAX."""

import importlib.util
import logging
import sys
import time
import warnings
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from ._compilers import preload_compiler

_LOGGER = logging.getLogger("jit3d")
_QUIET_SECONDS = 1  # before progress is worth a line


def library_path(name: str) -> Path:
    """A binary of ours: in the package if that is installed, or else in the checkout's build/."""
    package = Path(__file__).resolve().parent
    for folder in package, package.parent.parent / "build":
        if (folder / name).exists():
            return folder / name
    raise ImportError(
        f"{name} is not in {package}; install jit3d with pip, or in a checkout run `make` with Python's headers at hand"
    )


def _load_extension() -> ModuleType:
    spec = importlib.util.spec_from_file_location("jit3d._native", library_path("_native.abi3.so"))
    assert spec is not None
    return sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))


if TYPE_CHECKING:
    from . import _native as native
else:
    native = _load_extension()


class Context(native.Context):
    """A device of "cuda", "hip" or "host", with its plans. It lasts as long as the process: keep none in a module."""

    def __init__(self, backend: str, ordinal: int = 0, deterministic: bool = False) -> None:
        preload_compiler(backend)
        self._stage_began = 0.0
        super().__init__(backend, ordinal, deterministic, _LOGGER.isEnabledFor(logging.DEBUG))

    def warn(self, message: bytes) -> None:
        warnings.warn(f"jit3d: {message.decode(errors='replace')}", RuntimeWarning, stacklevel=2)

    def log(self, message: bytes) -> None:
        _LOGGER.debug("%s", message.decode(errors="replace"))

    def progress(self, stage: bytes, done: int, total: int) -> None:
        if not done:
            self._stage_began = time.monotonic()
        elif time.monotonic() - self._stage_began > _QUIET_SECONDS and sys.stderr and sys.stderr.isatty():
            line = f"jit3d: {stage.decode()} {done} of {total}" if done < total else ""
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


__all__ = ["Context", "library_path", "native"]
