"""GPU kernels for 3D perception, compiled at first use. The submodules stand in for the packages they are named for."""

from ._library import native as _extension
from .aliases import install_aliases

__all__ = ["Error", "OutOfMemoryError", "check", "install_aliases"]
__version__ = _extension.version

Error = _extension.Error
OutOfMemoryError = _extension.OutOfMemoryError


def check() -> None:
    """Waits for torch's current streams, and raises ValueError now for bad data that a later call would report."""
    from ._runtime import check_devices  # here, so that JAX's users need no torch

    check_devices()
