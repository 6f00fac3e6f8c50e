"""A model's arguments as leaves, each at a path of indices, keys and attributes."""

import copy
import dataclasses
from collections.abc import Callable, Container, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

from ..spconv.pytorch import SparseConvTensor
from ._graph import Json


class Attribute(NamedTuple):
    """In a file, it is a list of one name."""

    name: str


Step = int | str | Attribute
Path = tuple[Step, ...]

FEATURES, INDICES, GRID, BATCH = map(Attribute, ("features", "indices", "spatial_shape", "batch_size"))
SCALARS = (bool, int, float, str, type(None))


def parse(path: Json) -> Path:
    return tuple(Attribute(*step) if isinstance(step, list) else step for step in path)


def fetch(tree: Any, path: Path) -> Any:
    for step in path:
        tree = getattr(tree, step.name) if isinstance(step, Attribute) else tree[step]
    return tree


def spell(path: Path, root: str = "arguments") -> str:
    return root + "".join(f".{step.name}" if isinstance(step, Attribute) else f"[{step!r}]" for step in path)


def dotted(steps: Sequence[Step]) -> str:
    return ".".join(step.name if isinstance(step, Attribute) else str(step) for step in steps)


def named_fields(value: Any) -> dict[Step, Any] | None:
    """Of a named tuple, or of one of torch's, such as `max` gives."""
    if not (isinstance(value, tuple) and hasattr(value, "__match_args__")):
        return None
    return dict(zip(value.__match_args__, value, strict=True))


def _steps_into(tree: Any) -> Sequence[Step] | None:
    """A list of scalars, such as a grid, is one leaf."""
    if isinstance(tree, SparseConvTensor):
        return FEATURES, INDICES, GRID, BATCH
    if isinstance(tree, MutableMapping) and all(isinstance(key, int | str) for key in tree):
        return list(tree)
    if isinstance(tree, tuple | list) and not all(isinstance(item, SCALARS) for item in tree):
        return range(len(tree))
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return [Attribute(field.name) for field in dataclasses.fields(tree)]
    return None


def leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    steps = _steps_into(tree)
    if steps is None:
        yield path, tree
    for step in steps or ():
        yield from leaves(fetch(tree, (step,)), (*path, step))


def containers(tree: Any) -> dict[Path, Any]:
    """The lists, tuples and dictionaries between the arguments and their leaves."""
    found = {path[:end]: fetch(tree, path[:end]) for path, _ in leaves(tree) for end in range(1, len(path))}
    return {path: each for path, each in found.items() if isinstance(each, list | tuple | MutableMapping)}


def edited(tree: Any, edits: Mapping[Path, Any]) -> Any:
    """A copy with other leaves or containers at these paths."""
    return rebuild(tree, edits.get, whole=edits)


def rebuild(
    tree: Any,
    leaf: Callable[[Path, Any], Any],
    mapping: Callable[[Path, Any], Any] = lambda _, built: built,
    path: Path = (),
    whole: Container[Path] = (),
) -> Any:
    """A copy in which `leaf` has replaced each leaf, and `mapping` each dictionary. Sparse tensors lose their maps.

    What is at a path in `whole` counts as a leaf.
    """
    steps = _steps_into(tree)
    if steps is None or path in whole:
        return leaf(path, tree)
    parts = [rebuild(fetch(tree, (step,)), leaf, mapping, (*path, step), whole) for step in steps]
    if isinstance(tree, SparseConvTensor):
        return SparseConvTensor(*parts)
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))(parts)
    built = copy.copy(tree)
    for step, part in zip(steps, parts, strict=True):
        if isinstance(step, Attribute):
            object.__setattr__(built, step.name, part)
        else:
            built[step] = part
    return mapping(path, built) if isinstance(built, MutableMapping) else built
