"""A network file in the making. docs/network-files.md has the format."""

import contextlib
import itertools
import json
import os
import re
import secrets
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ._sizes import Count, Extent, Formula

FORMAT_VERSION = 1
_LONGEST_STEM = 200  # of a name, which may have 255 bytes

Json = Any
Operands = Mapping[str, str | list[str]]


class Weight(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    data: bytes


def unused(stem: str, taken: Container[str]) -> str:
    stem = stem.encode()[-_LONGEST_STEM:].decode(errors="ignore")
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


class Graph:
    """Every method takes a name as a wish, and gives the one that was free."""

    def __init__(self) -> None:
        self.parameters: dict[str, int] = {}
        self.inputs: list[Json] = []
        self.outputs: list[Json] = []
        self.nodes: list[Json] = []
        self._counts: dict[str, Count] = {}
        self._weights: dict[Weight, str] = {}
        self._values: set[str] = set()
        self._node_names: set[str] = set()

    def count(self, name: str, values: tuple[int, ...] = (), is_given: bool = False) -> Count:
        identifier = re.sub(r"^(?=\d)", "layer_", re.sub(r"\W", "_", name, flags=re.ASCII))
        count = Count(unused(identifier, {*self._counts, *self.parameters}), values, is_given)
        self._counts[count.name] = count
        return count

    def input(self, name: str, dtype: str, shape: Sequence[Extent]) -> str:
        name = self._value(name)
        self.inputs.append({"name": name, "dtype": dtype, "shape": list(shape)})
        return name

    def weight(self, name: str, weight: Weight) -> str:
        if weight not in self._weights:
            self._weights[weight] = self._value(name)
        return self._weights[weight]

    def node(
        self, name: str, op: str, operands: Operands, scalars: Json, results: Sequence[str] = ("output",)
    ) -> dict[str, str]:
        name = unused(name, self._node_names)
        self._node_names.add(name)
        written = {result: self._value(f"{name}:{result}") for result in results}
        self.nodes.append({"name": name, "op": op, "in": dict(operands), "out": written, "with": scalars})
        return written

    def output(self, name: str, value: str) -> int:
        """Gives its index."""
        values = [output["value"] for output in self.outputs]
        if value not in values:
            self.outputs.append({"name": unused(name, {output["name"] for output in self.outputs}), "value": value})
        return [*values, value].index(value)

    def _value(self, name: str) -> str:
        name = unused(name, self._values)
        self._values.add(name)
        return name

    def save(self, path: Path, size_of: Callable[[Count], Json], python: Json) -> None:
        """Leaves out whatever no output depends on."""
        nodes, read = self._live()
        counts: set[Count] = set()

        def encode(extent: Count | Formula) -> str:
            if isinstance(extent, Formula):
                return extent.text
            counts.add(extent.root)
            return extent.root.name

        parts = {"inputs": self.inputs, "nodes": nodes, "outputs": self.outputs, "extra": {"python": python}}
        parts = json.loads(json.dumps(parts, default=encode))
        sizes = {name: {"value": value} for name, value in self.parameters.items()}
        sizes |= {name: size_of(count) for name, count in self._counts.items() if count in counts}
        description = json.dumps({"version": FORMAT_VERSION, "sizes": sizes, **parts}, allow_nan=False)
        weights = {name: weight for weight, name in self._weights.items() if name in read}
        _write_safetensors(path, weights, {"jit3d.network": description})

    def _live(self) -> tuple[list[Json], set[str]]:
        nodes, read = [], {output["value"] for output in self.outputs}
        for node in reversed(self.nodes):
            if written := {result: value for result, value in node["out"].items() if value in read}:
                nodes.append(node | {"out": written})
                for operand in node["in"].values():
                    read.update(operand if isinstance(operand, list) else [operand])
        return nodes[::-1], read


def _write_safetensors(path: Path, weights: Mapping[str, Weight], metadata: Mapping[str, str]) -> None:
    """The widest dtypes go first, which aligns them all."""
    ordered = sorted(weights.items(), key=lambda item: -int(item[1].dtype[-2:]))
    header: Json = {"__metadata__": metadata}
    offset = 0
    for name, (dtype, shape, data) in ordered:
        header[name] = {"dtype": dtype.upper(), "shape": shape, "data_offsets": [offset, offset + len(data)]}
        offset += len(data)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.writelines([len(text).to_bytes(8, "little"), text, *(weight.data for _, weight in ordered)])
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def draft_of(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A file that takes the place of `path` if the block ends well, and is removed otherwise."""
    draft = Path(path).with_name(f".jit3d-{secrets.token_hex(8)}.draft")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
