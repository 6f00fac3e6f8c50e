"""Lends a model copies of its arguments, and describes what it gives back. `_loading` reads the description."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from ..spconv.pytorch import SparseConvTensor
from . import ExportError
from ._graph import Json
from ._paths import SCALARS, Path, leaves, named_fields, rebuild
from ._record import Constant, Result


class _WatchedDict(dict[Any, Any]):
    """Notes the keys that are looked up or written. Whatever walks over it has looked up them all."""

    def __init__(self, entries: Mapping[Any, Any]) -> None:
        super().__init__(entries)
        self.asked: set[Any] = set()
        self.written: set[Any] = set()

    def _ask(self, key: Any) -> None:
        if key not in self.written:
            self.asked.add(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.written.add(key)
        super().__setitem__(key, value)

    def update(self, *entries: Any, **named: Any) -> None:
        for key, value in dict(*entries, **named).items():
            self[key] = value

    def __getitem__(self, key: Any) -> Any:
        self._ask(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self._ask(key)
        return super().__contains__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        self._ask(key)
        return super().get(key, default)

    def pop(self, key: Any, *default: Any) -> Any:
        self._ask(key)
        return super().pop(key, *default)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        self._ask(key)
        return super().setdefault(key, default)

    def __iter__(self) -> Iterator[Any]:
        self.asked.update(super().keys())
        return super().__iter__()

    def items(self) -> Any:
        return {key: self[key] for key in self}.items()

    def values(self) -> Any:
        return {key: self[key] for key in self}.values()


def copy_of(arguments: tuple[Any, ...], mapping: Callable[[Path, Any], Any] = lambda _, built: built) -> Any:
    def copy_leaf(_: Path, leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return leaf.detach().clone()
        return copy.copy(leaf) if isinstance(leaf, list | np.ndarray) else leaf

    return rebuild(arguments, copy_leaf, mapping)


class Lent:
    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self._mappings: dict[Path, tuple[Any, dict[Any, Any]]] = {}  # each with the entries that it began with
        self.arguments = copy_of(arguments, self._watch)
        self._leaves = dict(leaves(self.arguments))
        self.tensors = {path: leaf for path, leaf in self._leaves.items() if isinstance(leaf, torch.Tensor)}
        for mapping, _ in self._mappings.values():
            if isinstance(mapping, _WatchedDict):
                mapping.asked.clear()

    def _watch(self, path: Path, mapping: Any) -> Any:
        self._mappings[path] = _WatchedDict(mapping) if type(mapping) is dict else mapping, dict(mapping)
        return self._mappings[path][0]

    def _watched(self) -> Iterator[tuple[Path, set[Any], set[Any]]]:
        for path, (mapping, entries) in self._mappings.items():
            if isinstance(mapping, _WatchedDict):
                yield path, set(entries), mapping.asked

    def unread(self) -> set[Path]:
        return {(*path, key) for path, keys, asked in self._watched() for key in keys - asked}

    def missed(self) -> set[Path]:
        missed = ((*path, key) for path, keys, asked in self._watched() for key in asked - keys)
        return {path for path in missed if isinstance(path[-1], int | str)}

    def describe(self, returned: Any, operand: Callable[[torch.Tensor], Result | Constant]) -> Json:
        """A tree in which each node is a dictionary with one key, which says what it is."""
        leaf_paths = {id(leaf): path for path, leaf in self._leaves.items()}
        mapping_paths = {id(mapping): path for path, (mapping, _) in self._mappings.items()}

        def is_unchanged(value: Any) -> bool:
            if id(value) not in leaf_paths:
                return False
            held = operand(value) if isinstance(value, torch.Tensor) else None
            return not isinstance(held, Result) or held.call.arguments.get("path") == leaf_paths[id(value)]

        def entries(mapping: Mapping[Any, Any], before: Mapping[Any, Any]) -> Json:
            if not all(isinstance(key, int | str) for key in mapping):
                raise ExportError("the keys of a dictionary that the model returns must be strings or integers")
            kept = (key for key in mapping if key in before and mapping[key] is before[key])
            same = {key for key in kept if not holds_changes(mapping[key])} - getattr(mapping, "written", set())
            return [[key, part(value)] for key, value in mapping.items() if key not in same]

        def holds_changes(value: Any) -> bool:
            if id(value) in mapping_paths:
                return any(part(value)["updated"][1:])
            return any(isinstance(leaf, torch.Tensor) and not is_unchanged(leaf) for _, leaf in leaves(value))

        def part(value: Any) -> Json:
            if isinstance(value, np.generic):
                value = value.item()
            if isinstance(value, int) and not isinstance(value, bool):
                return {"size": value}
            if not isinstance(value, bool | None) and is_unchanged(value):
                return {"argument": leaf_paths[id(value)]}
            if isinstance(value, SCALARS):
                return {"constant": value}
            if isinstance(value, torch.Tensor):
                return {"tensor": operand(value)}
            if isinstance(value, SparseConvTensor):
                parts = value.features, value.indices, value.spatial_shape.copy(), value.batch_size
                return {"sparse": [part(each) for each in parts]}
            if id(value) in mapping_paths:
                path = mapping_paths[id(value)]
                before = self._mappings[path][1]
                return {"updated": [path, entries(value, before), [key for key in before if key not in value]]}
            if isinstance(value, Mapping):
                return {"dict": entries(value, {})}
            if (fields := named_fields(value)) is not None:
                return {"named": [type(value).__name__, entries(fields, {})]}
            if isinstance(value, tuple | list):
                return {"tuple" if isinstance(value, tuple) else "list": [part(each) for each in value]}
            raise ExportError(
                f"the model returns a {type(value).__name__}, but a network gives tensors, sparse tensors, "
                "numbers and strings, in tuples, lists and dictionaries"
            )

        return part(returned)
