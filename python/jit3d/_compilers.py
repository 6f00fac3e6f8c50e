"""Finds the GPU compilers that came with torch, JAX or conda, which are not on the loader's path."""

import contextlib
import ctypes
import glob
import os
import sys
from pathlib import Path

_NVRTC, _HIPRTC = "libnvrtc.so.*", "libhiprtc.so*"

# For each backend: the variable that names a compiler outright, and the libraries to load, in order.
_COMPILERS = {
    "cuda": ("JIT3D_NVRTC", [_NVRTC]),
    "hip": ("JIT3D_HIPRTC", ["libamd_comgr.so*", _HIPRTC]),
}
_WHEEL_FOLDERS = ["nvidia/cu[0-9]*/lib", "nvidia/cuda_nvrtc/lib", "torch/lib", "_rocm_sdk_core/lib"]


def _installed(*patterns: str) -> list[Path]:
    """Path.glob would list all of site-packages, which takes milliseconds."""
    folders = [os.path.join(glob.escape(root), folder) for root in sys.path for folder in _WHEEL_FOLDERS]
    folders.append(os.path.join(glob.escape(sys.prefix), "lib"))  # conda's
    return [Path(path) for folder in folders for pattern in patterns for path in glob.glob(f"{folder}/{pattern}")]


def preload_compiler(backend: str) -> None:
    """libjit3d asks for a compiler by soname, so it then gets these, and still picks one that suits the driver."""
    if backend not in _COMPILERS or os.environ.get("JIT3D_FROZEN") == "1":
        return
    variable, patterns = _COMPILERS[backend]
    if os.environ.get(variable):
        return
    for path in _installed(*patterns):
        # Another may do, or a warm cache; if not, libjit3d says what to install.
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(path))


def environment_with_compilers() -> dict[str, str]:
    """This process's environment, with what leads another program and its children to the same compilers."""
    environment = dict(os.environ)

    # Only libjit3d knows which NVRTC suits the driver, so it is given the folders of all.
    folders = dict.fromkeys(str(path.parent.absolute()) for path in _installed(_NVRTC))
    if folders and not environment.get("JIT3D_NVRTC"):
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [*folders, environment.get("LD_LIBRARY_PATH")]))

    # torch's ROCm files are not named by their sonames, so no search finds them. In Python, torch loads the runtime.
    for variable, pattern in ("JIT3D_HIPRTC", _HIPRTC), ("JIT3D_HIP_RUNTIME", "libamdhip64.so*"):
        if not environment.get(variable) and (paths := _installed(pattern)):
            environment[variable] = str(paths[0].absolute())
    return environment
