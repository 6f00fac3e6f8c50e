"""Turns merged calls into nodes. This has what the rules in `_aten_*` and `_declared` are written with."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._graph import Graph, Weight
from ._record import Call, Constant, Result, Shape
from ._sizes import Count, Extent, Formula, Varying, as_observed

DTYPE_NAMES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.int32: "i32",
    torch.int64: "i64",
}
_WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.int32: torch.int64}


class Unsupported(Exception):
    """Says why the call at hand has no node. Whoever catches it knows the line."""


@dataclass(frozen=True)
class Grid:
    """`slack` is the fewest empty cells after the last site of each axis, if the grid is fitted to the data."""

    extents: tuple[Extent, ...]
    slack: tuple[int, ...] | None = None


@dataclass(eq=False)
class Value:
    name: str
    dtype: torch.dtype
    shape: tuple[Extent, ...]
    grid: Grid | None = None  # of coordinates that a node made
    widens: "Value | None" = None
    reshapes: "Value | None" = None
    columns_of: "tuple[Value, list[int]] | None" = None
    has_sample_zero: bool = False  # in its first column

    @property
    def width(self) -> int:
        last = self.shape[-1] if len(self.shape) > 1 else 1
        if not isinstance(last, int):
            raise Unsupported("the tensor's last axis varies")
        return last


Rule = Callable[["Lowering", Call], Any]
"""Gives what the call's result is in the graph, or a dictionary of its results."""

RULES: dict[str, Rule] = {}


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


class Lowering:
    call: Call

    def __init__(self, runs: int, batch: Formula | None, grid: Grid | None) -> None:
        self.graph, self.runs, self.batch, self.grid = Graph(), runs, batch, grid
        self.formulas = [each for each in (batch, *(grid.extents if grid else ())) if isinstance(each, Formula)]
        self.values: dict[Result, Any] = {}
        self.shared: dict[str, Any] = {}
        """What each node gave, by its description, so that none is made twice."""
        self.grid_matters = False
        """Whether a larger grid than the model's would change a result."""

    # ---- Operands and sizes ----

    def operand(self, name: str) -> Value:
        return self.value(self.call.arguments[name], name)

    def value(self, given: Result | Constant, name: str = "constant") -> Value:
        if isinstance(given, Result):
            given = self.values[given]  # a constant, if it was filled in place
        if not isinstance(given, Constant):
            return given  # type: ignore[no-any-return]
        if any(isinstance(extent, Varying) for extent in given.shape):
            # A node checks that it has the rows of its other operands. Nothing would check a result.
            likes = self.with_rows(given.shape[0]) if len(given.shape) == 2 and self.call.op != "return" else []
            if not likes:
                raise Unsupported(f"`{name}` is a constant with a row for each of the frame's")
            return self.cast(self.filled(given, likes[0]), given.dtype)
        return Value(self.weight(name, given.tensor), given.dtype, tuple(given.tensor.shape))

    def constant(self, name: str) -> torch.Tensor | None:
        """An argument that must not depend on the frame, in float64."""
        given = self.call.arguments.get(name)
        if isinstance(given, Result | Varying):
            raise Unsupported(f"`{name}` changes from frame to frame, but must be a constant")
        if isinstance(given, Constant):
            return given.tensor.cpu().double()
        return None if given is None else torch.tensor(given, dtype=torch.float64, device="cpu")

    def number(self, name: str, default: float) -> float:
        given = self.constant(name)
        if given is not None and given.numel() != 1:
            raise Unsupported(f"`{name}` must be one number")
        return default if given is None else float(given)

    def weight(self, name: str, tensor: torch.Tensor) -> str:
        data = tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
        stem = f"{self.call.place.layer}.{name}".lstrip(".")
        return self.graph.weight(stem, Weight(dtype_name(tensor.dtype), tuple(tensor.shape), data))

    def spread(self, extent: int | Varying) -> tuple[int, ...]:
        return extent.values if isinstance(extent, Varying) else (extent,) * self.runs

    def explain(self, extent: int | Varying, hints: Sequence[Extent] = ()) -> Extent:
        """It is one of the hints, a multiple of a product of them, or a parameter that is known."""
        if isinstance(extent, int):
            return extent
        formulas = [hint for hint in hints if isinstance(hint, Formula)]
        products = [each for size in range(len(formulas)) for each in itertools.combinations(formulas, size + 1)]
        for hint in hints:
            if as_observed(hint) == extent:
                return hint
        for factors in *products, *([each] for each in self.formulas):
            values = tuple(map(math.prod, zip(*(factor.values for factor in factors), strict=True)))
            text = " * ".join(f"({factor.text})" for factor in factors) if len(factors) > 1 else factors[0].text
            multiple = Formula(text, values).then(times=extent.values[0] // values[0])
            if multiple.values == extent.values:
                return multiple
        raise Unsupported(f"a size that was {_listed(extent.values)} in different frames is not the batch or the grid")

    def explain_shape(self, shape: Shape, like: Sequence[Extent]) -> tuple[Extent, ...]:
        """Rows stay on the first axis."""
        rest = [extent for extent in like if not isinstance(extent, Count)]
        if not (like and isinstance(like[0], Count)):
            return tuple(self.explain(extent, rest) for extent in shape)
        if not shape or as_observed(like[0]) != shape[0]:
            raise Unsupported("it moves or mixes the rows, which must stay the first axis")
        return like[0], *(self.explain(extent, rest) for extent in shape[1:])

    def with_rows(self, rows: int | Varying) -> list[Value]:
        """A matrix for each row count that had these values, the latest first."""
        matrices = {
            each.shape[0].root: each
            for each in reversed(self.values.values())
            if isinstance(each, Value) and len(each.shape) == 2 and isinstance(each.shape[0], Count)
            if as_observed(each.shape[0]) == rows
        }
        return list(matrices.values())

    def same_rows(self, one: Extent, other: Extent) -> None:
        if isinstance(one, Count) and isinstance(other, Count):
            if not one.join(other):
                raise Unsupported(f"its operands have the rows of different sites, `{one.name}` and `{other.name}`")
        elif isinstance(one, Count) or isinstance(other, Count) or as_observed(one) != as_observed(other):
            raise Unsupported("its operands' shapes differ")

    # ---- Nodes ----

    def node_name(self, op: str) -> str:
        return self.call.place.layer or op

    def emit(
        self,
        op: str,
        operands: Mapping[str, Any],
        scalars: Mapping[str, Any] | None = None,
        shape: Sequence[Extent] | None = None,
        dtype: torch.dtype | None = None,
    ) -> Value:
        """The result is like the first operand, unless `shape` or `dtype` is given. A str operand is a weight."""
        first = next(iter(operands.values()))
        first = first[0] if isinstance(first, list) else first
        names = {key: _name_of(operand) for key, operand in operands.items() if operand is not None}
        key = repr((op, names, scalars))
        if key not in self.shared:
            name = self.graph.node(self.node_name(op), op, names, dict(scalars or {}))["output"]
            self.shared[key] = Value(name, dtype or first.dtype, tuple(first.shape if shape is None else shape))
        return self.shared[key]  # type: ignore[no-any-return]

    def cast(self, value: Value, dtype: torch.dtype) -> Value:
        source = value.widens if value.widens and value.dtype is not dtype else value
        if source.dtype is dtype:
            return source
        cast = self.emit("cast", {"input": source}, {"dtype": dtype_name(dtype)}, dtype=dtype)
        cast.grid, cast.widens = source.grid, source if _WIDER.get(source.dtype) is dtype else None
        return cast

    def reshape(self, value: Value, shape: Sequence[Extent]) -> Value:
        source = value.reshapes or value
        if list(map(as_observed, source.shape)) == list(map(as_observed, shape)):
            return source
        reshaped = self.emit("reshape", {"input": source}, {"shape": list(shape)}, shape)
        reshaped.reshapes = source
        return reshaped

    def as_matrix(self, value: Value) -> Value:
        return self.reshape(value, (*value.shape, 1)) if len(value.shape) == 1 else value

    def columns(self, value: Value, indices: list[int]) -> Value:
        if value.columns_of:
            value, earlier = value.columns_of
            indices = [earlier[index] for index in indices]
        if indices == list(range(value.width)):
            return value
        taken = self.emit("columns", {"input": value}, {"indices": indices}, (*value.shape[:-1], len(indices)))
        taken.columns_of = value, indices
        return taken

    def affine(
        self, value: Value, scale: torch.Tensor | None, bias: torch.Tensor | None, op: str = "affine", **scalars: Any
    ) -> Value:
        weights = {}
        for name, tensor, neutral in ("scale", scale, 1), ("bias", bias, 0):
            if tensor is not None and (tensor != neutral).any():
                if tensor.numel() != 1 and not tensor.numel() == tensor.shape[-1] == value.width:
                    raise Unsupported("a constant must be one number, or one for each entry of the last axis")
                weights[name] = self.weight(name, tensor.float().reshape(-1))
        if not (weights or scalars):
            return value
        if not weights or len(value.shape) < 2 or isinstance(value.shape[-1], int):
            return self.emit(op, {"input": value, **weights}, scalars)
        # The loader repeats a number for each column, once for all instances, so the columns must not vary.
        varying = [extent for extent in value.shape if not isinstance(extent, int)]
        columns = math.prod(extent for extent in value.shape if isinstance(extent, int))
        return self.reshape(self.emit(op, {"input": self.reshape(value, (*varying, columns)), **weights}), value.shape)

    def activation(self, value: Value, function: str, **scalars: float) -> Value:
        if not all(map(math.isfinite, scalars.values())):  # which JSON has no number for
            raise Unsupported("its parameters must be finite")
        return self.emit("activation", {"input": value}, {"function": function, **scalars})

    def combine(self, op: str, value: Value, other: Value) -> Value:
        if len(value.shape) != len(other.shape):
            raise Unsupported("its operands' shapes differ")
        if len(value.shape) == 2 and isinstance(value.shape[0], Count) and other.shape[0] == 1:
            other = self.repeat_row(other, value)
        elif len(value.shape) == 2 and isinstance(other.shape[0], Count) and value.shape[0] == 1:
            value = self.repeat_row(value, other)
        is_column = len(other.shape) > 1 and other.shape[-1] == 1
        for ours, theirs in zip(value.shape, other.shape[:-1] if is_column else other.shape, strict=False):
            self.same_rows(ours, theirs)
        return self.emit(op, {"input": value, "other": other})

    def repeat_row(self, row: Value, like: Value) -> Value:
        zeros = self.cast(self.filled(Constant(torch.zeros(1), (1, 1)), like), torch.int32)
        return self.emit("gather_rows", {"input": row, "indices": zeros}, shape=(like.shape[0], row.width))

    def concat(self, parts: Sequence[Value | Constant], dtype: torch.dtype) -> Value:
        """Side by side. A constant must hold one number."""
        match parts:
            case [Constant(tensor=zeros, shape=(_, 1)), Value(columns_of=(whole, indices))]:
                if whole.has_sample_zero and not zeros.any():
                    return self.cast(self.columns(whole, [0, *indices]), dtype)
        like = next((part for part in parts if isinstance(part, Value)), None)
        if like is None:
            raise Unsupported("its result does not depend on the frame")
        values = [self.cast(each if isinstance(each, Value) else self.filled(each, like), dtype) for each in parts]
        for value in values:
            for ours, theirs in zip(like.shape[:-1], value.shape[:-1], strict=True):
                self.same_rows(ours, theirs)
        if len(values) == 1:
            return values[0]
        return self.emit("concat", {"inputs": values}, shape=(*like.shape[:-1], sum(each.width for each in values)))

    def filled(self, constant: Constant, like: Value) -> Value:
        """Going through integers spares it the infinities and NaNs of `like`."""
        numbers, width = constant.tensor.unique(), constant.shape[-1]
        if len(numbers) != 1 or not isinstance(width, int):
            raise Unsupported("a constant beside the frame's columns must hold one number")
        finite = self.cast(self.cast(self.columns(like, [0] * width), torch.int32), torch.float32)
        return self.affine(finite, torch.zeros(1), numbers)


def dtype_name(dtype: torch.dtype) -> str:
    if dtype not in DTYPE_NAMES:
        raise Unsupported(f"a network has no tensors of {dtype}")
    return DTYPE_NAMES[dtype]


def _name_of(operand: Any) -> Any:
    return [each.name for each in operand] if isinstance(operand, list) else getattr(operand, "name", operand)


def _listed(values: Sequence[int]) -> str:
    return " and ".join(map(str, dict.fromkeys(values)))
