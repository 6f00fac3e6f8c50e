"""GPU kernels for 3D perception, compiled at first use. The submodules stand in for the packages they are named for."""

from ._library import Error, OutOfMemoryError, lib

__all__ = ["Error", "OutOfMemoryError"]
__version__: str = lib.j3d_version().decode()
