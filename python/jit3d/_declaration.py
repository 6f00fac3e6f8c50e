"""The operators as the library describes them, and how each one's backward operator fits it."""

import collections
import functools
import json
import os
import sys
from pathlib import Path
from typing import Any

from ._library import native

Arguments = dict[str, Any]

DTYPES = {"f32": 1, "f16": 2, "bf16": 3, "i32": 4, "f64": 5, "i64": 6, "u8": 7}
GRADIENT = "grad_"
_KINDS = "integer", "real", "integers", "reals", "tensor", "list", "buffer", "handle"  # as python/ext/native.h has them


class Argument:
    """docs/adding-an-operator.md explains the keys of a description."""

    def __init__(self, description: dict[str, Any]) -> None:
        self.description = description
        self.name: str = sys.intern(description["name"])
        self.kind: str = description["kind"]
        self.is_scalar = "direction" not in description
        self.is_read = description.get("direction") in ("in", "inout")
        self.is_written = description.get("direction") in ("out", "inout")
        self.is_result = self.is_written and not self.is_read and self.kind != "list"
        self.is_optional: bool = description.get("optional", False)
        self.is_extent: bool = description.get("extent", False)
        self.is_guessed: bool = description.get("guessed", False)
        self.words: dict[str, int] = description.get("words", {})
        self.when = description.get("when")
        self.count: str | None = description.get("count")


class Declaration:
    def __init__(self, description: dict[str, Any]) -> None:
        self.name: str = description["name"]
        self.about: str = description.get("about", "")
        self.no_backward_if = description.get("no_backward_if", 0)
        self.arguments = {argument.name: argument for argument in map(Argument, description["arguments"])}
        self.backward: Declaration | None = None
        self.is_backward = False
        self._backward_name: str | None = description.get("backward")

        listed = self.arguments.values()
        self.handles = [argument.name for argument in listed if argument.kind == "handle" and argument.is_result]
        outputs = [argument for argument in listed if argument.is_result]
        self.buffers = [argument.name for argument in outputs if argument.kind == "buffer"]
        """A handle that the operator makes owns these, and they are then no results."""
        self.results = [argument.name for argument in outputs if not (self.handles and argument.kind == "buffer")]
        self.is_functional = not any(
            each.kind in ("handle", "list") or (each.is_read and each.is_written) for each in listed
        )
        self.launch, self.measure = native.bind(
            self.name,
            description.get("on_host", False),
            {name: index for index, name in enumerate(self.arguments)},
            tuple((each.name, _KINDS.index(each.kind), each.is_read, each.is_written) for each in listed),
        )

    @functools.cached_property
    def saved_results(self) -> list[str]:
        """The optional results that the backward operator reads. They are always made."""
        read = self.backward.arguments if self.backward else {}
        return [name for name in self.results if name in read and self.arguments[name].is_optional]

    @functools.cached_property
    def gradients(self) -> dict[str, str]:
        """The backward operator's results, by the names that they are gradients of."""
        names = self.backward.results if self.backward else []
        return {name.removeprefix(GRADIENT): name for name in names if name.startswith(GRADIENT)}

    @functools.cached_property
    def narrowed(self) -> list[str]:
        """Inputs that may be float32 beside 16-bit ones. They are rounded for the kernel, but their gradients not."""
        flags = (self.backward or self).arguments
        return [name for name in self.arguments if f"f32_{GRADIENT}{name}" in flags]

    @functools.cached_property
    def parameters(self) -> dict[str, Argument]:
        """What a call takes: inputs, scalars, and a flag for each optional result.

        It also takes the scalars that only its backward operator has, and a tensor to receive each of that one's
        gradients which belongs to no input.
        """
        parameters = {
            name: argument
            for name, argument in self.arguments.items()
            if not argument.is_extent
            and (not argument.is_result or (argument.is_optional and name not in self.saved_results))
        }
        flags = [f"f32_{GRADIENT}{name}" for name in self.narrowed]
        for name, argument in self.backward.arguments.items() if self.backward else ():
            if argument.is_scalar and not (argument.is_extent or name in self.arguments or name in flags):
                parameters[name] = argument
        for name, gradient in self.gradients.items():
            if name not in self.arguments:
                about = f"Its values are not read: it receives `{gradient}`"
                receiver = {"name": name, "kind": "tensor", "direction": "in", "optional": True, "about": about}
                parameters[name] = Argument(receiver)
        return parameters

    @functools.cached_property
    def results_type(self) -> Any:
        return collections.namedtuple(f"{self.name.title().replace('_', '')}Results", self.results)

    def refuse_strangers(self, arguments: Arguments) -> None:
        for name in arguments:
            if name not in self.parameters:
                raise TypeError(f"{self.name} has no argument `{name}`; it takes {', '.join(self.parameters)}")


_declarations: dict[str, Declaration] = {}


def declarations(*plugins: str | os.PathLike[str]) -> dict[str, Declaration]:
    """Every operator, once these shared libraries and those in JIT3D_PLUGINS have added theirs."""
    if _declarations and not plugins:
        return _declarations
    for path in *filter(None, os.environ.get("JIT3D_PLUGINS", "").split(":")), *plugins:
        _load_plugin(Path(path).resolve())
    described = map(json.loads, native.describe_operators())
    added = {each["name"]: Declaration(each) for each in described if each["name"] not in _declarations}
    _declarations.update(added)
    for declaration in added.values():
        if declaration._backward_name:
            declaration.backward = _declarations[declaration._backward_name]
            declaration.backward.is_backward = True
    return _declarations


@functools.cache
def _load_plugin(path: Path) -> None:
    native.load_plugin(bytes(path))
