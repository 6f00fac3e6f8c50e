"""Adapts an installed gsplat, of version 1.4 to 1.6, as its modules are imported. `jit3d.aliases` calls this."""

import functools
import importlib
import importlib.util
import inspect
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from .rendering import rasterization

_BACKEND = "gsplat.cuda._backend"


def _version() -> tuple[int, ...]:
    return tuple(map(int, importlib.import_module("gsplat.version").__version__.split(".")[:2]))


def _refuse(name: str, *arguments: object, **keywords: object) -> NoReturn:
    raise NotImplementedError(f"jit3d does not have gsplat's `{name}`, and gsplat's own CUDA extension is not built")


@functools.cache
def _has_extension() -> bool:
    """gsplat 1.4 and 1.5 build it now, if there is a CUDA toolkit."""
    try:
        return importlib.import_module(_BACKEND)._C is not None
    except (ImportError, OSError, RuntimeError) as error:
        warnings.warn(f"gsplat could not build or load its CUDA extension: {error}", stacklevel=2)
        return False


def forgo_build_at_import() -> None:
    """gsplat 1.6 would compile its extension as it is imported, for minutes. One that is built already is kept."""
    if _version() >= (1, 6) and _BACKEND not in sys.modules and not importlib.util.find_spec("gsplat.csrc"):
        sys.modules[_BACKEND] = ModuleType(_BACKEND)
        vars(sys.modules[_BACKEND])["_C"] = None


def _or_refusal(find: Callable[[str], Any]) -> Callable[[str], Any]:
    """gsplat looks its kernels and their options up by name, as it calls them."""
    return lambda name: find(name) if _has_extension() else functools.partial(_refuse, name)


def _only_with_extension(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords) if _has_extension() else _refuse(function.__name__)

    return call


def _refusing_class(name: str) -> type:
    return type(name, (), {"__init__": functools.partial(_refuse, name)})


def _rasterization_like(original: Callable[..., Any]) -> Callable[..., Any]:
    """Ours, with the order of arguments, the limit on alpha and the radii of the installed version."""
    version = _version()
    if version == (1, 5):
        return rasterization
    names = list(inspect.signature(original).parameters)
    defaults: dict[str, Any] = {"one_radius": True} if version < (1, 5) else {"max_alpha": 0.99}

    @functools.wraps(original)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > len(names):
            raise TypeError(f"rasterization() takes {len(names)} arguments, but {len(arguments)} were given")
        given = dict(**dict(zip(names, arguments, strict=False)), **keywords)
        return rasterization(**defaults | given)

    return call


_ADAPTERS: dict[str, Callable[[Any], Any]] = {
    "_make_lazy_cuda_func": _or_refusal,
    "_make_lazy_cuda_obj": _or_refusal,
    "rasterization": _rasterization_like,
    "rasterization_2dgs": _only_with_extension,
}
_adapted: dict[object, object] = {}  # by the original, so that every module gets the same


def adapt(module: ModuleType) -> None:
    """It may be called again for the same module."""
    members = vars(module)
    for name, member in list(members.items()):
        if name in _ADAPTERS and member not in _adapted.values():
            members[name] = _adapted.setdefault(member, _ADAPTERS[name](member))
        elif isinstance(member, type) and member.__name__ == "_UnavailableCudaCls":
            members[name] = _refusing_class(name)
