"""The extents of a network's tensors. Those that vary carry the value that they had in each recorded run."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
}


@dataclass(frozen=True)
class Varying:
    """An integer that differs between runs, for a reason that is not known yet."""

    values: tuple[int, ...]


@dataclass(frozen=True)
class Formula:
    """An expression over the parameters."""

    text: str
    values: tuple[int, ...]

    def then(self, times: int = 1, plus: int = 0, over: int = 1) -> "Formula":
        """(self * times + plus) // over"""
        text = self.text if times == 1 else f"({self.text}) * {times}"
        if plus:
            text = f"{text} {'-' if plus < 0 else '+'} {abs(plus)}"
        if over != 1:
            text = f"({text}) / {over}"
        return Formula(text, tuple((value * times + plus) // over for value in self.values))


@dataclass(eq=False)
class Count:
    """A row count. Each input starts with its own, and those that an operation needs to be equal become one."""

    name: str
    values: tuple[int, ...]
    is_given: bool = False
    capacity: int | None = None  # if the examples do not decide it
    limit: int | None = None  # past which the model drops rows
    has_own_order: bool = False  # its rows are the model's, but may lie otherwise
    _joined: "Count | None" = None

    @property
    def root(self) -> "Count":
        return self._joined.root if self._joined else self

    def join(self, other: "Count") -> bool:
        """Tells whether the two are now one."""
        ours, theirs = sorted([self.root, other.root], key=lambda count: count.name)
        if ours is not theirs and ours.is_given and theirs.is_given and ours.values == theirs.values:
            theirs._joined = ours
        return self.root is other.root


Extent = int | Formula | Count


def observed(values: Sequence[int]) -> int | Varying:
    return values[0] if len(set(values)) == 1 else Varying(tuple(values))


def has_own_order(rows: Extent) -> bool:
    return isinstance(rows, Count) and rows.has_own_order


def as_observed(extent: Extent) -> int | Varying:
    return extent if isinstance(extent, int) else observed(extent.values)


def evaluate(text: str, parameters: Mapping[str, int]) -> int:
    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name) if name in parameters:
                return parameters[name]
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
        raise ValueError(f"{text!r} is not a formula of {', '.join(parameters) or 'numbers'}")

    return value(ast.parse(text, mode="eval").body)
