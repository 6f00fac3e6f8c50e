"""The nodes for torch's operations that compute on elements."""

import math

import torch

from ._aten_layout import LAST_AXIS, cells_of_row, is_last, permuted, shaped, take
from ._lowering import Lowering, Unsupported, Value, rule
from ._record import Call, Constant, Result
from ._sizes import Count

_INTEGERS = "a network does no arithmetic on integers"


def _floats(net: Lowering, name: str, is_wide: bool = False) -> Value:
    """The operand, in the dtype of the result. A wide one is in f32 for f16, which could overflow on the way there."""
    dtype = net.call.results[0].dtype
    if not dtype.is_floating_point:
        raise Unsupported(_INTEGERS)
    return net.cast(net.operand(name), torch.float32 if is_wide and dtype is torch.float16 else dtype)


# ---- Arithmetic ----


@rule("add", "sub", "rsub", "mul", "div", "neg")
def _arithmetic(net: Lowering, call: Call) -> Value:
    if call.arguments.get("rounding_mode"):
        raise Unsupported("it rounds")
    one = torch.ones((), dtype=torch.float64, device="cpu")
    if call.op == "neg":
        return net.affine(_floats(net, "self"), -one, None)
    first, second = ("other", "self") if call.op == "rsub" else ("self", "other")
    weight = net.number("alpha", 1) * (-one if call.op in ("sub", "rsub") else one)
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


@rule("reciprocal")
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


@rule("maximum", "minimum")
def _extreme_of_two(net: Lowering, call: Call) -> Value:
    first, second = sorted(("self", "other"), key=lambda name: isinstance(call.arguments[name], Constant))
    if isinstance(call.arguments[second], Constant):
        if call.arguments[first].shape != call.results[0].shape:
            raise Unsupported("it broadcasts the frame's tensor")
        bound = {"alpha" if call.op == "maximum" else "beta": net.number(second, 0)}
        return net.activation(_floats(net, first), "clamp", **bound)
    operands = (_negated_for_least(net, _floats(net, name)) for name in (first, second))
    return _negated_for_least(net, net.combine("maximum", *sorted(operands, key=lambda each: each.shape[-1] == 1)))


def _negated_for_least(net: Lowering, value: Value) -> Value:
    """A minimum is the negated maximum of the negated values."""
    return net.affine(value, torch.tensor(-1), None) if "min" in net.call.op else value


@rule("pow")
def _pow(net: Lowering, call: Call) -> Value:
    exponent, value = net.number("exponent", 1), _floats(net, "self")
    if exponent not in (2, 0.5, -0.5):  # the others take several nodes, each of which would round
        value = net.cast(value, torch.float32)
    return net.cast(_power(net, value, exponent), call.results[0].dtype)


def _power(net: Lowering, value: Value, exponent: float) -> Value:
    if not (exponent and math.isfinite(exponent)):
        raise Unsupported(f"its exponent is {exponent}")
    if abs(exponent) == 0.5:
        return net.activation(value, "sqrt" if exponent > 0 else "rsqrt")
    if exponent % 1:
        return net.activation(net.affine(net.activation(value, "log"), torch.tensor(exponent), None), "exp")
    if exponent < 0:
        return _quotient(net, None, _power(net, value, -exponent))
    if exponent == 1:
        return value
    lower = _power(net, value, exponent - 1 if exponent % 2 else exponent / 2)
    return net.combine("multiply", lower, value if exponent % 2 else lower)


@rule("mm", "addmm")
def _linear(net: Lowering, call: Call) -> Value:
    value = _floats(net, "self" if call.op == "mm" else "mat1")
    weight, bias = net.constant("mat2"), net.constant("self") if call.op == "addmm" else None
    assert weight is not None
    width = weight.shape[1]
    operands = {"input": value, "weight": net.weight("weight", (weight.T * net.number("alpha", 1)).to(value.dtype))}
    if bias is not None:
        if bias.shape[:-1].numel() != 1:
            raise Unsupported("its bias has several rows")
        operands["bias"] = net.weight("bias", (bias.reshape(-1).expand(width) * net.number("beta", 1)).float())
    return net.emit("linear", operands, shape=(value.shape[0], width))


# ---- Reductions ----


def _reduce(net: Lowering, op: str, value: Value) -> Value:
    """Over the call's one axis, and in the shape of its result."""
    axes = net.call.arguments.get("dim")
    axes = [axes] if isinstance(axes, int) else axes or []
    if len(axes) != 1 or axes[0] % len(value.shape) == 0:
        raise Unsupported("it must reduce one axis, and not the rows or the samples")
    axis = axes[0] % len(value.shape)
    if not isinstance(group := value.shape[axis], int):
        raise Unsupported("the axis that it reduces varies")
    if isinstance(value.shape[0], Count):
        value = take(net, value, cells_of_row(value).movedim(axis - 1, -1))
    else:
        value = permuted(net, value, [*range(axis), *range(axis + 1, len(value.shape)), axis])
    shape, dtype = (*value.shape[:-1], value.width // group), torch.int64 if op == "argmax" else value.dtype
    reduced = net.emit(f"{op}_columns", {"input": value}, {"group": group}, shape, dtype)
    return shaped(net, reduced, net.call.results[0])


@rule("sum")
def _sum(net: Lowering, call: Call) -> Value:
    return _reduce(net, "sum", _floats(net, "self"))


@rule("mean")
def _mean(net: Lowering, call: Call) -> Value:
    value = _floats(net, "self", is_wide=True)
    sums = _reduce(net, "sum", value)
    share = 1 / call.arguments["self"].shape[call.arguments["dim"][0]]
    return net.cast(net.affine(sums, torch.tensor(share), None), call.results[0].dtype)


@rule("amax", "amin", "max", "min")
def _extreme(net: Lowering, call: Call) -> dict[int, Value]:
    largest = _reduce(net, "max", _negated_for_least(net, _floats(net, "self")))
    return {0: _negated_for_least(net, largest)} | ({1: _place(net, call)} if 1 in call.results else {})


@rule("argmax", "argmin")
def _place(net: Lowering, call: Call) -> Value:
    if not net.operand("self").dtype.is_floating_point:
        raise Unsupported(_INTEGERS)
    return _reduce(net, "argmax", _negated_for_least(net, net.operand("self")))


@rule("linalg_vector_norm")
def _norm(net: Lowering, call: Call) -> Value:
    order, value = net.number("ord", 2), net.cast(_floats(net, "self"), torch.float32)
    sizes = value if order == 2 else net.activation(value, "abs")
    if order == math.inf:
        return net.cast(_reduce(net, "max", sizes), call.results[0].dtype)
    return net.cast(_power(net, _reduce(net, "sum", _power(net, sizes, order)), 1 / order), call.results[0].dtype)


# ---- Normalisation and activations ----


@rule(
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


@rule("native_layer_norm")
def _layer_norm(net: Lowering, call: Call) -> Value:
    value = _floats(net, "input")
    if len(call.arguments["normalized_shape"]) != 1 or len(value.shape) < 2:
        raise Unsupported(LAST_AXIS)
    return net.affine(value, net.constant("weight"), net.constant("bias"), "layer_norm", epsilon=call.arguments["eps"])


@rule("native_group_norm")
def _group_norm(net: Lowering, call: Call) -> Value:
    value, groups = _floats(net, "input"), call.arguments["group"]
    if len(value.shape) != 2:
        raise Unsupported("it is only supported on [rows, channels]")
    grouped = net.reshape(value, (value.shape[0], groups, value.width // groups))
    normalised = net.affine(grouped, None, None, "layer_norm", epsilon=call.arguments["eps"])
    return net.affine(net.reshape(normalised, value.shape), net.constant("weight"), net.constant("bias"))


@rule("bernoulli", "native_dropout")
def _dropout(net: Lowering, call: Call) -> Value:
    raise Unsupported("it is random; if this is dropout, call eval() on the model")


@rule("_softmax", "_log_softmax")
def _softmax(net: Lowering, call: Call) -> Value:
    value = _floats(net, "self")
    if not is_last(call.arguments["dim"], value):
        raise Unsupported(LAST_AXIS)
    return net.emit("softmax", {"input": value}, {"log": call.op == "_log_softmax"})


@rule(
    "relu", "sigmoid", "tanh", "silu", "mish", "hardsigmoid", "hardswish", "gelu", "abs", "exp", "log", "sqrt", "rsqrt"
)
def _activation(net: Lowering, call: Call) -> Value:
    is_approximate = call.arguments.get("approximate") == "tanh"
    return net.activation(_floats(net, "self"), "gelu_tanh" if is_approximate else call.op)


@rule("glu")
def _glu(net: Lowering, call: Call) -> Value:
    value = _floats(net, "self")
    if not is_last(call.arguments["dim"], value):
        raise Unsupported(LAST_AXIS)
    columns, half = list(range(value.width)), value.width // 2
    gate = net.activation(net.columns(value, columns[half:]), "sigmoid")
    return net.combine("multiply", gate, net.columns(value, columns[:half]))


@rule("leaky_relu")
def _leaky_relu(net: Lowering, call: Call) -> Value:
    return net.activation(_floats(net, "self"), "leaky_relu", alpha=net.number("negative_slope", 0.01))


@rule("_prelu_kernel")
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


@rule("elu", "celu")
def _elu(net: Lowering, call: Call) -> Value:
    """scale * (max(x, 0) + min(0, alpha * (exp(x * input_scale) - 1)))"""
    alpha = net.number("alpha", 1)
    inner = 1 / alpha if call.op == "celu" else net.number("input_scale", 1)
    if inner <= 0:
        raise Unsupported("its scale is not positive")
    return _stretched(net, "elu", inner, net.number("scale", 1), alpha=alpha * inner)


@rule("softplus")
def _softplus(net: Lowering, call: Call) -> Value:
    if net.number("threshold", 20) < 20:
        raise Unsupported("its threshold is below 20")
    return _stretched(net, "softplus", net.number("beta", 1), 1)


@rule("hardtanh", "clamp", "clamp_min", "clamp_max")
def _clamp(net: Lowering, call: Call) -> Value:
    least, most = ("min_val", "max_val") if call.op == "hardtanh" else ("min", "max")
    low, high = net.number(least, -math.inf), net.number(most, math.inf)
    bounds = {"alpha": min(low, high)} if low > -math.inf else {}  # where they cross, torch takes the upper one
    bounds |= {"beta": high} if high < math.inf else {}
    return net.activation(_floats(net, "self"), "clamp", **bounds)
