"""What pip calls to build the package: hatchling, with make before it and auditwheel after it.

The library and the command are linked against glibc 2.28 and conda-forge's libraries if those can be fetched, and else
against this machine's, which serves an install here just as well. JIT3D_PORTABLE=1 or 0 insists on one way.
"""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import hatchling.build
from hatchling.build import build_editable, build_sdist, get_requires_for_build_editable
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

__all__ = ["build_editable", "build_sdist", "build_wheel", "get_requires_for_build_editable"]


def is_portable() -> bool:
    wish = os.environ.get("JIT3D_PORTABLE", "")
    if wish not in ("", "0", "1"):
        raise ValueError(f"JIT3D_PORTABLE is {wish!r}; expected 0 or 1")
    if wish == "0" or (not wish and (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc")):
        return False
    if subprocess.run(["tools/toolchains.sh", "manylinux"], check=bool(wish)).returncode:
        print("Building for this machine's glibc instead.", file=sys.stderr)
        return False
    return True


def make(*arguments: str) -> None:
    # An enclosing make must not pass its own settings on.
    environment = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "SANITIZE")}
    subprocess.run(["make", f"PYTHON={sys.executable}", *arguments], env=environment, check=True)


class NativeFilesHook(BuildHookInterface):  # type: ignore[type-arg]
    """Puts the libraries, the command and the manifests in the package. An editable install uses the checkout's."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            make("all")
            return
        portable = is_portable()
        folder = Path("build", "wheel-portable" if portable else "wheel-native")
        make("wheel-files", f"BUILD={folder}", f"PORTABLE={'1' if portable else ''}")
        build_data["force_include"] = {str(path): f"jit3d/{path.name}" for path in (folder / "package").iterdir()}
        build_data["pure_python"] = False
        build_data["tag"] = f"cp310-abi3-linux_{platform.machine()}"


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    """auditwheel adds the libraries that ours load, under names of their own, and tags the wheel with its glibc."""
    path = os.pathsep.join([os.environ["PATH"], sysconfig.get_path("scripts")])  # for patchelf
    with tempfile.TemporaryDirectory() as scratch:
        bare = Path(scratch, hatchling.build.build_wheel(scratch, config_settings, metadata_directory))
        repair = [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", f"{scratch}/whole", str(bare)]
        subprocess.run(repair, env={**os.environ, "PATH": path}, check=True)
        (wheel,) = Path(scratch, "whole").iterdir()
        shutil.copy(wheel, wheel_directory)
        return wheel.name
