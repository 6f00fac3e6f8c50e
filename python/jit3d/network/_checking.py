"""Holds a network file against its model."""

from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ..spconv import constants
from ..spconv.pytorch import SparseConvTensor
from . import ExportError
from ._loading import Network
from ._paths import BATCH, FEATURES, GRID, INDICES, Step, named_fields, rebuild, spell
from ._paths import Path as Steps
from ._recording import record
from ._signature import copy_of
from ._survey import Survey

# Relative L2 errors. Both sides round at each layer, and differently, since the network folds layers.
_TOLERANCES = {torch.float32: 1e-4, torch.float16: 1.5e-2, torch.bfloat16: 1e-1}
_WORST_ELEMENT = 3  # may be off by so many tolerances of the largest magnitude
_NEAR_TIES = 3  # the share of labels that may differ, in tolerances


def check(
    file: Path, model: Callable[..., Any], examples: Sequence[tuple[Any, ...]], survey: Survey, labels: Container[Steps]
) -> None:
    """The model runs on the examples as it does for its users, with nothing recording it."""
    network = Network(file, survey.examples[0].device)
    dtypes = {result.dtype for call in survey.examples[0].live_calls() for result in call.results.values()}
    if network.device.type == "cuda" and (constants.SPCONV_ALLOW_TF32 or _allows_tf32()):
        dtypes.add(torch.float16)
    tolerance = max(_TOLERANCES.get(dtype, 0) for dtype in dtypes)

    def compare(what: str, arguments: tuple[Any, ...], expected: Any, in_any_order: bool = False) -> None:
        def move(_: object, leaf: Any) -> Any:
            return leaf.to(network.device) if isinstance(leaf, torch.Tensor) else leaf

        actual = network(*rebuild(arguments, move))
        if in_any_order:
            actual, expected = rebuild((actual, expected), _with_columns_sorted)
        if difference := _difference(actual, expected, tolerance, labels):
            raise ExportError(f"on {what}, the exported network differs from the model: {difference}")

    # Unrecorded, sparse_add starts with its largest operand's rows, and not the first's.
    may_reorder = any(call.op == "jit3d.sparse_add" for call in survey.examples[0].live_calls())
    for number, example in enumerate(examples):
        with torch.no_grad():
            compare(f"examples[{number}]", example, model(*copy_of(example)), in_any_order=may_reorder)
        if may_reorder:
            compare(f"examples[{number}]", example, record(model, example).returned)
    for variation in survey.variations:
        compare("an example with other rows, batch size or grid", variation.arguments, variation.returned)


def _with_columns_sorted(_: object, leaf: Any) -> Any:
    return leaf.sort(0).values if isinstance(leaf, torch.Tensor) else leaf


def _allows_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    return bool(getattr(matmul, "fp32_precision", None) == "tf32" or matmul.allow_tf32)


def _difference(actual: Any, expected: Any, tolerance: float, labels: Container[Steps], steps: Steps = ()) -> str:
    name = spell(steps, "the result")
    if isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor):
        return _tensor_difference(actual, expected.to(actual.device), tolerance, name, steps in labels)
    if (ours := _parts(actual)) is not None and (theirs := _parts(expected)) is not None:
        if ours.keys() != theirs.keys():
            return f"{name} has the entries {list(ours)}, and not {list(theirs)}"
        differences = (_difference(ours[key], theirs[key], tolerance, labels, (*steps, key)) for key in theirs)
        return next(filter(None, differences), "")
    is_plain = isinstance(expected, int | float | str | torch.Tensor | None)
    return f"{name} is {actual!r}, and not {expected!r}" if is_plain and str(actual) != str(expected) else ""


def _parts(whole: Any) -> Mapping[Step, Any] | None:
    if isinstance(whole, SparseConvTensor):
        return {step: getattr(whole, step.name) for step in (INDICES, FEATURES, GRID, BATCH)}
    if isinstance(whole, tuple | list):
        return named_fields(whole) or dict(enumerate(whole))
    return whole if isinstance(whole, Mapping) else None


def _tensor_difference(
    actual: torch.Tensor, expected: torch.Tensor, tolerance: float, name: str, are_labels: bool
) -> str:
    # Without rows, a model may have skipped the layers that change the width.
    if len(expected.shape) and not len(expected) and actual.shape[:1] == (0,):
        return ""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{name} is {actual.dtype} {list(actual.shape)}, and not {expected.dtype} {list(expected.shape)}"
    if not expected.is_floating_point() or not expected.numel():
        unequal, near_ties = int((actual != expected).sum()), _NEAR_TIES * tolerance * expected.numel()
        return "" if unequal <= near_ties * are_labels else f"{name} has {unequal} other values of {expected.numel()}"
    is_finite = expected.isfinite()
    if not torch.allclose(actual[~is_finite], expected[~is_finite], equal_nan=True):
        return f"{name} has other infinities or NaNs"
    finite = expected.float().where(is_finite, 0)
    errors = actual.float().where(is_finite, 0) - finite
    error, largest = float(errors.abs().max()), float(finite.abs().max())
    if error <= _WORST_ELEMENT * tolerance * largest and errors.norm() <= tolerance * finite.norm():
        return ""
    difference = f"{name} is off by up to {error:.3g}, where its largest magnitude is {largest:.3g}"
    if 0 < largest < torch.finfo(expected.dtype).tiny:
        return f"{difference}: that underflows {expected.dtype}, so check that the model has its trained weights"
    return difference
