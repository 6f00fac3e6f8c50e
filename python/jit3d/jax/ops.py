"""The declared operators, as functions on JAX's arrays. docs/jax.md has the conventions."""

import functools
import os
from typing import Any

from .._declaration import Declaration, declarations
from ._call import call


def _call(declaration: Declaration, *, deterministic: bool = False, **arguments: Any) -> Any:
    if not declaration.is_functional:
        raise NotImplementedError(f"{declaration.name} has a handle, a list or an input that it changes; JAX has none")
    results = call(declaration, arguments, bool(deterministic))
    listed = [results.get(name) for name in declaration.results]
    return declaration.results_type(*listed) if len(listed) > 1 else listed[0]


def load(*plugins: str | os.PathLike[str]) -> None:
    """Adds the operators of these shared libraries to this module."""
    globals().update({name: functools.partial(_call, each) for name, each in declarations(*plugins).items()})


load()
