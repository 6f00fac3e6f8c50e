"""jit3d.load"""

import collections
import functools
import json
import math
import os
import textwrap
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from .. import _runtime  # noqa: F401 (which hands torch to the extension)
from .._checks import integer
from .._library import native
from .._tracing import is_traced
from ..spconv.pytorch import SparseConvTensor
from ._graph import Json
from ._parameters import Source
from ._paths import fetch, parse, spell
from ._sizes import evaluate

Arguments = tuple[Any, ...]
Builder = Callable[[Arguments, tuple[torch.Tensor, ...], "_Setup"], Any]

_GROWTH = 1.25  # beyond what a frame needed
_MOST_ROWS = 2**28
_KEPT_SETUPS = 8
_LONGEST_QUOTE = 200  # of an argument in a message


def load(
    path: str | os.PathLike[str],
    *,
    device: torch.device | str | int | None = None,
    capacities: Mapping[str, int] | None = None,
) -> "Network":
    """Opens a network file on `device`, or on the current GPU. `capacities` replace the file's, by name."""
    return Network(path, device, capacities)


class _Setup:
    """The instances for one batch size and grid. Each thread that is running a frame has taken one."""

    def __init__(self, parameters: dict[str, int], capacities: dict[str, int]) -> None:
        self.parameters, self.capacities = parameters, capacities
        self.idle: list[native.Instance] = []
        self.size: Callable[[str], int] = functools.cache(functools.partial(evaluate, parameters=parameters))


class Network:
    """Takes and gives what the exported model did. A call runs on torch's current stream, and waits for it."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        device: torch.device | str | int | None = None,
        capacities: Mapping[str, int] | None = None,
    ) -> None:
        self.device = _device(device)
        os.stat(path)  # for Python's usual exceptions
        self._net = native.Net(os.fsencode(path), -1 if self.device.type == "cpu" else self.device.index)
        description = json.loads(self._net.description())
        self._counts = {name: size for name, size in description["sizes"].items() if "value" not in size}
        self._parameters = {name: size["value"] for name, size in description["sizes"].items() if "value" in size}
        self._capacities = {name: size["capacity"] for name, size in self._counts.items()}
        for name, capacity in (capacities or {}).items():
            if name not in self._counts:
                raise ValueError(f"`capacities` names {name}, but the row counts are {', '.join(self._counts)}")
            self._capacities[name] = integer(name, capacity, 1, _MOST_ROWS)
        self._setups: dict[tuple[Any, ...], _Setup] = {}
        self._changing = threading.Lock()
        try:
            self._read_signature(_signature_of(description))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise native.Error(f"{os.fspath(path)} is damaged: its Python signature cannot be read") from error

    def _read_signature(self, signature: Json) -> None:
        self._arguments, self._defaults = int(signature["arguments"]), tuple(signature.get("defaults", ()))
        self._inputs = list(map(parse, signature["inputs"]))
        self._sources = [
            (name, Source(parse(path), *how))
            for name, sources in signature.get("parameters", {}).items()
            for path, *how in sources
        ]
        self._fixed = [(parse(path), text) for path, text in signature.get("fixed", ())]
        self._lengths = [(parse(path), int(length)) for path, length in signature.get("lengths", ())]
        self._absent = list(map(parse, signature.get("absent", ())))
        self._build = _builder(signature["results"])

    @property
    def capacities(self) -> dict[str, int]:
        """Of each row count, at the batch size and grid that were last new, or last grew."""
        return dict(next(reversed(self._setups.values())).capacities if self._setups else self._capacities)

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) != self._arguments:
            arguments = self._with_defaults(arguments)
        if is_traced() or (self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()):
            raise RuntimeError(
                "a network cannot be traced or captured: it waits for its frame, to check the capacities"
            )
        if self._fixed or self._lengths or self._absent:
            self._check_fixed(arguments)
        tensors = [fetch(arguments, path) for path in self._inputs]
        key = tuple([source.read(arguments) for _, source in self._sources])
        setup = self._setups.get(key) or self._add_setup(key)
        while True:
            try:
                instance = setup.idle.pop()
            except IndexError:
                instance = self._instance(setup)
            outputs = instance.run(*tensors)
            if outputs is not None:
                setup.idle.append(instance)
                return self._build(arguments, outputs, setup)
            setup = self._keep(key, _Setup(setup.parameters, self._grown(setup.capacities, instance.needed())))
            del instance  # before its successor takes memory

    def _with_defaults(self, arguments: Arguments) -> Arguments:
        missing = self._arguments - len(arguments)
        if not 0 < missing <= len(self._defaults):
            raise TypeError(f"the network takes {self._arguments} arguments, but was given {len(arguments)}")
        return arguments + self._defaults[-missing:]

    def _check_fixed(self, arguments: Arguments) -> None:
        for path, length in self._lengths:
            if (entries := len(fetch(arguments, path))) != length:
                raise ValueError(
                    f"{spell(path)} has {entries} entries, but the network was exported for {length} alone"
                )
        for path, text in self._fixed:
            leaf = fetch(arguments, path)
            if repr(leaf) != text and (given := repr(np.asarray(leaf, dtype=object).tolist())) != text:
                given = textwrap.shorten(given, _LONGEST_QUOTE)
                raise ValueError(f"{spell(path)} is {given}, but the network was exported for {text} alone")
        for path in self._absent:
            if path[-1] in fetch(arguments, path[:-1]):
                raise ValueError(f"the model looks for {spell(path)}, but was exported without it")

    def _add_setup(self, key: tuple[Any, ...]) -> _Setup:
        given: dict[str, int] = {}
        for (name, source), value in zip(self._sources, key, strict=True):
            if given.setdefault(name, integer(spell(source.path), value, least=1)) != value:
                raise ValueError(f"{spell(source.path)} has {value}, where an earlier argument has {given[name]}")
        parameters = self._parameters | given
        return self._keep(key, _Setup(parameters, self._capacities))

    def _keep(self, key: tuple[Any, ...], setup: _Setup) -> _Setup:
        with self._changing:
            others = [item for item in self._setups.items() if item[0] != key]
            self._setups = dict([*others, (key, setup)][-_KEPT_SETUPS:])
        return setup

    def _grown(self, capacities: dict[str, int], needed: dict[str, int]) -> dict[str, int]:
        """Counts after one that overflowed were cut short, so they grow as much as it did."""
        grown, factor = {}, 1.0
        for name, capacity in capacities.items():
            most = self._counts[name].get("limit") or _MOST_ROWS
            if min(needed[name], most) > capacity:
                factor = max(factor, _GROWTH * min(needed[name], most) / capacity)
            grown[name] = min(math.ceil(capacity * factor), most)
        if factor == 1:
            raise ValueError(f"a frame needs {needed} rows, but a tensor may have at most {_MOST_ROWS}")
        return grown

    def _instance(self, setup: _Setup) -> native.Instance:
        """Kernels are chosen for as many more rows as the capacity has grown by."""
        settings = [(name, value, 0) for name, value in setup.parameters.items()]
        for name, capacity in setup.capacities.items():
            size = self._counts[name]
            expected = size["expected"] * max(capacity, self._capacities[name]) // self._capacities[name]
            settings.append((name, capacity, min(expected, capacity)))
        if self.device.type == "cuda":  # torch may hand out memory that queued work still uses
            torch.cuda.current_stream(self.device).synchronize()
        return native.Instance(self._net, settings)


def _device(device: torch.device | str | int | None) -> torch.device:
    if device is None:
        device = "cuda" if torch.cuda.is_available() and os.environ.get("JIT3D_BACKEND") != "host" else "cpu"
    device = torch.device(device)
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"`device` is {device}, but must be a GPU")
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return device


def _signature_of(description: Json) -> Json:
    """A file that Python did not write takes its inputs in order, and gives its output or a tuple of them."""
    extra = description.get("extra")
    if isinstance(extra, dict) and "python" in extra:
        return extra["python"]
    inputs, outputs = len(description["inputs"]), [{"tensor": index} for index in range(len(description["outputs"]))]
    results = outputs[0] if len(outputs) == 1 else {"tuple": outputs}
    return {"arguments": inputs, "inputs": [[index] for index in range(inputs)], "results": results}


def _builder(part: Json) -> Builder:
    """Makes the results of a frame from its arguments, outputs and sizes. `_signature` wrote their description."""
    ((kind, content),) = part.items()
    match kind:
        case "tensor":
            return lambda _, outputs, __: outputs[content]
        case "argument":
            path = parse(content)
            return lambda arguments, *_: fetch(arguments, path)
        case "size" if isinstance(content, str):
            return lambda _, __, setup: setup.size(content)
        case "size" | "constant":
            return lambda *_: content
        case "float":
            return lambda *_: float(content)
        case "sparse" | "tuple" | "list":
            items = list(map(_builder, content))
            make: Any = {"sparse": lambda parts: SparseConvTensor(*parts), "tuple": tuple, "list": list}[kind]
            return lambda *frame: make([item(*frame) for item in items])
        case "dict":
            entries = [(key, _builder(value)) for key, value in content]
            return lambda *frame: {key: entry(*frame) for key, entry in entries}
        case "named":
            fields = _builder({"list": [value for _, value in content[1]]})
            named: Any = collections.namedtuple(content[0], [key for key, _ in content[1]], rename=True)  # type: ignore[misc]
            return lambda *frame: named(*fields(*frame))
        case "updated":
            return functools.partial(_update, parse(content[0]), _builder({"dict": content[1]}), content[2])
    raise ValueError(f"there is no result of the kind {kind!r}")


def _update(path: Any, changes: Builder, removed: list[Any], arguments: Arguments, *frame: Any) -> Any:
    """The model changed a dictionary that it was given, and returned it."""
    mapping = fetch(arguments, path)
    mapping.update(changes(arguments, *frame))
    for key in removed:
        mapping.pop(key, None)
    return mapping
