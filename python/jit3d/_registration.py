"""A declared operator in torch.library, as torch.ops.jit3d.NAME: its schema, its fake function and its autograd.

The schema has the declaration's parameters. A word is its code, and a handle is three arguments. Floating-point results
come first, as opcheck needs. An absent one is an empty tensor of bool, since torch.jit.trace takes no None. A guessed
capacity that the backward operator needs is the row count of one more result. A backward operator also takes
the setting of determinism under which its buffers were laid out.
"""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from . import _handle
from ._autograd import is_recorded_for_gradients, refuse_tangents
from ._declaration import DTYPES, GRADIENT, Argument, Arguments
from ._formulas import Scope, scalar_code
from ._handle import Handle
from ._operator import Operator
from ._runtime import DTYPE_CODES
from ._tracing import is_jit_traced

_SCALAR_TYPES = {"integer": "SymInt", "real": "float", "integers": "SymInt[]", "reals": "float[]"}
_DTYPES = {code: dtype for dtype, code in DTYPE_CODES.items()}
_STORED_DTYPE = 0xFF  # of a code, which makes tf32 into f32
_SETTING = Argument({"name": "was_deterministic", "kind": "integer"})


def _is_required(argument: Argument) -> bool:
    return not (argument.is_scalar or argument.is_optional or argument.when is not None)


def _has_default(argument: Argument) -> bool:
    """Torch drops the last arguments that have their defaults, and then looks for those that are written."""
    return not (_is_required(argument) or (argument.is_written and not argument.is_result))


def _is_whole(result: Argument) -> bool:
    return result.description.get("dtype", DTYPES["u8"]) in (DTYPES["i32"], DTYPES["i64"], DTYPES["u8"])


def _schema_of(argument: Argument, index: int) -> str:
    name = argument.name
    if argument.is_scalar:
        return f"{_SCALAR_TYPES[argument.kind]}? {name}=None"
    if argument.is_result:
        return f"bool {name}=False"
    if argument.kind == "handle":
        return f"Tensor[] {name}_tensors, str {name}, SymInt[] {name}_integers"
    tensor = f"Tensor(a{index}!)" if argument.is_written else "Tensor"
    if argument.kind == "list":
        return f"{tensor}[] {name}" + "=[]" * _has_default(argument)
    return f"{tensor} {name}" if _is_required(argument) else f"{tensor}? {name}" + "=None" * _has_default(argument)


class Registration:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._declaration = declaration = operator.declaration
        self._parameters = sorted(declaration.parameters.values(), key=_has_default)
        self._parameters += [_SETTING] * declaration.is_backward
        read_later = declaration.backward.arguments if declaration.backward else {}
        self._capacities = [
            name for name, each in declaration.arguments.items() if each.is_guessed and name in read_later
        ]
        self._results = (
            sorted(declaration.results, key=lambda name: _is_whole(declaration.arguments[name])) + self._capacities
        )

        parameters = ", ".join(map(_schema_of, self._parameters, range(len(self._parameters))))
        results = ", ".join(f"Tensor {name}" for name in self._results)
        mutated = [each.name for each in self._parameters if each.is_written and not each.is_result]
        definition = torch.library.custom_op(
            f"jit3d::{declaration.name}", self._run, mutates_args=mutated, schema=f"({parameters}) -> ({results})"
        )
        definition.register_fake(self._fake)
        if self._results and not mutated:
            definition.register_autograd(self._backward, setup_context=self._setup_context)
        self._overload = getattr(torch.ops.jit3d, declaration.name).default

    # ---- Calling ----

    def call(self, arguments: Arguments, deterministic: bool | None = None) -> Arguments:
        declaration = self._declaration
        declaration.refuse_strangers(arguments)
        if deterministic is not None:
            arguments[_SETTING.name] = deterministic
        if (self._operator.wanted(arguments) or is_recorded_for_gradients()) and self._operator.has_backward_field:
            arguments["backward"] = 1
        values = self._flatten(arguments)
        outputs = _call_with_traced_sizes(declaration.name, values) if is_jit_traced() else self._overload(*values)
        results = self._name(outputs)
        for name in declaration.handles:
            results[name] = Handle(declaration.name, name, arguments, results[name])
        return results

    def _flatten(self, arguments: Arguments) -> list[Any]:
        values: list[Any] = []
        for parameter in self._parameters:
            value = arguments.get(parameter.name)
            if value is None and _is_required(parameter):
                raise ValueError(f"{self._declaration.name} needs `{parameter.name}`")
            if parameter.is_result:
                values.append(bool(value))
            elif parameter.kind == "handle":
                values += _handle.flatten(value)  # type: ignore[arg-type]
            elif parameter.kind == "list":
                values.append(list(value or ()))
            elif parameter.is_scalar and value is not None:
                arguments[parameter.name] = scalar_code(parameter, value, DTYPE_CODES)
                values.append(arguments[parameter.name])
            else:
                values.append(value)
        return values

    def _unflatten(self, values: Sequence[Any]) -> Arguments:
        """Torch leaves out the last values if they are the defaults."""
        arguments, rest = {}, list(values)
        for parameter in self._parameters:
            if parameter.kind == "handle":
                arguments[parameter.name], rest = _handle.unflatten(*rest[:3]), rest[3:]
            elif rest and (value := rest.pop(0)) is not None:
                arguments[parameter.name] = value
        return arguments

    def _name(self, outputs: Any) -> Arguments:
        listed = [outputs] if isinstance(outputs, torch.Tensor) else outputs or []
        return {name: output for name, output in zip(self._results, listed, strict=True) if output.dtype != torch.bool}

    def _list(self, results: Arguments, device: torch.device) -> Any:
        outputs = tuple(
            results[name] if name in results else torch.empty(0, dtype=torch.bool, device=device)
            for name in self._results
        )
        return outputs if len(outputs) > 1 else outputs[0] if outputs else None

    # ---- What torch calls ----

    def _run(self, *values: Any) -> Any:
        declaration, arguments, tensors = self._declaration, self._unflatten(values), _tensors_in(values)
        refuse_tangents(*tensors)
        for name, value in arguments.items():
            if isinstance(value, Handle):
                arguments[name] = _handle.cached(value)
        # A buffer has gaps that no kernel writes, but a result must depend on the arguments alone.
        results = self._operator.run(
            arguments, True, arguments.get(_SETTING.name), zeroes_buffers=not declaration.handles
        )
        for name in declaration.handles:
            results[name] = _handle.token_for(results[name])
        for name in self._capacities:
            results[name] = tensors[-1].new_empty((results[name], 0), dtype=torch.uint8)
        return self._list(results, tensors[-1].device)

    def _fake(self, *values: Any) -> Any:
        declaration, arguments, device = self._declaration, self._unflatten(values), _tensors_in(values)[-1].device
        self._operator.complete(arguments)
        scope, new_size = Scope(declaration, arguments, DTYPE_CODES), torch.library.get_ctx().new_dynamic_size
        present = [
            argument
            for argument in map(declaration.arguments.__getitem__, declaration.results)
            if scope.allows(argument) and (not argument.is_optional or arguments.get(argument.name))
        ]
        counts = {each.name: new_size() for each in present if any(other.count == each.name for other in present)}
        for name, argument in declaration.arguments.items():
            if argument.is_guessed and name not in arguments and (counts or name in self._capacities):
                scope.scalars[name] = next(iter(counts.values())) if counts else new_size()
        results = {
            name: torch.empty(scope.scalars[name], 0, dtype=torch.uint8, device=device) for name in self._capacities
        }
        for argument in present:
            if argument.kind == "handle":
                results[argument.name] = torch.empty(1, dtype=torch.uint8, device="cpu")
            elif argument.kind == "buffer":
                results[argument.name] = torch.empty(new_size(), dtype=torch.uint8, device=device)
            else:
                shape, dtype = scope.shape(argument), scope.evaluate(argument.description["dtype"]) & _STORED_DTYPE
                if argument.count in counts:
                    shape[0] = counts[argument.count]
                results[argument.name] = torch.empty(shape, dtype=_DTYPES[dtype], device=device)
        return self._list(results, device)

    def _setup_context(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        arguments, results = self._unflatten(inputs), self._name(output)
        capacities = {name: results[name].shape[0] for name in self._capacities}
        scalars = Scope(self._declaration, arguments, DTYPE_CODES).scalars
        wanted = [name for name, value in arguments.items() if any(each.requires_grad for each in _tensors_in([value]))]
        ctx.result_names = [name for name in self._declaration.results if name in results]
        sources = [tensor for value in arguments.values() if isinstance(value, Handle) for tensor in value.tensors()]
        self._operator.remember(ctx, arguments, results | scalars | capacities, tuple(wanted), watched=sources)

    def _backward(self, ctx: Any, *upstream: torch.Tensor | None) -> tuple[Any, ...]:
        named = {name: each for name, each in zip(self._results, upstream, strict=True) if name in ctx.result_names}
        gradients = self._operator.pull_back(ctx, ctx.saved_tensors, named, is_registered=True)
        names = [each.name for each in self._parameters for _ in range(3 if each.kind == "handle" else 1)]
        return tuple(
            [None] * len(needs) if isinstance(needs, list) else gradients.get(GRADIENT + name) if needs else None
            for name, needs in zip(names, ctx.needs_input_grad, strict=False)
        )


def _tensors_in(values: Sequence[Any]) -> list[torch.Tensor]:
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, torch.Tensor)]


# ---- torch.jit.trace keeps a size variable only as a tensor, which no integer of a schema can take ----


def _call_with_traced_sizes(name: str, values: list[Any]) -> list[torch.Tensor]:
    tensors: list[torch.Tensor] = []

    def set_aside(tensor: torch.Tensor) -> dict[str, int]:
        tensors.append(tensor)
        return {"tensor": len(tensors) - 1}

    text = json.dumps(tree_map_only(torch.Tensor, set_aside, values))
    return torch.ops.jit3d.traced_call(name, text, tensors)  # type: ignore[no-any-return]


def _traced_call(name: str, values: str, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    outputs = getattr(torch.ops.jit3d, name).default(*json.loads(values, object_hook=lambda at: tensors[at["tensor"]]))
    return [outputs] if isinstance(outputs, torch.Tensor) else list(outputs or ())


torch.library.define("jit3d::traced_call", "(str name, str values, Tensor[] tensors) -> Tensor[]")
torch.library.impl("jit3d::traced_call", "CompositeImplicitAutograd", _traced_call)
