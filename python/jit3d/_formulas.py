"""A declaration's formulas, on sizes that may be symbolic. This checks little: the library does that when it runs."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

from ._declaration import Argument, Arguments, Declaration

Term = int | str | list[Any]

_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
    "ceil_div": lambda a, b: (a + b - 1) // b,
    "round_up": lambda a, b: (a + b - 1) // b * b,
}


def names_in(term: Term) -> set[str]:
    if isinstance(term, list):
        return set().union(*map(names_in, term[1:]))
    return {term} if isinstance(term, str) else set()


class Scope:
    """The scalars of one call: those that are given, and those that its tensors show."""

    def __init__(
        self, declaration: Declaration, arguments: Arguments, dtype_codes: dict[Any, int], infers: bool = True
    ) -> None:
        self._declaration, self._arguments = declaration, arguments
        self.scalars: Arguments = {}
        given = [each for name, each in declaration.arguments.items() if arguments.get(name) is not None]
        for argument in given:
            if argument.is_scalar:
                self.scalars[argument.name] = scalar_code(argument, arguments[argument.name], dtype_codes)
        for argument in given:
            if infers and argument.kind == "tensor" and argument.is_read:
                tensor, dtype = arguments[argument.name], argument.description["dtype"]
                if isinstance(dtype, str):
                    self.scalars.setdefault(dtype, dtype_codes[tensor.dtype])
                self._infer(argument, list(tensor.shape))

    def allows(self, argument: Argument) -> bool:
        return argument.when is None or bool(self.evaluate(argument.when))

    def shape(self, argument: Argument) -> list[Any]:
        extents: list[Any] = []
        for axis in self._axes(argument):
            extents += self._scalar(axis["list"]) if "list" in axis else [self.evaluate(axis["extent"])]
        return extents

    def evaluate(self, term: Term) -> Any:
        match term:
            case int():
                return term
            case str() if not self._declaration.arguments[term].is_scalar:
                return self._arguments.get(term) is not None and self._arguments[term] is not False
            case str():
                value = self._scalar(term)
                return math.prod(value) if isinstance(value, list) else value
            case ["len", name]:
                return len(self._scalar(name))
            case ["?", condition, chosen, other]:
                return self.evaluate(chosen if self.evaluate(condition) else other)
            case ["&&" | "||" as function, *operands]:
                return (all if function == "&&" else any)(map(self.evaluate, operands))
        return _FUNCTIONS[term[0]](*map(self.evaluate, term[1:]))

    def _scalar(self, name: str) -> Any:
        if name in self.scalars:
            return self.scalars[name]
        argument = self._declaration.arguments[name]
        description = argument.description
        if "computed_default" in description:
            return self.evaluate(description["computed_default"])
        if argument.is_extent:
            return 0
        if "default" not in description:
            raise ValueError(f"{self._declaration.name} needs `{name}`")
        return scalar_code(argument, description["default"], {})

    def _axes(self, argument: Argument) -> list[dict[str, Any]]:
        return [axis for axis in argument.description["shape"] if "when" not in axis or self.evaluate(axis["when"])]

    def _infer(self, argument: Argument, shape: list[Any]) -> None:
        """A list that is not known takes the axes that the others leave."""
        axes, rest = self._axes(argument), shape
        lengths = [len(self.scalars.get(axis["list"], ())) if "list" in axis else 1 for axis in axes]
        spare = len(shape) - sum(lengths)
        if spare < 0 or (spare > 0) != (0 in lengths):
            declared = ", ".join(axis["text"] for axis in axes)
            raise ValueError(f"`{argument.name}` has shape {shape}, but must be [{declared}]")
        for axis, length in zip(axes, lengths, strict=True):
            extents, rest = rest[: length or spare], rest[length or spare :]
            if "list" in axis:
                self.scalars.setdefault(axis["list"], extents)
                self._solve(self._declaration.arguments[axis["list"]].description.get("length", 0), len(extents))
            else:
                self._solve(axis["extent"], extents[0])

    def _solve(self, term: Term, extent: Any) -> None:
        """For the one integer that is not known, if the term is linear in it."""
        arguments = self._declaration.arguments
        unknown = [name for name in names_in(term) if arguments[name].is_scalar and name not in self.scalars]
        if len(unknown) != 1 or arguments[name := unknown[0]].kind != "integer":
            return
        samples = []
        for self.scalars[name] in range(3):
            samples.append(self.evaluate(term))
        slope = samples[1] - samples[0]
        if slope != 0 and samples[2] - samples[1] == slope:
            self.scalars[name] = (extent - samples[0]) // slope
        else:
            del self.scalars[name]


def scalar_code(argument: Argument, value: Any, dtype_codes: dict[Any, int]) -> Any:
    """A scalar as a number or a list of them, whether it came as a word, a dtype, a flag or a text."""
    number = float if argument.kind in ("real", "reals") else int
    if argument.kind in ("integers", "reals"):
        if isinstance(value, str):
            return [number(entry) for entry in re.split("[x,]", value) if entry]
        return list(value) if isinstance(value, list | tuple) else [value]
    if isinstance(value, str) and argument.words:
        if value not in argument.words:
            raise ValueError(f"`{argument.name}` is {value!r}, but must be {argument.description['expected']}")
        return argument.words[value]
    if isinstance(value, str | bool):
        return number(value)
    return value if isinstance(value, int) or not argument.words else dtype_codes.get(value, value)
