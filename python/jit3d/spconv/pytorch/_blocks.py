"""Fuses the BatchNorm1d layers that a block calls by hand, by running a plan in place of its `forward`."""

import functools
import hashlib
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import nn

from ..._autograd import is_unobserved
from ._block_tracing import FUSIBLE, Node, Trace, call, features_of, observed, replaced, trace_of
from ._norm import ACTIVATIONS, NORMS, can_absorb, is_plain, normalise
from .conv import SparseConvolution
from .core import SparseConvTensor

Model = TypeVar("Model", bound=nn.Module)

_PLAN = "_jit3d_plan"
_NOTHING = Node()  # for a residual or an activation that is absent


class Step(NamedTuple):
    """Values are numbered: None, the attributes that were read, the arguments, and then each step's result."""

    function: Callable[..., Any]
    operands: tuple[int, ...]
    last_uses: tuple[int, ...]


class Plan(NamedTuple):
    source: str  # the `_fingerprint` of the `forward` that it follows
    seen: tuple[tuple[str, object], ...]  # each attribute that `forward` read: its value, or a layer's class
    argument_types: tuple[type, ...]
    steps: tuple[Step, ...]


def fuse(model: Model) -> Model:
    """Lets a model's blocks fuse the BatchNorm1d layers that they call with the sums and activations that follow.

    A block is any module whose `forward` only calls layers and adds or multiplies features. It runs as written whenever
    a hook, a tracer or a changed attribute could show the difference. Returns the model, whose parameters and
    `state_dict` stay as they are.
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
    source = _fingerprint(forward)

    @functools.wraps(forward)
    def planned(block: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        plan: Any = is_unobserved() and not keywords and vars(block).get(_PLAN)
        applies = plan and plan.source == source and tuple(map(type, arguments)) == plan.argument_types
        if applies and (attributes := _if_unchanged(block, plan)):
            return _run(plan, [None, *attributes, *arguments])
        return forward(block, *arguments, **keywords)

    setattr(planned, _PLAN, planned)
    return planned


def _fingerprint(forward: Callable[..., Any]) -> str:
    code = forward.__code__
    return hashlib.sha256(repr((code.co_code, code.co_names, code.co_consts)).encode()).hexdigest()


def _if_unchanged(block: nn.Module, plan: Plan) -> list[Any] | None:
    attributes, modules = [], block._modules
    for name, then in plan.seen:
        value: Any = modules.get(name)
        if type(value) is not then:
            now = observed(value := getattr(block, name, ...))
            if type(now) is not type(then) or now != then:
                return None
        if then in FUSIBLE and not is_plain(value, FUSIBLE):
            return None
        attributes.append(value)
    return attributes


def _run(plan: Plan, values: list[Any]) -> Any:
    for function, operands, last_uses in plan.steps:
        values.append(function(*[values[number] for number in operands]))
        for number in last_uses:
            values[number] = None
    return values[-1]


def _normalised(norm: nn.Module, features: Any, residual: torch.Tensor | None, activation: nn.Module | None) -> Any:
    absorbed = activation if activation is not None and can_absorb(activation) else None
    if residual is not None and type(absorbed) is nn.LeakyReLU and not absorbed.inplace and torch.is_grad_enabled():
        absorbed = None  # torch's lets the result be changed in place, but the operator would save it
    result = normalise(norm, features, residual, absorbed)
    if result is None:
        result, absorbed = norm(features) if residual is None else norm(features) + residual, None
    return result if activation is None or absorbed is activation else activation(result)


# ---- Planning ----


def _plan_of(block: nn.Module) -> Plan | None:
    forward: Any = type(block).forward
    is_ours = getattr(forward, _PLAN, None) is forward  # and no decorator that has copied its attributes
    forward = forward.__wrapped__ if is_ours else forward
    trace = trace_of(block, forward)
    if not trace or not (norms := [step for step in trace.steps if _calls(step, NORMS)]):
        return None
    for step in reversed(trace.steps.copy()):
        if step.function in (features_of, replaced) and not _users(trace, step):
            trace.steps.remove(step)
    for norm in reversed(norms):  # of two that meet in a sum, the later one need not wait for it
        _fuse_from(trace, norm)

    attributes = [trace.layers.get(name, Node()) for name in trace.seen]
    numbers = {node: number for number, node in enumerate([_NOTHING, *attributes, *trace.arguments, *trace.steps])}
    steps = []
    for step in trace.steps:
        assert step.function
        last_uses = [numbers[each] for each in step.operands if each.function and _users(trace, each)[-1] is step]
        steps.append(Step(step.function, tuple(numbers[each] for each in step.operands), tuple(last_uses)))
    argument_types = (SparseConvTensor,) * len(trace.arguments)
    return Plan(_fingerprint(forward), tuple(trace.seen.items()), argument_types, tuple(steps))


def _fuse_from(trace: Trace, norm: Node) -> None:
    """The chain's last step takes the work of all."""
    chain, residual, activation = [norm], _NOTHING, _NOTHING
    match _users(trace, norm):
        case [Node(function=operator.add) as total] if _can_wait(trace, norm, total):
            chain.append(total)
            (residual,) = (each for each in total.operands if each is not norm)
    match _users(trace, chain[-1]):
        case [user] if _calls(user, ACTIVATIONS) and not _layers_between(trace, chain[-1], user):
            chain.append(user)
            activation = user.operands[0]
    *absorbed, last = chain
    last.function, last.operands = _normalised, (*norm.operands, residual, activation)
    trace.steps = [step for step in trace.steps if step not in absorbed]


def _can_wait(trace: Trace, norm: Node, total: Node) -> bool:
    """Whether no layer in between, such as a shortcut's, could change its input in place or its statistics."""
    layer, features = norm.operands
    if not (between := _layers_between(trace, norm, total)):
        return True
    is_shared = any(module is layer.layer for each in between for module in each.modules())
    if is_shared or features.function is not features_of or _users(trace, features) != [norm]:
        return False
    (source,) = features.operands
    is_new = source.function is call and isinstance(source.operands[0].layer, SparseConvolution)
    return is_new and [user for user in _users(trace, source) if user.function is not replaced] == [features]


def _calls(step: Node, kinds: dict[type, Any]) -> bool:
    return step.function is call and type(step.operands[0].layer) in kinds


def _users(trace: Trace, node: Node) -> list[Node]:
    return [step for step in trace.steps for operand in step.operands if operand is node]


def _layers_between(trace: Trace, first: Node, last: Node) -> list[nn.Module]:
    between = trace.steps[trace.steps.index(first) + 1 : trace.steps.index(last)]
    return [each.layer for step in between for each in step.operands if each.layer is not None]
