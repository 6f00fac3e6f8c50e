"""The nodes for torch's own operations."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._idioms import RESHAPES
from ._lowering import Lowering, Rule, Unsupported, Value
from ._record import Call, Constant, Result
from ._sizes import Count, Varying, as_observed, has_own_order

RULES: dict[str, Rule] = {}

_LAST_AXIS = "it is only supported along the last axis"


def _rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def _number(net: Lowering, name: str, default: float) -> float:
    given = net.constant(name)
    if given is not None and given.numel() != 1:
        raise Unsupported(f"`{name}` must be one number")
    return default if given is None else float(given)


def _floats(net: Lowering, name: str, is_wide: bool = False) -> Value:
    """The operand, in the dtype of the result. A wide one is in f32 for f16, which could overflow on the way there."""
    dtype = net.call.results[0].dtype
    if not dtype.is_floating_point:
        raise Unsupported("a network does no arithmetic on integers")
    return net.cast(net.operand(name), torch.float32 if is_wide and dtype is torch.float16 else dtype)


def _is_last(axis: int, value: Value) -> bool:
    return len(value.shape) > 1 and axis % len(value.shape) == len(value.shape) - 1


def _shaped(net: Lowering, value: Value, result: Result) -> Value:
    return net.reshape(value, net.explain_shape(result.shape, value.shape))


# ---- Dtypes and shapes ----


@_rule("_to_copy", "copy")
def _cast(net: Lowering, call: Call) -> Value:
    name = "src" if call.op == "copy" else "self"
    if call.arguments[name].shape != call.results[0].shape:
        raise Unsupported("it broadcasts")
    return net.cast(net.operand(name), call.results[0].dtype)


@_rule(*RESHAPES)
def _reshape(net: Lowering, call: Call) -> Value:
    if "dtype" in call.arguments:
        raise Unsupported("it reads the bits as another dtype")
    return _shaped(net, net.operand("self"), call.results[0])


@_rule("expand", "repeat")
def _expand(net: Lowering, call: Call) -> Value:
    value, shape = net.operand("self"), call.results[0].shape
    if len(shape) == len(value.shape) == 2 and value.shape[0] == 1 and len(likes := net.with_rows(shape[0])) == 1:
        value = net.repeat_row(value, likes[0])
    if len(shape) < 2 or shape[:-1] != tuple(map(as_observed, value.shape[:-1])) or not isinstance(shape[-1], int):
        raise Unsupported(_LAST_AXIS)
    return net.columns(value, [index % value.width for index in range(shape[-1])])


@_rule("permute", "transpose", "t")
def _permute(net: Lowering, call: Call) -> Value:
    value = net.operand("self")
    axes = [axis % len(value.shape) for axis in call.arguments.get("dims", range(len(value.shape)))]
    if call.op != "permute":
        one, other = call.arguments.get("dim0", 0), call.arguments.get("dim1", -1)
        axes[one], axes[other] = axes[other], axes[one]
    return _permuted(net, value, axes)


def _permuted(net: Lowering, value: Value, axes: list[int]) -> Value:
    if axes == sorted(axes):
        return value
    shape = [value.shape[axis] for axis in axes]
    if not isinstance(value.shape[0], Count):
        return net.emit("permute", {"input": value}, {"axes": axes}, shape)
    if axes[0] != 0:
        raise Unsupported("it moves the rows, which must stay the first axis")
    cells = _cells_of_row(value).permute([axis - 1 for axis in axes[1:]])
    return net.reshape(_take(net, value, cells), shape)


def _cells_of_row(value: Value) -> torch.Tensor:
    """The numbers of the elements under one index of the first axis, in their shape."""
    shape = [extent for extent in value.shape[1:] if isinstance(extent, int)]
    if len(shape) != len(value.shape) - 1:
        raise Unsupported("an axis other than the first varies")
    return torch.arange(math.prod(shape), device="cpu").view(shape)


def _take(net: Lowering, value: Value, cells: torch.Tensor) -> Value:
    flat = net.reshape(value, (value.shape[0], _cells_of_row(value).numel()))
    return net.columns(flat, cells.flatten().tolist())


# ---- Selecting and joining ----


def _select(net: Lowering, axis: int, pick: Callable[[torch.Tensor], Sequence[torch.Tensor]]) -> dict[Any, Value]:
    """`pick` takes the indices of the axis, and gives those of each result."""
    value = net.operand("self")
    axis %= len(value.shape)
    extent = value.shape[axis]
    if not isinstance(extent, int) or axis == 0:
        raise Unsupported("it picks among the rows or the samples")
    if not _is_last(axis, value) and not isinstance(value.shape[0], Count):
        raise Unsupported(_LAST_AXIS)
    selected = {}
    for result, indices in zip(net.call.results.values(), pick(torch.arange(extent, device="cpu")), strict=True):
        if _is_last(axis, value):
            taken = net.columns(value, indices.flatten().tolist())
        else:
            taken = _take(net, value, _cells_of_row(value).index_select(axis - 1, indices.flatten()))
        selected[result.name] = _shaped(net, taken, result)
    return selected


def _fixed(call: Call, name: str) -> Any:
    value = call.arguments[name]
    if any(isinstance(each, Varying) for each in (value if isinstance(value, list) else [value])):
        raise Unsupported("its bounds change from frame to frame")
    return value


@_rule("slice", "select", "split", "split_with_sizes", "unbind")
def _slice(net: Lowering, call: Call) -> dict[Any, Value]:
    def pick(indices: torch.Tensor) -> Sequence[torch.Tensor]:
        given = {name: _fixed(call, name) for name in call.arguments if name not in ("self", "dim")}
        picked = getattr(torch.ops.aten, call.op)(indices, dim=0, **given)
        return [picked] if isinstance(picked, torch.Tensor) else picked

    return _select(net, call.arguments["dim"], pick)


@_rule("flip")
def _flip(net: Lowering, call: Call) -> dict[Any, Value]:
    if len(call.arguments["dims"]) != 1:
        raise Unsupported(_LAST_AXIS)
    return _select(net, call.arguments["dims"][0], lambda indices: [indices.flip(0)])


@_rule("index", "index_select")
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
    value, rows = net.operand("self"), net.value(index, "index")
    if axis != 0 or len(rows.shape) != 1 or len(value.shape) > 2 or rows.dtype not in (torch.int32, torch.int64):
        raise Unsupported("only a vector of integers may pick the rows of a matrix")
    if has_own_order(value.shape[0]):
        raise Unsupported("rows after a sparse_add come in another order than the model's")
    shape = (rows.shape[0], *value.shape[1:])
    return net.emit("gather_rows", {"input": value, "indices": net.cast(rows, torch.int32)}, shape=shape)


@_rule("row_samples")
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


@_rule("cat", "stack")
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
    return _shaped(net, net.concat(flat, result.dtype), result)


@_rule("constant_pad_nd")
def _pad(net: Lowering, call: Call) -> Value:
    value, widths = net.operand("self"), _fixed(call, "pad") or [0, 0]
    if len(value.shape) < 2 or any(widths[2:]) or min(widths) < 0:
        raise Unsupported(_LAST_AXIS)
    number = torch.tensor([_number(net, "value", 0)], device="cpu")
    before, after = ([Constant(number, (1, width))] if width else [] for width in widths[:2])
    return net.concat([*before, value, *after], value.dtype)


@_rule("constant")
def _constant(net: Lowering, call: Call) -> Constant:
    return call.arguments["self"]  # type: ignore[no-any-return]


@_rule("set_columns")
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


@_rule("overwritten")
def _overwritten(net: Lowering, call: Call) -> Value:
    raise Unsupported("a tensor is changed in place here, and read later through another view of its memory")


# ---- Arithmetic ----


@_rule("add", "sub", "rsub", "mul", "div", "neg")
def _arithmetic(net: Lowering, call: Call) -> Value:
    if call.arguments.get("rounding_mode"):
        raise Unsupported("it rounds")
    one = torch.ones((), dtype=torch.float64, device="cpu")
    if call.op == "neg":
        return net.affine(_floats(net, "self"), -one, None)
    first, second = ("other", "self") if call.op == "rsub" else ("self", "other")
    weight = _number(net, "alpha", 1) * (-one if call.op in ("sub", "rsub") else one)
    varies = [isinstance(call.arguments[name], Result) for name in (first, second)]
    if all(varies):
        # In place, f16 may be scaled by an f32 that it could not hold.
        is_wide = call.op in ("mul", "div") and call.arguments[second].dtype is torch.float32
        left, right = (_floats(net, name, is_wide) for name in (first, second))
        return net.cast(_combine(net, call.op, left, right, weight), call.results[0].dtype)
    value, number = _floats(net, first if varies[0] else second), net.constant(second if varies[0] else first)
    assert number is not None
    own, shape = call.arguments[first if varies[0] else second].shape, call.results[0].shape
    if own != shape:
        if len(own) < 2 or own[:-1] != shape[:-1]:
            raise Unsupported("it broadcasts the frame's tensor")
        value = net.columns(value, [0] * number.shape[-1])
    if call.op == "div" and not varies[0]:
        return _quotient(net, number, value)
    if call.op in ("mul", "div"):
        return net.affine(value, number if call.op == "mul" else 1 / number, None)
    return net.affine(value, None, weight * number) if varies[0] else net.affine(value, weight, number)


def _quotient(net: Lowering, number: torch.Tensor | None, value: Value) -> Value:
    ones = net.filled(Constant(torch.ones(1), (1, value.width)), value)
    quotient = net.combine("divide", net.affine(ones, number, None), net.cast(value, torch.float32))
    return net.cast(quotient, value.dtype)


@_rule("reciprocal")
def _reciprocal(net: Lowering, call: Call) -> Value:
    return _quotient(net, None, _floats(net, "self"))


def _combine(net: Lowering, op: str, first: Value, second: Value, weight: torch.Tensor) -> Value:
    is_swapped = first.shape[-1] == 1 and second.shape[-1] != 1
    if op == "div":
        return net.combine("divide", net.columns(first, [0] * second.width) if is_swapped else first, second)
    if weight == -1 and not is_swapped:
        return net.combine("subtract", first, second)
    operands = first, net.affine(second, weight, None)
    return net.combine("multiply" if op == "mul" else "add", *operands[:: -1 if is_swapped else 1])


@_rule("sum", "mean")
def _sum(net: Lowering, call: Call) -> Value:
    value, axes = _floats(net, "self", is_wide=call.op == "mean"), call.arguments.get("dim") or []
    if len(axes) != 1 or axes[0] % len(value.shape) == 0:
        raise Unsupported("it must reduce one axis, and not the rows or the samples")
    axis = axes[0] % len(value.shape)
    if isinstance(value.shape[0], Count):
        cells = _cells_of_row(value).movedim(axis - 1, -1)
        value, group = _take(net, value, cells), cells.shape[-1]
    else:
        value = _permuted(net, value, [*range(axis), *range(axis + 1, len(value.shape)), axis])
        group = value.width
    sums = net.emit("sum_columns", {"input": value}, {"group": group}, (*value.shape[:-1], value.width // group))
    if call.op == "mean":
        sums = net.cast(net.affine(sums, torch.tensor(1 / group), None), call.results[0].dtype)
    return _shaped(net, sums, call.results[0])


@_rule("mm", "addmm")
def _linear(net: Lowering, call: Call) -> Value:
    value = _floats(net, "self" if call.op == "mm" else "mat1")
    weight, bias = net.constant("mat2"), net.constant("self") if call.op == "addmm" else None
    assert weight is not None
    width = weight.shape[1]
    operands = {"input": value, "weight": net.weight("weight", (weight.T * _number(net, "alpha", 1)).to(value.dtype))}
    if bias is not None:
        if bias.shape[:-1].numel() != 1:
            raise Unsupported("its bias has several rows")
        operands["bias"] = net.weight("bias", (bias.reshape(-1).expand(width) * _number(net, "beta", 1)).float())
    return net.emit("linear", operands, shape=(value.shape[0], width))


# ---- Normalisation and activations ----


@_rule(
    "native_batch_norm",
    "cudnn_batch_norm",
    "miopen_batch_norm",
    "_native_batch_norm_legit_no_training",
    "_batch_norm_no_update",
)
def _batch_norm(net: Lowering, call: Call) -> Value:
    value = _floats(net, "input")
    mean, variance, weight, bias = map(net.constant, ("running_mean", "running_var", "weight", "bias"))
    if call.arguments.get("training") or mean is None or variance is None:
        raise Unsupported("it takes its statistics from the frame")
    if len(value.shape) != 2:
        raise Unsupported("it is only supported on [rows, channels]")
    scale = (variance + call.arguments["eps" if "eps" in call.arguments else "epsilon"]).rsqrt()
    scale = scale if weight is None else scale * weight
    return net.affine(value, scale, (0 if bias is None else bias) - mean * scale)


@_rule("native_layer_norm")
def _layer_norm(net: Lowering, call: Call) -> Value:
    value = _floats(net, "input")
    if len(call.arguments["normalized_shape"]) != 1 or len(value.shape) < 2:
        raise Unsupported(_LAST_AXIS)
    return net.affine(value, net.constant("weight"), net.constant("bias"), "layer_norm", epsilon=call.arguments["eps"])


@_rule("native_group_norm")
def _group_norm(net: Lowering, call: Call) -> Value:
    value, groups = _floats(net, "input"), call.arguments["group"]
    if len(value.shape) != 2:
        raise Unsupported("it is only supported on [rows, channels]")
    grouped = net.reshape(value, (value.shape[0], groups, value.width // groups))
    normalised = net.affine(grouped, None, None, "layer_norm", epsilon=call.arguments["eps"])
    return net.affine(net.reshape(normalised, value.shape), net.constant("weight"), net.constant("bias"))


@_rule("bernoulli", "native_dropout")
def _dropout(net: Lowering, call: Call) -> Value:
    raise Unsupported("it is random; if this is dropout, call eval() on the model")


@_rule("_softmax", "_log_softmax")
def _softmax(net: Lowering, call: Call) -> Value:
    value = _floats(net, "self")
    if not _is_last(call.arguments["dim"], value):
        raise Unsupported(_LAST_AXIS)
    return net.emit("softmax", {"input": value}, {"log": call.op == "_log_softmax"})


@_rule("relu", "sigmoid", "tanh", "silu", "mish", "hardsigmoid", "hardswish", "gelu")
def _activation(net: Lowering, call: Call) -> Value:
    is_approximate = call.arguments.get("approximate") == "tanh"
    return net.activation(_floats(net, "self"), "gelu_tanh" if is_approximate else call.op)


@_rule("glu")
def _glu(net: Lowering, call: Call) -> Value:
    value = _floats(net, "self")
    if not _is_last(call.arguments["dim"], value):
        raise Unsupported(_LAST_AXIS)
    columns, half = list(range(value.width)), value.width // 2
    gate = net.activation(net.columns(value, columns[half:]), "sigmoid")
    return net.combine("multiply", gate, net.columns(value, columns[:half]))


@_rule("leaky_relu")
def _leaky_relu(net: Lowering, call: Call) -> Value:
    return net.activation(_floats(net, "self"), "leaky_relu", alpha=_number(net, "negative_slope", 0.01))


@_rule("_prelu_kernel")
def _prelu(net: Lowering, call: Call) -> Value:
    value, slopes = _floats(net, "self"), net.constant("weight")
    assert slopes is not None
    if slopes.numel() == 1:
        return net.activation(value, "leaky_relu", alpha=float(slopes))
    below = net.affine(net.activation(value, "clamp", beta=0), slopes, None)
    return net.combine("add", net.activation(value, "relu"), below)


def _stretched(net: Lowering, function: str, inner: float, outer: float, **scalars: float) -> Value:
    """function(x * inner) / inner * outer"""
    if inner == 0:
        raise Unsupported("its scale is 0")
    value = net.affine(_floats(net, "self", is_wide=inner != 1), torch.tensor(inner), None)
    value = net.affine(net.activation(value, function, **scalars), torch.tensor(outer / inner), None)
    return net.cast(value, net.call.results[0].dtype)


@_rule("elu", "celu")
def _elu(net: Lowering, call: Call) -> Value:
    """scale * (max(x, 0) + min(0, alpha * (exp(x * input_scale) - 1)))"""
    alpha = _number(net, "alpha", 1)
    inner = 1 / alpha if call.op == "celu" else _number(net, "input_scale", 1)
    if inner <= 0:
        raise Unsupported("its scale is not positive")
    return _stretched(net, "elu", inner, _number(net, "scale", 1), alpha=alpha * inner)


@_rule("softplus")
def _softplus(net: Lowering, call: Call) -> Value:
    if _number(net, "threshold", 20) < 20:
        raise Unsupported("its threshold is below 20")
    return _stretched(net, "softplus", _number(net, "beta", 1), 1)


@_rule("hardtanh", "clamp", "clamp_min", "clamp_max")
def _clamp(net: Lowering, call: Call) -> Value:
    least, most = ("min_val", "max_val") if call.op == "hardtanh" else ("min", "max")
    low, high = _number(net, least, -math.inf), _number(net, most, math.inf)
    bounds = {"alpha": min(low, high)} if low > -math.inf else {}  # where they cross, torch takes the upper one
    bounds |= {"beta": high} if high < math.inf else {}
    return net.activation(_floats(net, "self"), "clamp", **bounds)
