"""Lays several records of a model over each other. They may differ in integers alone."""

from collections.abc import Sequence
from typing import Any

import torch

from ._paths import spell
from ._record import Call, Constant, Place, Record, Result
from ._sizes import observed

RETURN = Place("the model's results", "")


class Merged:
    """The live calls and the results, in which an integer that differs between the records is a Varying."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.runs = len(records)
        self.has_varying = False
        self._merged: list[dict[Call, Call]] = [{} for _ in records]
        programs = [record.live_calls() for record in records]
        self.calls = [self._call(calls) for calls in zip(*programs, strict=False)]
        for program in programs:
            if len(program) > len(self.calls):
                raise _branch_at(program[len(self.calls)])
        self.results = self._value([record.results for record in records], RETURN, "what it returns")

    def _call(self, calls: Sequence[Call]) -> Call:
        first = calls[0]
        for call in calls:
            if (call.op, call.arguments.keys()) != (first.op, first.arguments.keys()):
                raise _branch_at(first, call)
        arguments = {
            name: self._value([call.arguments[name] for call in calls], first.place, f"`{name}` of {first.name}")
            for name in first.arguments
        }
        merged = Call(first.op, arguments, first.place)
        for name in first.results:
            if all(name in call.results for call in calls):
                what = spell(arguments["path"]) if first.op == "input" else f"the result of {first.name}"
                types = [(call.results[name].dtype, call.results[name].shape) for call in calls]
                merged.give(name, *self._value(types, first.place, f"the dtype or rank of {what}"))
        for known, call in zip(self._merged, calls, strict=True):
            known[call] = merged
        return merged

    def _value(self, values: Sequence[Any], place: Place, what: str) -> Any:
        first = values[0]
        differs = place.error(f"{what} differs from frame to frame, and a network file can only keep one")
        if all(type(value) is int for value in values):
            self.has_varying |= len(set(values)) > 1
            return observed(values)
        if any(type(value) is not type(first) for value in values):
            raise differs
        if isinstance(first, Result):
            results = {
                known[each.call].results.get(each.name) for known, each in zip(self._merged, values, strict=True)
            }
            if len(results) > 1 or None in results:
                raise differs
            return results.pop()
        if isinstance(first, Constant):
            shape = self._value([value.shape for value in values], place, what)
            tensors = [value.tensor for value in values]
            if shape != first.shape:
                tensors = [tensor.unique() for tensor in tensors]
            if not all(_is_identical(tensor, tensors[0]) for tensor in tensors):
                raise differs
            if shape != first.shape and tensors[0].numel() != 1:
                raise differs
            return Constant(tensors[0], shape)
        if isinstance(first, dict) and all(value.keys() == first.keys() for value in values):
            return {key: self._value([value[key] for value in values], place, what) for key in first}
        if type(first) in (list, tuple) and all(len(value) == len(first) for value in values):
            return type(first)(self._value(items, place, what) for items in zip(*values, strict=True))
        if any(value != first and repr(value) != repr(first) for value in values):  # NaN is like itself
            raise differs
        return first


def _is_identical(one: torch.Tensor, other: torch.Tensor) -> bool:
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    return bool(((one == other) | ((one != one) & (other != other))).all())


def _branch_at(call: Call, other: Call | None = None) -> Exception:
    instead = f", and in others {other.name} at {other.place.line}" if other else ""
    return call.place.error(f"the model takes more than one path: in some frames it calls {call.name} here{instead}")
