"""`mmcv._ext`. Each module here holds a family of its functions, and lists them in `__all__`."""

import importlib
import pkgutil

from .._lacking import lacking


def _functions() -> dict[str, object]:
    families = [importlib.import_module(f".{found.name}", __name__) for found in pkgutil.iter_modules(__path__)]
    return {name: getattr(family, name) for family in families for name in getattr(family, "__all__", ())}


globals().update(_functions())
__getattr__ = lacking("mmcv._ext")
