"""What one run of a model did."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from . import ExportError
from ._paths import Path
from ._sizes import Varying

Shape = tuple[int | Varying, ...]

_OWN_CALLS = {
    "input": "an input",
    "constant": "a fill",
    "overwritten": "a change in place",
    "set_columns": "an assignment to columns",
    "row_samples": "the rows' samples",
}


class Place(NamedTuple):
    line: str  # of the user's code
    layer: str

    def error(self, message: str) -> ExportError:
        return ExportError(f"{self.line}: {message}" + (f" (in layer `{self.layer}`)" if self.layer else ""))


@dataclass(eq=False)
class Call:
    """Tensors among its arguments are Results and Constants. `op` is aten's name, or starts with `jit3d.`."""

    op: str
    arguments: dict[str, Any]
    place: Place
    results: dict[int | str, "Result"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        if self.op in _OWN_CALLS:
            return _OWN_CALLS[self.op]
        return self.op if "." in self.op else f"aten.{self.op}"

    def give(self, name: int | str, dtype: torch.dtype, shape: Shape) -> "Result":
        inputs = frozenset[Path]().union(*(result.inputs for result in results_in(self.arguments)))
        if self.op == "input":
            inputs = frozenset([self.arguments["path"]])
        self.results[name] = Result(self, name, dtype, tuple(shape), inputs)
        return self.results[name]


@dataclass(eq=False)
class Result:
    """A tensor that depends on the `inputs` at these paths."""

    call: Call
    name: int | str
    dtype: torch.dtype
    shape: Shape
    inputs: frozenset[Path]


@dataclass(eq=False)
class Constant:
    """A tensor that depends on no input. If its shape varies, `tensor` is the one number that fills it."""

    tensor: torch.Tensor
    shape: Shape

    @property
    def dtype(self) -> torch.dtype:
        return self.tensor.dtype


class Reading(NamedTuple):
    """Python was told something about a frame: a row count, or what a tensor holds."""

    place: Place
    value: Any
    is_rows: bool
    instruction: int  # which tells apart the readings of one line


class Sites(NamedTuple):
    """The first that an operator was given. A dense tensor has no `coords`."""

    batch: int
    grid: tuple[int, ...]
    coords: torch.Tensor | None
    inputs: frozenset[Path]


@dataclass
class Record:
    arguments: tuple[Any, ...]
    calls: list[Call] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    sites: Sites | None = None
    device: torch.device | None = None
    unread: set[Path] = field(default_factory=set)
    """Entries of dictionaries that the model never looked at."""
    missed: set[Path] = field(default_factory=set)
    """Those that it looked for, and did not find."""
    returned: Any = None
    results: Any = None
    """What was `returned`, as the file will describe it."""

    def live_calls(self) -> list[Call]:
        live = {result.call for result in results_in(self.results)}
        for call in reversed(self.calls):
            if call in live:
                live.update(result.call for result in results_in(call.arguments))
        return [call for call in self.calls if call in live]


def results_in(tree: Any) -> Iterator[Result]:
    if isinstance(tree, Result):
        yield tree
    elif isinstance(tree, dict | list | tuple):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from results_in(item)
