"""Installs the aliases in a child process. `install_aliases` puts this folder on PYTHONPATH, where site finds it."""

import importlib.machinery
import importlib.util
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _load(name: str, folders: list[str]) -> None:
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec and spec.loader:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


# Without the package, which the child may not need, or may only find once it has set its sys.path.
if sys.version_info >= (3, 10):  # noqa: UP036
    _load("jit3d.aliases", [os.path.dirname(_FOLDER)])
    sys.modules["jit3d.aliases"].install_aliases()

# The one that this file hides.
_load("sitecustomize", sys.path[sys.path.index(_FOLDER) + 1 :])
