"""GPU kernels for 3D perception, compiled at first use. The submodules stand in for the packages they are named for."""

import importlib
from typing import TYPE_CHECKING

from ._library import native as _extension
from .aliases import install_aliases
from .network import ExportError

__all__ = [
    "Error",
    "ExportError",
    "OutOfMemoryError",
    "check",
    "export",
    "fuse",
    "import_onnx",
    "install_aliases",
    "load",
]
__version__ = _extension.version

Error = _extension.Error
OutOfMemoryError = _extension.OutOfMemoryError


def check() -> None:
    """Waits for torch's current streams, and raises ValueError now for bad data that a later call would report."""
    from ._runtime import check_devices  # here, so that JAX's users need no torch

    check_devices()


if TYPE_CHECKING:
    from .network._export import export
    from .network._loading import load
    from .network._onnx import import_onnx
    from .spconv.pytorch._blocks import fuse
else:

    def __getattr__(name: str) -> object:
        """These need torch or onnx."""
        module = {
            "export": "network._export",
            "fuse": "spconv.pytorch._blocks",
            "import_onnx": "network._onnx",
            "load": "network._loading",
        }.get(name)
        if module is None:
            raise AttributeError(f"module 'jit3d' has no attribute {name!r}")
        return getattr(importlib.import_module(f".{module}", __name__), name)
