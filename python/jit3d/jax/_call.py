"""A declared operator as an XLA call, and its backward operator as that call's VJP."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values

from .._declaration import DTYPES, GRADIENT, Argument, Arguments, Declaration
from .._formulas import Scope, scalar_code
from .._integers import INT32_MAX
from ._contexts import TARGET, context_kind, contexts, is_on_gpu
from ._sharding import varying_alike, varying_like

Arrays = dict[str, jax.Array]

_TYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": jnp.bfloat16,
    "i32": np.int32,
    "f64": np.float64,
    "i64": np.int64,
    "u8": np.uint8,
}
_DTYPES = {DTYPES[name]: np.dtype(kind) for name, kind in _TYPES.items()}
_CODES: dict[Any, int] = {
    each: code for code, dtype in _DTYPES.items() for each in (dtype, dtype.type, getattr(jnp, dtype.name))
}


class Call(NamedTuple):
    """All that is static."""

    declaration: Declaration
    options: tuple[tuple[str, Any], ...]  # every scalar, and a flag for each optional result that is wanted
    deterministic: bool
    has_failed: Callable[[Arrays, Arrays], jax.Array] | None
    """Of the inputs and the results. With this, a fault makes the results and gradients NaN, and raises nothing."""


def call(
    declaration: Declaration,
    arguments: Arguments,
    deterministic: bool = False,
    has_failed: Callable[[Arrays, Arrays], jax.Array] | None = None,
) -> Arrays:
    declaration.refuse_strangers(arguments)
    arrays, options = {}, {}
    for name, value in arguments.items():
        parameter = declaration.parameters[name]
        if parameter.is_read and value is not None:
            arrays[name] = _array(name, value)
        elif value is not None:
            options[name] = scalar_code(parameter, value, _CODES) if parameter.is_scalar else bool(value)
    for name in declaration.saved_results:
        options[name] = Scope(declaration, arrays | options, _CODES).allows(declaration.arguments[name])
    counts = [each.count for each in declaration.arguments.values() if each.count and options.get(each.name)]
    options |= {name: True for name in counts if declaration.arguments[name].is_optional}
    if declaration.backward and "backward" in declaration.arguments:
        options["backward"] = 1  # always, so that a call needs the same capacity under `grad` as without
    resolved, _ = _measure(Call(declaration, (), deterministic, has_failed), declaration, arrays, options)
    options |= {name: value for name, value in resolved.items() if declaration.arguments[name].is_scalar}
    static = Call(declaration, tuple(options.items()), deterministic, has_failed)
    results: Arrays = _differentiable_jitted(static, varying_alike(arrays))
    return results


def _array(name: str, value: Any) -> jax.Array:
    if not isinstance(value, jax.Array | np.ndarray):
        raise TypeError(f"`{name}` is of type {type(value).__name__}, but must be an array")
    if value.dtype not in _CODES:
        raise TypeError(f"`{name}` has dtype {value.dtype}, which no operator takes")
    return jnp.asarray(value)


# ---- The XLA call ----


def _measure(call: Call, declaration: Declaration, arrays: Arrays, options: Arguments) -> tuple[Arguments, int]:
    """Plans for every device, so that the handler never compiles. Buffers get the size that suits them all."""
    arguments = options | {name: (_CODES[array.dtype], *array.shape) for name, array in arrays.items()}
    measures = [declaration.measure(each, arguments) for each in contexts(call.deterministic, not call.has_failed)]
    largest = {name: max(results[name] for results, _ in measures) for name in declaration.buffers}
    return measures[0][0] | largest, max(workspace for _, workspace in measures)


def _word(argument: Argument, value: Any) -> str:
    """As python/ext/xla.c reads it."""
    if value is None or (argument.is_scalar and value == ()):
        return "_"
    if not argument.is_scalar:
        return ("<>" if argument.kind == "tensor" else "[]")[argument.is_result]
    spellings = {code: word for word, code in argument.words.items()}
    return ",".join(map(str, value)) if isinstance(value, tuple) else spellings.get(value, str(value))


def _result_type(code: int, shape: tuple[int, ...]) -> jax.ShapeDtypeStruct:
    """Where JAX has no int64, that comes as two words."""
    dtype = _DTYPES[code]
    if dtype == np.int64 and not jax.config.jax_enable_x64:
        return jax.ShapeDtypeStruct((*shape, 2), np.uint32)
    return jax.ShapeDtypeStruct(shape, dtype)


def _joined(result: jax.Array) -> jax.Array:
    """Two words as the nearest int32."""
    if result.dtype != np.uint32:
        return result
    low, high = jnp.moveaxis(result.astype(np.int32), -1, 0)
    return jnp.where(high == low >> 31, low, jnp.where(high < 0, -INT32_MAX, INT32_MAX))


def _launch(call: Call, declaration: Declaration, arrays: Arrays, options: Arguments) -> Arrays:
    """Receivers are not read. They come last, since `vmap` over one must give each entry a gradient of its own."""
    measured, workspace = _measure(call, declaration, arrays, options)
    words = [_word(each, (measured | arrays).get(name)) for name, each in declaration.arguments.items()]
    operands = [arrays[name] for name in declaration.arguments | declaration.parameters if name in arrays]
    names = [name for name in declaration.results if name in measured]
    types = [*(_result_type(*measured[name]) for name in names), jax.ShapeDtypeStruct((max(workspace, 1),), np.uint8)]
    launch = jax.ffi.ffi_call(TARGET, [varying_like(operands[0], each) for each in types], vmap_method="sequential")
    outputs = launch(
        *operands,
        call=" ".join([declaration.name, *words]),
        context=np.int32(context_kind(call.deterministic, not call.has_failed)),
        on_gpu=np.int32(is_on_gpu()),
    )
    results = dict(zip(names, map(_joined, outputs), strict=False))
    return {name: _counted(declaration.arguments[name], result, results) for name, result in results.items()}


def _counted(result: Argument, array: jax.Array, results: Arrays) -> jax.Array:
    """A result or its cotangent, with zeros past its count. No kernel writes those rows, so they have no gradient."""
    if not result.count:
        return array
    return jnp.where(jax.lax.broadcasted_iota(np.int32, array.shape, 0) < results[result.count], array, 0)


def _spoilt(call: Call, inputs: Arrays, results: Arrays, arrays: Arrays) -> Arrays:
    """Raising would have to wait for the GPU. XLA fuses this into whatever reads the arrays."""
    if not call.has_failed:
        return arrays
    has_failed = call.has_failed(inputs, results)
    return {name: jnp.where(has_failed, jnp.nan, array) if _is_real(array) else array for name, array in arrays.items()}


def _is_real(array: jax.Array) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


# ---- Derivatives ----


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _differentiable(call: Call, arrays: Arrays) -> Arrays:
    results = _launch(call, call.declaration, arrays, dict(call.options))
    return _spoilt(call, arrays, results, results)


@jax.custom_jvp
def first_order(arrays: Any) -> Any:
    """The identity, with no derivative, so that asking for a second one gets a clear error."""
    return arrays


@first_order.defjvp
def _refuse_derivative(_primals: Any, _tangents: Any) -> NoReturn:
    raise NotImplementedError("jit3d's operators have no second derivative")


# A jitted function may be differentiated by one argument and later by another. JAX then traces these rules for each,
# but keeps the trees that they returned last, so the trees must not depend on which gradients are wanted. That travels
# in the shape of an empty array.


def _launch_and_keep(call: Call, primals: Any) -> tuple[Arrays, tuple[Any, ...]]:
    arrays = first_order(custom_vjp_primal_tree_values(primals))
    results = _launch(call, call.declaration, arrays, dict(call.options))
    read_later = call.declaration.backward.arguments if call.declaration.backward else {}
    kept = {name: result for name, result in results.items() if name in read_later or not _is_real(result)}
    wanted = jnp.empty([0, *(int(primals[name].perturbed) for name in sorted(primals))])
    return _spoilt(call, arrays, results, results), (arrays, kept, wanted)


def _pull_back(call: Call, residuals: tuple[Any, ...], cotangents: Arrays) -> tuple[Arguments]:
    (arrays, kept, choice), declaration, options = residuals, call.declaration, dict(call.options)
    wanted = [
        name for name, flag in zip(sorted(arrays), choice.shape[1:], strict=True) if flag and _is_real(arrays[name])
    ]
    upstream = {
        GRADIENT + name: _counted(declaration.arguments[name], each, kept)
        for name, each in cotangents.items()
        if not isinstance(each, SymbolicZero)
    }
    if not (upstream and wanted):
        return (dict.fromkeys(arrays),)
    backward, scope = declaration.backward, Scope(declaration, arrays | options, _CODES)
    lacking = [name for name in wanted if name not in declaration.gradients]
    if backward is None or lacking or scope.evaluate(declaration.no_backward_if):
        raise NotImplementedError(f"{declaration.name} has no gradient for `{(lacking or wanted)[0]}` here: stop it")
    for name, cotangent in cotangents.items():
        if (argument := backward.arguments.get(GRADIENT + name)) and not argument.is_optional:
            upstream.setdefault(argument.name, jnp.zeros(cotangent.shape, cotangent.dtype))
    offered = arrays | kept | first_order(upstream)
    inputs = {name: offered[name] for name, each in backward.arguments.items() if each.is_read and name in offered}
    scalars = {name: options[name] for name, each in backward.parameters.items() if each.is_scalar and name in options}
    gradients = _launch(call, backward, inputs, scalars | {declaration.gradients[name]: True for name in wanted})
    gradients = _spoilt(call, arrays, kept, gradients)
    return ({name: _typed_as(array, gradients.get(GRADIENT + name)) for name, array in arrays.items()},)


def _typed_as(argument: jax.Array, gradient: jax.Array | None) -> jax.Array | None:
    """A gradient must be sharded as its argument is, which `zeros_like` does not always keep. XLA removes the zeros."""
    return jnp.where(False, argument, 0) + (0 if gradient is None else gradient) if _is_real(argument) else None


_differentiable.defvjp(_launch_and_keep, _pull_back, symbolic_zeros=True)
_differentiable_jitted = jax.jit(_differentiable, static_argnums=0)  # outside `jit`, `shard_map` refuses symbolic zeros
