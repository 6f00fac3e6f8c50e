"""Writes down what a block's `forward` does with its layers, by running it on stand-ins."""

import builtins
import dataclasses
import dis
import operator
import types
from collections.abc import Callable
from typing import Any, NoReturn

from torch import nn

from ._norm import ACTIVATIONS, NORMS
from .core import SparseConvTensor
from .modules import ToDense, is_spconv_module

FUSIBLE = NORMS | ACTIVATIONS


@dataclasses.dataclass(eq=False)
class Node:
    """A value: `function(*operands)`, or else a layer or an argument."""

    function: Callable[..., Any] | None = None
    operands: tuple["Node", ...] = ()
    layer: nn.Module | None = None


@dataclasses.dataclass
class Trace:
    block: nn.Module
    arguments: list[Node] = dataclasses.field(default_factory=list)
    layers: dict[str, Node] = dataclasses.field(default_factory=dict)
    steps: list[Node] = dataclasses.field(default_factory=list)  # the last gives the result
    seen: dict[str, object] = dataclasses.field(default_factory=dict)  # each attribute that was read, as `observed`

    def add(self, function: Callable[..., Any], *operands: Node) -> Node:
        self.steps.append(Node(function, operands))
        return self.steps[-1]


def observed(value: object) -> object:
    return type(value) if isinstance(value, nn.Module) else value


def trace_of(block: nn.Module, forward: Any) -> Trace | None:
    """None unless it takes sparse tensors, and only calls layers, and reads, adds, multiplies or replaces features."""
    if not (isinstance(forward, types.FunctionType) and _is_self_contained(forward)):
        return None
    required = forward.__code__.co_argcount - 1 - len(forward.__defaults__ or ())
    trace = Trace(block, [Node() for _ in range(max(required, 1))])
    try:
        result = forward(_Block(trace), *(_Sparse(trace, node) for node in trace.arguments))
        is_tuple = type(result) is tuple
        trace.add(as_tuple if is_tuple else as_it_is, *map(_node_of, result if is_tuple else [result]))
    except Exception:  # the user's code may fail in any way on a stand-in
        return None
    return trace


# ---- The steps' functions, which a pickle names ----


def call(layer: nn.Module, input: Any) -> Any:
    return layer(input)


def features_of(sparse: SparseConvTensor) -> Any:
    return sparse.features


def replaced(sparse: SparseConvTensor, features: Any) -> SparseConvTensor:
    return sparse.replace_feature(features)


def as_it_is(result: Any) -> Any:
    return result


def as_tuple(*results: Any) -> tuple[Any, ...]:
    return results


# ---- Stand-ins ----


def _refuse(*_: object) -> NoReturn:
    raise NotImplementedError("the block does more than a trace can hold")


class _StandIn:
    """Its state lies where no block would look for an attribute."""

    def __init__(self, *state: Any) -> None:
        vars(self)["_jit3d_state"] = state

    def __getattr__(self, name: str) -> object:
        _refuse()

    __bool__ = __setattr__ = __eq__ = __iadd__ = __imul__ = _refuse


def _state(stand_in: _StandIn) -> Any:
    return vars(stand_in)["_jit3d_state"]


def _node_of(value: object) -> Node:
    if not isinstance(value, _Features | _Sparse):
        _refuse()
    return _state(value)[1]  # type: ignore[no-any-return]


class _Features(_StandIn):
    def dim(self) -> int:
        return 2 if _node_of(self).function is features_of else _refuse()

    def __add__(self, other: object) -> "_Features":
        return _combined(operator.add, self, other)

    def __mul__(self, other: object) -> "_Features":
        return _combined(operator.mul, self, other)


def _combined(function: Callable[..., Any], one: _Features, other: object) -> _Features:
    if not isinstance(other, _Features):
        _refuse()
    trace, node = _state(one)
    return _Features(trace, trace.add(function, node, _node_of(other)))


class _Sparse(_StandIn):
    def _parts(self) -> tuple[Trace, Node, Node | None]:
        """Looks through a `replace_feature`, which then need not run, unless a layer has since had either tensor."""
        trace, node = _state(self)
        if node.function is replaced:
            given = [step.operands[1] for step in trace.steps[trace.steps.index(node) :] if step.function is call]
            if node not in given and node.operands[0] not in given:
                return trace, *node.operands
        return trace, node, None

    def __dir__(self) -> list[str]:  # where models look for `replace_feature`
        return dir(SparseConvTensor)

    @property
    def features(self) -> _Features:
        trace, sites, features = self._parts()
        return _Features(trace, features or trace.add(features_of, sites))

    def replace_feature(self, feature: object) -> "_Sparse":
        if not isinstance(feature, _Features):
            _refuse()
        trace, sites, _ = self._parts()
        return _Sparse(trace, trace.add(replaced, sites, _node_of(feature)))


class _Layer(_StandIn):
    def __call__(self, input: object) -> object:
        trace, node = _state(self)
        is_sparse, is_fusible = is_spconv_module(node.layer), type(node.layer) in FUSIBLE
        if isinstance(input, _Features) and (is_fusible or not is_sparse):
            return _Features(trace, trace.add(call, node, _node_of(input)))
        if not (isinstance(input, _Sparse) and is_sparse) or ToDense in map(type, node.layer.modules()):
            _refuse()
        if is_fusible:
            return input.replace_feature(self(input.features))
        return _Sparse(trace, trace.add(call, node, _node_of(input)))


class _Block(_StandIn):
    def __getattr__(self, name: str) -> object:
        (trace,) = _state(self)
        value = getattr(trace.block, name, ...)
        if not (value is None or isinstance(value, nn.Module | bool | int | float | str)):
            _refuse()
        trace.seen[name] = observed(value)
        if not isinstance(value, nn.Module):
            return value
        return _Layer(trace, trace.layers.setdefault(name, Node(layer=value)))


def _is_self_contained(function: object, callers: tuple[object, ...] = ()) -> bool:
    """Whether all that it can see or do goes through its arguments, so that stand-ins for those miss nothing.

    That rules out decorators, context managers, random numbers, global flags, tests of types, and handlers, which
    would hide what a stand-in refuses.
    """
    if not isinstance(function, types.FunctionType):
        is_error = isinstance(function, type) and issubclass(function, Exception)
        return is_error or function is hasattr or function is getattr
    code, names = function.__code__, vars(builtins) | function.__globals__
    if function in callers or code.co_freevars or "__class__" in code.co_names:
        return False
    for step in dis.get_instructions(code):
        if step.opname in ("IMPORT_NAME", "STORE_GLOBAL", "MAKE_FUNCTION", "SETUP_FINALLY", "PUSH_EXC_INFO"):
            return False
        if step.opname == "LOAD_GLOBAL" and not _is_self_contained(names.get(step.argval), (*callers, function)):
            return False
    return not _tests_identity(code, is_forward=not callers)


def _tests_identity(code: types.CodeType, is_forward: bool) -> bool:
    """No stand-in notices an `is`. So it may only ask whether an attribute or an argument of `forward` is None."""
    steps = list(dis.get_instructions(code))
    stored = {name for step in steps if "STORE_FAST" in step.opname for name in step.argrepr.split(", ")}
    arguments = set(code.co_varnames[: code.co_argcount]) - stored if is_forward else set()
    for at, step in enumerate(steps):
        if step.opname == "IS_OP":
            if (steps[at - 1].opname, steps[at - 1].argval) != ("LOAD_CONST", None):
                return True
            tested = steps[at - 2]
        elif step.opname.endswith("_NONE"):
            tested = steps[at - 1]
        else:
            continue
        if tested.opname != "LOAD_ATTR" and not (tested.opname.startswith("LOAD_FAST") and tested.argval in arguments):
            return True
    return False
