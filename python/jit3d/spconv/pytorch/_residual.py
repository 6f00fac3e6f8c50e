"""Finds the residual blocks that call their dense layers by hand, by running each `forward` on stand-ins."""

import builtins
import dataclasses
import dis
import functools
import types
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

from torch import nn

from ..._autograd import is_unobserved
from ._norm import ACTIVATIONS, NORMS, can_absorb, is_plain, normalise
from .conv import SparseConvolution
from .core import SparseConvTensor
from .modules import is_spconv_module, run_layers

Model = TypeVar("Model", bound=nn.Module)
Names = tuple[str, ...]

_PLAN = "_jit3d_residual"


class ResidualPlan(NamedTuple):
    """activation(norm(body(x)) + shortcut(x)), by the names of the block's layers."""

    body: Names
    norm: str
    shortcut: Names
    activation: str
    seen: tuple[tuple[str, object], ...]  # each attribute that `forward` read: its value, or a layer's class


def fuse(model: Model) -> Model:
    """Lets the residual blocks of a model fuse their BatchNorm1d layers with the sums and activations that follow.

    A block is any module whose `forward` does nothing else. It runs as written whenever a hook, a tracer or a changed
    attribute could show the difference. Returns the model, whose parameters and `state_dict` stay as they are.
    """
    for module in model.modules():
        if any(type(child) in NORMS for child in module.children()) and (plan := _plan_of(module)):
            vars(module)[_PLAN] = plan
            if not hasattr(type(module).forward, _PLAN):
                type(module).forward = _following_plans(type(module).forward)
    return model


# ---- Running ----


def _following_plans(forward: Callable[..., Any]) -> Callable[..., Any]:
    """The class gets this, since DataParallel's replicas would share a method that is bound to one block."""

    @functools.wraps(forward)
    def call(block: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and not keywords and type(arguments[0]) is SparseConvTensor and is_unobserved():
            plan = vars(block).get(_PLAN)
            if plan and arguments[0].indices.shape[0] and (layers := _layers_if_unchanged(block, plan)):
                return _run(plan, layers, arguments[0])
        return forward(block, *arguments, **keywords)

    setattr(call, _PLAN, call)
    return call


def _observed(value: object) -> object:
    return type(value) if isinstance(value, nn.Module) else value


def _layers_if_unchanged(block: nn.Module, plan: ResidualPlan) -> dict[str, Any] | None:
    layers: dict[str, Any] = {}
    modules = block._modules
    for name, then in plan.seen:
        if type(module := modules.get(name)) is then:
            layers[name] = module
        elif type(now := _observed(value := getattr(block, name, ...))) is type(then) and now == then:
            layers[name] = value
        else:
            return None
    return layers if is_plain(layers[plan.norm], NORMS) else None  # a hook would see it run after the shortcut


def _run(plan: ResidualPlan, layers: dict[str, Any], input: SparseConvTensor) -> Any:
    output = run_layers([layers[name] for name in plan.body], input, is_free=True)
    residual = (run_layers([layers[name] for name in plan.shortcut], input, True) if plan.shortcut else input).features
    norm, activation = layers[plan.norm], layers[plan.activation]
    fused = normalise(norm, output.features, residual, activation) if can_absorb(activation) else None
    return output.replace_feature(activation(norm(output.features) + residual) if fused is None else fused)


# ---- Finding a block's plan ----


def _refuse(*_: object) -> NoReturn:
    raise NotImplementedError("this is no plain residual block")


@dataclasses.dataclass(eq=False)
class _Features:
    """Stands for what a sequence of layers makes of the input, or for the sum of two such and the layers after it."""

    layers: Names
    sites: object
    summed: "tuple[_Features, _Features] | None" = None

    __bool__ = __getattr__ = __eq__ = __iadd__ = _refuse

    def dim(self) -> int:
        return 2

    def __add__(self, other: object) -> "_Features":
        if not isinstance(other, _Features) or self.summed is not None or other.summed is not None:
            _refuse()
        main, shortcut = sorted((self, other), key=lambda each: -len(each.layers))
        return _Features((), main.sites, (main, shortcut))


class _Sparse(SparseConvTensor):
    __getattr__ = _refuse

    def __init__(self, features: _Features) -> None:
        vars(self)["_features"] = features

    __setattr__ = __add__ = __radd__ = _refuse

    def replace_feature(self, feature: Any) -> "_Sparse":
        if not isinstance(feature, _Features) or feature.sites is not vars(self)["_features"].sites:
            _refuse()
        return _Sparse(feature)


class _Block:
    """Stands for `self`."""

    def __init__(self, block: nn.Module, seen: dict[str, object], calls: list[str]) -> None:
        vars(self)["_trace"] = block, seen, calls

    __setattr__ = _refuse

    def __getattr__(self, name: str) -> object:
        block, seen, calls = vars(self)["_trace"]
        value = getattr(block, name, ...)
        if not (value is None or isinstance(value, nn.Module | bool | int | float | str)):
            _refuse()
        seen[name] = _observed(value)
        return _Layer(name, value, calls) if isinstance(value, nn.Module) else value


class _Layer:
    def __init__(self, name: str, module: nn.Module, calls: list[str]) -> None:
        vars(self)["_trace"] = name, module, calls

    __bool__ = __getattr__ = __setattr__ = _refuse

    def __call__(self, input: Any) -> object:
        name, module, calls = vars(self)["_trace"]
        calls.append(name)
        if is_spconv_module(module) and isinstance(input, _Sparse):
            features: Any = input.features
            return _Sparse(_Features((*features.layers, name), object(), features.summed))
        if not is_spconv_module(module) and isinstance(input, _Features):
            return _Features((*input.layers, name), input.sites, input.summed)
        _refuse()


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
    return True


def _plan_of(block: nn.Module) -> ResidualPlan | None:
    seen: dict[str, object] = {}
    calls: list[str] = []
    forward: Any = type(block).forward
    if (
        hasattr(forward, _PLAN) and getattr(forward, _PLAN) is forward
    ):  # ours, and no decorator that has copied its attributes
        forward = forward.__wrapped__
    if not _is_self_contained(forward):
        return None
    try:
        stand_in: Any = _Block(block, seen, calls)
        result = forward(stand_in, _Sparse(_Features((), object())))
        (main, shortcut), (activation,) = result.features.summed, result.features.layers
        *body, norm = main.layers
    except Exception:  # the user's code may fail in any way on a stand-in
        return None
    kinds: list[Any] = [seen[name] for name in body]
    is_residual = (
        type(result) is _Sparse
        and calls == [*body, norm, *shortcut.layers, activation]
        and seen[norm] in NORMS
        and seen[activation] in ACTIVATIONS
        and all(issubclass(kind, SparseConvolution) or kind in NORMS or kind in ACTIVATIONS for kind in kinds)
    )
    return ResidualPlan(tuple(body), norm, shortcut.layers, activation, tuple(seen.items())) if is_residual else None
