"""jit3d.export"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._integers import integer
from .._library import native
from . import ExportError
from ._checking import check
from ._graph import Json, draft_of
from ._paths import leaves
from ._sizes import Count
from ._survey import Survey
from ._translation import Translation

_ROWS_STEP = 128  # of a capacity


def export(
    model: Callable[..., Any],
    examples: Sequence[tuple[Any, ...]],
    path: str | os.PathLike[str],
    *,
    margin: float = 1.5,
    capacities: Mapping[str, int] | None = None,
) -> None:
    """Writes what `model` computes as a network file, for `jit3d.load`, the command or C.

    Each example is a tuple of arguments, which are not changed. A row count's capacity is `margin` times the most that
    an example has, unless `capacities` names it. The file appears only once it has given the model's results, on the
    examples and on variations of them. Otherwise this raises ExportError.
    """
    if not (isinstance(examples, Sequence) and examples and all(isinstance(each, tuple) for each in examples)):
        raise TypeError("`examples` must be a list of tuples of arguments, such as [(x,)]")
    if not 1 <= margin < math.inf:
        raise ValueError(f"`margin` is {margin}, but must be at least 1")
    unused = {name: integer(name, capacity, least=1) for name, capacity in (capacities or {}).items()}
    # A model may skip layers that have no rows, so such an example is only checked.
    recorded = [example for example in examples if _has_rows(example)]
    if not recorded:
        raise ExportError("at least one example must have rows")

    with draft_of(path) as draft:
        survey = Survey(model, recorded)
        translation = _translate(survey)
        survey.check_one_sample()
        survey.check_readings()
        names = []

        def size_of(count: Count) -> Json:
            rows = count.values[: len(recorded)]
            usual = _ROWS_STEP * math.ceil(max(*rows, 1) * margin / _ROWS_STEP)
            capacity = unused.pop(count.name, min(usual, count.limit or usual))
            names.append(count.name)
            size = {"expected": max(1, min(sum(rows) // len(rows), capacity)), "capacity": capacity}
            return size | {"limit": count.limit} if count.limit else size

        translation.graph.save(draft, size_of, translation.signature)
        if unused:
            raise ValueError(f"`capacities` names {', '.join(unused)}, but the row counts are {', '.join(names)}")
        try:
            check(draft, model, examples, survey, translation.labels)
        except native.Error as error:
            raise ExportError(f"the exported network does not run: {str(error).removeprefix(f'{draft}: ')}") from error


def _translate(survey: Survey) -> Translation:
    """Some nodes, such as a sum over a dense tensor's depth, need the grid to be fixed."""
    try:
        return Translation(survey)
    except ExportError:
        if not survey.fix_grid():
            raise
    return Translation(survey)


def _has_rows(example: tuple[Any, ...]) -> bool:
    matrices = [leaf for _, leaf in leaves(example) if isinstance(leaf, torch.Tensor) and leaf.dim() > 1]
    return not matrices or any(map(len, matrices))
