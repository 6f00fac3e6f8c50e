"""From a survey of a model to its graph, and to the signature by which Python calls that."""

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from . import ExportError, _aten_arithmetic, _aten_layout, _declared  # noqa: F401, since they fill RULES
from ._graph import Json
from ._idioms import RESHAPES
from ._lowering import RULES, Grid, Lowering, Unsupported, Value, dtype_name
from ._merging import RETURN, Merged
from ._paths import SCALARS, Attribute, Path, Step, dotted, leaves, spell
from ._record import Call, Constant, Result, results_in
from ._sizes import Extent, Formula, as_observed, has_own_order
from ._survey import Survey

_OPEN_GRID_BITS = 48  # which leaves 15 for the batch
_MOST_FIXED_NUMBERS = 64


class Translation:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        merged = Merged(survey.records)
        parameters = {name: Formula(name, survey.values_of(name)) for name in survey.sources}
        batch = parameters.pop("batch", None)
        margins = [survey.sources[name][0] for name in parameters]
        is_fitted = bool(margins) and all(source.reads == "largest" for source in margins)
        slack = tuple(source.offset - 1 for source in margins) if is_fitted else None
        self._net = net = Lowering(merged.runs, batch, Grid(tuple(parameters.values()), slack) if parameters else None)
        self.graph = net.graph
        for name in survey.sources:
            self.graph.parameters[name] = max(survey.values_of(name)[: len(survey.examples)])

        self._input_paths: list[Path] = []
        self.labels: set[Path] = set()
        """The results that hold the places of maxima or minima, which a rounding can move."""
        read = set(results_in([merged.results, *(call.arguments for call in merged.calls)]))
        for call in merged.calls:
            self._lower(call, read)
        net.call = Call("return", {}, RETURN)
        try:
            results = self._result(merged.results, ())
            self._check_row_order(merged.results)
        except Unsupported as reason:
            raise RETURN.error(f"they cannot be exported: {reason}") from None

        sources = dict(survey.sources)
        if is_fitted and not net.grid_matters:  # then one large grid spares each frame a wait, and an instance
            for name in parameters:
                del sources[name]
                self.graph.parameters[name] = 2 ** min(_OPEN_GRID_BITS // len(parameters), 24)
        self.signature = {
            "arguments": len(survey.examples[0].arguments),
            "inputs": self._input_paths,
            "parameters": sources,
            "fixed": list(self._fixed_leaves()),
            "lengths": list(survey.walked_lengths()),
            "absent": sorted(set.intersection(*(each.missed for each in survey.examples)), key=str),
            "results": results,
        }

    # ---- Calls ----

    def _lower(self, call: Call, read: set[Result]) -> None:
        net = self._net
        net.call = call
        rule = _declared.lower if call.op.startswith("jit3d.") else RULES.get(call.op)
        try:
            if call.op == "input":
                made: Any = self._input(call)
            elif rule:
                made = rule(net, call)
            else:
                raise Unsupported("a network has no such node")
            made = made if isinstance(made, dict) else {0: made}
            for name, result in call.results.items():
                if result in read and name not in made:
                    raise Unsupported(f"its result `{name}` has no node")
                if result in read and 0 in result.shape[1:]:
                    raise Unsupported("its result has no columns")
                net.values[result] = made.get(name)
        except Unsupported as reason:
            if call.op == "input":
                raise ExportError(f"{spell(call.arguments['path'])} cannot be an input: {reason}") from None
            raise call.place.error(f"{call.name} cannot be exported: {reason}") from None

    def _input(self, call: Call) -> Value:
        net, path, result = self._net, call.arguments["path"], call.results[0]
        name = self._input_name(path)
        if not result.shape:
            raise Unsupported("it has no axes")
        first, *rest = result.shape
        if path in self._survey.per_sample | self._survey.single_rows:
            rows: Extent = net.explain(first)
        else:
            rows = self.graph.count("rows", net.spread(first), is_given=True)
        shape = (rows, *(net.explain(extent, net.grid.extents if net.grid else ()) for extent in rest))
        self._input_paths.append(path)
        return Value(self.graph.input(name, dtype_name(result.dtype), shape), result.dtype, shape)

    def _input_name(self, path: Path) -> str:
        """A dictionary's key, or else the name of the model's parameter."""
        position, *steps = path
        if steps and isinstance(steps[0], str):
            return dotted(steps)
        names: dict[Step, str] = {}
        with contextlib.suppress(TypeError, ValueError):  # a built-in function has no signature
            parameters = inspect.signature(getattr(self._survey.model, "forward", self._survey.model)).parameters
            names = {at: each.name for at, each in enumerate(parameters.values()) if each.kind < each.VAR_POSITIONAL}
        return dotted([names.get(position, f"input{position}"), *steps])

    # ---- The signature ----

    def _result(self, part: Json, steps: tuple[Step, ...], hints: Sequence[Extent] = ()) -> Json:
        ((kind, content),) = part.items()

        def entries(pairs: Json) -> Json:
            return [[key, self._result(value, (*steps, key))] for key, value in pairs]

        match kind:
            case "tensor":
                self.labels |= {steps} if _holds_labels(content) else set()
                value = self._net.value(content, dotted(steps) or "output")
                content = self.graph.output(dotted(steps) or "output", value.name)
            case "size":
                content = self._net.explain(content, hints)
                self._net.grid_matters |= isinstance(content, Formula) and content.text != "batch"
            case "sparse":
                content = self._sparse(steps, *content)
            case "tuple" | "list":
                content = [self._result(each, (*steps, index)) for index, each in enumerate(content)]
            case "dict":
                content = entries(content)
            case "named" | "updated":
                content = [content[0], entries(content[1]), *content[2:]]
            case "constant" if isinstance(content, float) and not np.isfinite(content):
                kind, content = "float", repr(content)  # which JSON has no number for
        return {kind: content}

    def _sparse(self, steps: tuple[Step, ...], features: Json, indices: Json, shape: Json, batch: Json) -> Json:
        coords, sizes = indices.get("tensor"), [each["size"] for each in shape["list"]]
        grids = [None if isinstance(coords, Constant | None) else self._net.values[coords].grid, self._net.grid]
        grid = next((each for each in grids if each and list(map(as_observed, each.extents)) == sizes), None)
        hints = [[each] for each in grid.extents] if grid else [[] for _ in sizes]
        return [
            self._result(features, (*steps, Attribute("features"))),
            self._result(indices, (*steps, Attribute("indices"))),
            {"list": [self._result(each, steps, hint) for each, hint in zip(shape["list"], hints, strict=True)]},
            self._result(batch, steps),
        ]

    def _check_row_order(self, results: Json) -> None:
        """The model's sparse_add starts with its largest operand's rows, and a network's with its first's."""
        rows = {each: self._net.values[each].shape[0] for each in results_in(results) if each.shape}
        with_indices = [count for each, count in rows.items() if _is_of_indices(each)]
        if any(has_own_order(count) and count not in with_indices for count in rows.values()):
            raise Unsupported(
                "rows after a sparse_add come in another order than the model's: return their indices too"
            )

    def _fixed_leaves(self) -> Iterator[tuple[Path, Any]]:
        """Arguments other than tensors that the model may have read. The file only knows what it does with these."""
        survey = self._survey
        followed = {source.path for sources in survey.sources.values() for source in sources}
        unread = set.intersection(*(each.unread for each in survey.examples))
        examples = [dict(leaves(each.arguments)) for each in survey.examples]
        for path, leaf in examples[0].items():
            if isinstance(leaf, torch.Tensor) or path in followed or any(path[: len(each)] == each for each in unread):
                continue
            if not all(path in each and _is_equal(each[path], leaf) for each in examples):
                continue  # the examples show that it plays no part
            numbers = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biufU"
            if not (isinstance(leaf, (*SCALARS, list, tuple)) or (numbers and leaf.size <= _MOST_FIXED_NUMBERS)):
                raise ExportError(
                    f"{spell(path)} is a {type(leaf).__name__}, which a network cannot take: "
                    "pass tensors, or let a function that calls the model supply it"
                )
            yield path, repr(np.asarray(leaf, dtype=object).tolist())


def _is_of_indices(result: Result) -> bool:
    """Features that were cast to integers are not."""
    if result.dtype.is_floating_point:
        return False
    return result.call.op.startswith("jit3d.") or any(map(_is_of_indices, results_in(result.call.arguments)))


def _holds_labels(result: Result | Constant) -> bool:
    """They may have been converted, reshaped, gathered or looked up in a table."""
    if isinstance(result, Constant) or result.dtype.is_floating_point:
        return False
    if result.call.op in ("_to_copy", "index", "index_select", *RESHAPES):
        return any(map(_holds_labels, results_in(result.call.arguments)))
    return result.call.op in ("argmax", "argmin", "max", "min")


def _is_equal(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and np.array_equal(one, other))
