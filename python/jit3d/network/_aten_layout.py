"""The nodes for torch's operations that convert, reshape, pick and join elements."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._idioms import RESHAPES
from ._lowering import Lowering, Unsupported, Value, rule
from ._record import Call, Constant, Result
from ._sizes import Count, Varying, as_observed, has_own_order

LAST_AXIS = "it is only supported along the last axis"


def is_last(axis: int, value: Value) -> bool:
    return len(value.shape) > 1 and axis % len(value.shape) == len(value.shape) - 1


def shaped(net: Lowering, value: Value, result: Result) -> Value:
    return net.reshape(value, net.explain_shape(result.shape, value.shape))


# ---- Dtypes and shapes ----


@rule("_to_copy", "copy")
def _cast(net: Lowering, call: Call) -> Value:
    name = "src" if call.op == "copy" else "self"
    if call.arguments[name].shape != call.results[0].shape:
        raise Unsupported("it broadcasts")
    return net.cast(net.operand(name), call.results[0].dtype)


@rule(*RESHAPES)
def _reshape(net: Lowering, call: Call) -> Value:
    if "dtype" in call.arguments:
        raise Unsupported("it reads the bits as another dtype")
    return shaped(net, net.operand("self"), call.results[0])


@rule("expand", "repeat")
def _expand(net: Lowering, call: Call) -> Value:
    value, shape = net.operand("self"), call.results[0].shape
    if len(shape) == len(value.shape) == 2 and value.shape[0] == 1 and len(likes := net.with_rows(shape[0])) == 1:
        value = net.repeat_row(value, likes[0])
    if len(shape) < 2 or shape[:-1] != tuple(map(as_observed, value.shape[:-1])) or not isinstance(shape[-1], int):
        raise Unsupported(LAST_AXIS)
    return net.columns(value, [index % value.width for index in range(shape[-1])])


@rule("permute", "transpose", "t")
def _permute(net: Lowering, call: Call) -> Value:
    value = net.operand("self")
    axes = [axis % len(value.shape) for axis in call.arguments.get("dims", range(len(value.shape)))]
    if call.op != "permute":
        one, other = call.arguments.get("dim0", 0), call.arguments.get("dim1", -1)
        axes[one], axes[other] = axes[other], axes[one]
    return permuted(net, value, axes)


def permuted(net: Lowering, value: Value, axes: list[int]) -> Value:
    if axes == sorted(axes):
        return value
    shape = [value.shape[axis] for axis in axes]
    if not isinstance(value.shape[0], Count):
        return net.emit("permute", {"input": value}, {"axes": axes}, shape)
    if axes[0] != 0:
        raise Unsupported("it moves the rows, which must stay the first axis")
    cells = cells_of_row(value).permute([axis - 1 for axis in axes[1:]])
    return net.reshape(take(net, value, cells), shape)


def cells_of_row(value: Value) -> torch.Tensor:
    """The numbers of the elements under one index of the first axis, in their shape."""
    shape = [extent for extent in value.shape[1:] if isinstance(extent, int)]
    if len(shape) != len(value.shape) - 1:
        raise Unsupported("an axis other than the first varies")
    return torch.arange(math.prod(shape), device="cpu").view(shape)


def take(net: Lowering, value: Value, cells: torch.Tensor) -> Value:
    flat = net.reshape(value, (value.shape[0], cells_of_row(value).numel()))
    return net.columns(flat, cells.flatten().tolist())


# ---- Selecting and joining ----


def _select(net: Lowering, axis: int, pick: Callable[[torch.Tensor], Sequence[torch.Tensor]]) -> dict[Any, Value]:
    """`pick` takes the indices of the axis, and gives those of each result."""
    value = net.operand("self")
    axis %= len(value.shape)
    extent = value.shape[axis]
    if not isinstance(extent, int) or axis == 0:
        raise Unsupported("it picks among the rows or the samples")
    if not is_last(axis, value) and not isinstance(value.shape[0], Count):
        raise Unsupported(LAST_AXIS)
    selected = {}
    for result, indices in zip(net.call.results.values(), pick(torch.arange(extent, device="cpu")), strict=True):
        if is_last(axis, value):
            taken = net.columns(value, indices.flatten().tolist())
        else:
            taken = take(net, value, cells_of_row(value).index_select(axis - 1, indices.flatten()))
        selected[result.name] = shaped(net, taken, result)
    return selected


def _fixed(call: Call, name: str) -> Any:
    value = call.arguments[name]
    if any(isinstance(each, Varying) for each in (value if isinstance(value, list) else [value])):
        raise Unsupported("its bounds change from frame to frame")
    return value


@rule("slice", "select", "split", "split_with_sizes", "unbind")
def _slice(net: Lowering, call: Call) -> dict[Any, Value]:
    def pick(indices: torch.Tensor) -> Sequence[torch.Tensor]:
        given = {name: _fixed(call, name) for name in call.arguments if name not in ("self", "dim")}
        picked = getattr(torch.ops.aten, call.op)(indices, dim=0, **given)
        return [picked] if isinstance(picked, torch.Tensor) else picked

    return _select(net, call.arguments["dim"], pick)


@rule("flip")
def _flip(net: Lowering, call: Call) -> dict[Any, Value]:
    if len(call.arguments["dims"]) != 1:
        raise Unsupported(LAST_AXIS)
    return _select(net, call.arguments["dims"][0], lambda indices: [indices.flip(0)])


@rule("index", "index_select")
def _index(net: Lowering, call: Call) -> Value | dict[Any, Value]:
    if call.op == "index":
        *whole, index = call.arguments["indices"]
        if any(whole):
            raise Unsupported("it indexes several axes")
        axis = len(whole)
    else:
        axis, index = call.arguments["dim"], call.arguments["index"]
    if isinstance(index, Constant) and index.shape == index.tensor.shape:
        return _select(net, axis, lambda indices: [indices[index.tensor.cpu()]])
    return _gather(net, net.operand("self"), net.value(index, "index"), axis)


@rule("embedding")
def _embedding(net: Lowering, call: Call) -> Value:
    return _gather(net, net.operand("weight"), net.operand("indices"), 0)


def _gather(net: Lowering, value: Value, rows: Value, axis: int) -> Value:
    if axis != 0 or len(rows.shape) != 1 or len(value.shape) > 2 or rows.dtype not in (torch.int32, torch.int64):
        raise Unsupported("only a vector of integers may pick the rows of a matrix")
    if has_own_order(value.shape[0]):
        raise Unsupported("rows after a sparse_add come in another order than the model's")
    shape = (rows.shape[0], *value.shape[1:])
    return net.emit("gather_rows", {"input": value, "indices": net.cast(rows, torch.int32)}, shape=shape)


@rule("row_samples")
def _row_samples(net: Lowering, call: Call) -> Value:
    result = call.results[0]
    rows = net.graph.count("rows", net.spread(result.shape[0]), is_given=True)
    samples = net.emit("row_samples", {"ends": net.operand("ends")}, {"rows": rows}, (rows,), torch.int32)
    return net.cast(samples, result.dtype)


def _part(net: Lowering, given: Result | Constant) -> Value | Constant:
    part = given if isinstance(given, Constant) else net.values[given]
    if len(part.shape) > 1:
        return part
    return Constant(part.tensor, (*part.shape, 1)) if isinstance(part, Constant) else net.as_matrix(part)


@rule("cat", "stack")
def _concatenate(net: Lowering, call: Call) -> Value:
    result = call.results[0]
    axis, parts = call.arguments["dim"] % len(result.shape), [_part(net, each) for each in call.arguments["tensors"]]
    if axis == 0:
        raise Unsupported("it joins rows or samples")
    if axis == len(result.shape) - 1 and (call.op == "cat" or axis == 1):
        return net.concat(parts, result.dtype)
    flat = []
    for part in parts:
        if isinstance(part, Constant) or not all(isinstance(extent, int) for extent in part.shape[axis:]):
            raise Unsupported("along this axis, it only joins tensors of the frame whose later axes are fixed")
        flat.append(net.reshape(part, (*part.shape[:axis], math.prod(part.shape[axis:]))))  # type: ignore[arg-type]
    return shaped(net, net.concat(flat, result.dtype), result)


@rule("constant_pad_nd")
def _pad(net: Lowering, call: Call) -> Value:
    value, widths = net.operand("self"), _fixed(call, "pad") or [0, 0]
    if len(value.shape) < 2 or any(widths[2:]) or min(widths) < 0:
        raise Unsupported(LAST_AXIS)
    number = torch.tensor([net.number("value", 0)], device="cpu")
    before, after = ([Constant(number, (1, width))] if width else [] for width in widths[:2])
    return net.concat([*before, value, *after], value.dtype)


@rule("constant")
def _constant(net: Lowering, call: Call) -> Constant:
    return call.arguments["self"]  # type: ignore[no-any-return]


@rule("set_columns")
def _set_columns(net: Lowering, call: Call) -> Value:
    base, columns = _part(net, call.arguments["self"]), _part(net, call.arguments["columns"])
    first, width, total = call.arguments["first"], columns.shape[-1], base.shape[-1]
    if not (isinstance(first, int) and isinstance(width, int) and isinstance(total, int)):
        raise Unsupported("its bounds change from frame to frame")

    def kept(start: int, end: int) -> list[Value | Constant]:
        if start == end:
            return []
        if isinstance(base, Value):
            return [net.columns(base, list(range(start, end)))]
        return [Constant(base.tensor, (1, end - start))]

    return net.concat([*kept(0, first), columns, *kept(first + width, total)], call.results[0].dtype)


@rule("overwritten")
def _overwritten(net: Lowering, call: Call) -> Value:
    raise Unsupported("a tensor is changed in place here, and read later through another view of its memory")
