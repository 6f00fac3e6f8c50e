"""Makes the packages that jit3d replaces import as ours, for code that cannot be edited.

Child processes load this file on its own as they start, so it imports only the standard library.
"""

import importlib.abc
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_REPLACED = ("spconv", "cumm", "diff_gaussian_rasterization")
_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")


def install_aliases() -> None:
    """From now on `spconv`, `cumm` and `diff_gaussian_rasterization` import as ours, as does gsplat's `rasterization`.

    Call it before importing any of them. It imports none itself, and reaches child processes through PYTHONPATH.
    """
    for name in _REPLACED:
        module = sys.modules.get(name)
        if module and module.__name__ != f"jit3d.{name}":
            raise RuntimeError(f"`{name}` is already imported; call jit3d.install_aliases() before importing it")
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    if "gsplat.rendering" in sys.modules:
        _redirect(sys.modules["gsplat.rendering"])
        _redirect(sys.modules["gsplat"])
    search_path = os.environ.get("PYTHONPATH", "")
    if _STARTUP_FOLDER not in search_path.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP_FOLDER, search_path]))


def _redirect(module: ModuleType) -> None:
    vars(module)["rasterization"] = importlib.import_module("jit3d.gsplat").rasterization


class _AliasLoader(importlib.abc.Loader):
    """Leaves our module itself under the other name, so that there is one of each class."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"jit3d.{module.__name__}")


class _RenderingLoader(SourceFileLoader):
    """gsplat takes `rasterization` from this module, so it gets ours too."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _redirect(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        replaced = name.partition(".")[0] in _REPLACED
        # A child may be another Python, which has no jit3d and keeps its own packages.
        if not (replaced or name == "gsplat.rendering") or not importlib.util.find_spec("jit3d"):
            return None
        if replaced:
            return ModuleSpec(name, _AliasLoader()) if importlib.util.find_spec(f"jit3d.{name}") else None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _RenderingLoader(name, spec.origin)
        return spec
