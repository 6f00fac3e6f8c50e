"""A declared operator on torch's tensors: the launch, and autograd through its backward operator."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from ._autograd import (
    NO_SECOND_DERIVATIVE,
    PLAIN_TENSORS,
    Gradients,
    ReverseOnly,
    Saved,
    first_order,
    quick_apply,
    refuse_tangents,
)
from ._declaration import GRADIENT, Arguments, Declaration
from ._formulas import Scope, names_in
from ._handle import Handle
from ._runtime import DTYPE_CODES
from ._tracing import is_traced

operators: dict[str, "Operator"] = {}

_PLAIN_OR_NONE = {*PLAIN_TENSORS, type(None)}
_is_deterministic = torch._C._get_deterministic_algorithms


class Operator:
    """Its `call` is what users get. `call_registered` is the same through torch.library, and is set from there."""

    call_registered: Any

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        parameters = declaration.parameters.values()
        self._parameters = set(declaration.parameters)
        self._tensors = [each.name for each in parameters if each.kind == "tensor" and each.is_read]
        self._first_input = next((name for name in self._tensors if name not in declaration.narrowed), "")
        self._results, self._results_type = declaration.results, declaration.results_type
        self._needs_dispatcher = any(each.kind == "list" or (each.is_read and each.is_written) for each in parameters)
        self.has_backward_field = declaration.backward is not None and "backward" in declaration.arguments

        # What the backward operator takes of a call, and what it gets from upstream.
        theirs = list(declaration.backward.parameters.values()) if declaration.backward else []
        ours = declaration.arguments | declaration.parameters
        shared = [each for each in theirs if each.name in ours and not each.is_result]
        self._kept = [each.name for each in shared if each.is_scalar or each.kind == "handle"]
        self._saved = [each.name for each in shared if each.name not in self._kept]
        self._saved_if = [each for each in shared if each.when not in (None, ours[each.name].when)]
        self._originals = [
            name for name in self._tensors if name in declaration.narrowed or name not in declaration.arguments
        ]
        self._obstacles = names_in(declaration.no_backward_if)
        self._reads_buffers = any(each.kind == "buffer" for each in shared)
        self.needs_every_upstream = any(
            each.name.startswith(GRADIENT) and each.is_read and not each.is_optional for each in theirs
        )

    def call(self, **arguments: Any) -> Any:
        is_registered = self._needs_dispatcher or is_traced(or_watched=True)
        return self.named(self.call_registered(arguments) if is_registered else self._call_eagerly(arguments))

    def named(self, results: Arguments) -> Any:
        if len(self._results) > 1:
            return tuple.__new__(self._results_type, map(results.get, self._results))
        return results.get(self._results[0]) if self._results else None

    def _call_eagerly(self, arguments: Arguments) -> Arguments:
        if not self._parameters.issuperset(arguments):
            self.declaration.refuse_strangers(arguments)
        tensors = [*map(arguments.get, self._tensors)]
        if not _PLAIN_OR_NONE.issuperset(map(type, tensors)) and any(map(_is_subclassed, tensors)):
            return self.call_registered(arguments)  # type: ignore[no-any-return]
        wanted = self.wanted(arguments)
        if not wanted:
            return self.run(arguments)
        if self.has_backward_field:
            arguments["backward"] = True
        return self.attach(arguments, wanted, self.run(arguments, with_scalars=True))

    def wanted(self, arguments: Arguments) -> Arguments:
        """The inputs that need gradients. Raises if one has a tangent."""
        if forward_ad._current_level >= 0:
            refuse_tangents(*[each for each in map(arguments.get, self._tensors) if isinstance(each, torch.Tensor)])
        if not torch.is_grad_enabled():
            return {}
        given = [name for name in self._tensors if name in arguments]
        return {name: arguments[name] for name in given if getattr(arguments[name], "requires_grad", False)}

    # ---- The launch ----

    def complete(self, arguments: Arguments) -> None:
        """Asks for the results that the backward operator reads."""
        declaration = self.declaration
        for name in declaration.saved_results:
            argument = declaration.arguments[name]
            arguments[name] = argument.when is None or Scope(declaration, arguments, DTYPE_CODES).allows(argument)

    def run(
        self,
        arguments: Arguments,
        with_scalars: bool = False,
        deterministic: bool | None = None,
        zeroes_buffers: bool = False,
    ) -> Arguments:
        """Outside autograd. With the scalars come the inputs that were narrowed."""
        declaration, narrowed = self.declaration, {}
        if declaration.saved_results:
            self.complete(arguments)
        for name in declaration.narrowed:
            tensor, like = arguments.get(name), arguments.get(self._first_input)
            if isinstance(tensor, torch.Tensor) and isinstance(like, torch.Tensor) and tensor.dtype is torch.float32:
                narrowed[name] = tensor if like.dtype is torch.float32 else tensor.detach().to(like.dtype)
        results = declaration.launch(
            arguments | narrowed if narrowed else arguments, with_scalars, deterministic, zeroes_buffers
        )
        for name in declaration.handles:
            handle = Handle(declaration.name, name, arguments)
            handle.keep(declaration, results)
            results[name] = handle
        return results | narrowed if narrowed and with_scalars else results

    # ---- Autograd ----

    def attach(self, arguments: Arguments, wanted: Arguments, results: Arguments) -> Arguments:
        """Makes the results of `run` differentiable by the `wanted` inputs."""
        names = [name for name in self._results if name in results and _is_differentiable(results[name])]
        if names:
            attached = _attach(self, arguments, results, names, tuple(wanted), *wanted.values())
            results.update(zip(names, attached, strict=True))
        return results

    def remember(
        self,
        ctx: Any,
        arguments: Arguments,
        results: Arguments,
        wanted: tuple[str, ...],
        watched: Sequence[torch.Tensor] = (),
    ) -> None:
        """`results` have the scalars too. The `watched` tensors are saved only so that a change to them raises."""
        declaration, known = self.declaration, arguments | results
        ctx.set_materialize_grads(self.needs_every_upstream)
        ctx.refusal = self._refusal(arguments, wanted)
        if ctx.refusal:
            return
        for argument in self._saved_if:
            if not Scope(declaration, known, DTYPE_CODES, infers=False).allows(argument):
                known[argument.name] = None
        ctx.saved_names = [name for name in self._saved if name in known and isinstance(known[name], torch.Tensor)]
        ctx.save_for_backward(*map(known.get, ctx.saved_names), *watched)
        ctx.kept = kept = {name: known[name] for name in self._kept if name in known}
        for name in wanted:
            kept[declaration.gradients[name]] = True
            if name in declaration.narrowed:
                kept[f"f32_{GRADIENT}{name}"] = arguments[name].dtype is torch.float32
        ctx.originals = [arguments[name] for name in self._originals if name in wanted]
        ctx.deterministic = _is_deterministic() if self._reads_buffers else None  # another context lays them out anew

    def _refusal(self, arguments: Arguments, wanted: tuple[str, ...]) -> str:
        declaration = self.declaration
        if declaration.is_backward:
            return NO_SECOND_DERIVATIVE
        for name in wanted:
            if name not in declaration.gradients:
                return f"{declaration.name} has no gradient for `{name}`: detach it"
        if not self._obstacles.isdisjoint(arguments) and Scope(declaration, arguments, DTYPE_CODES).evaluate(
            declaration.no_backward_if
        ):
            return f"{declaration.name} has no gradient with these options: apply them outside it"
        return ""

    def pull_back(self, ctx: Any, saved: Saved, upstream: Arguments, is_registered: bool) -> Arguments:
        """The gradients, by the names of the backward operator's results."""
        if ctx.refusal:
            raise NotImplementedError(ctx.refusal)
        assert self.declaration.backward is not None
        backward = operators[self.declaration.backward.name]
        arguments = ctx.kept.copy()
        arguments.update(zip(ctx.saved_names, saved, strict=False))
        for name, gradient in upstream.items():
            arguments[GRADIENT + name] = gradient
        if not is_registered:
            return backward.run(arguments, deterministic=ctx.deterministic)
        arguments = {name: arguments[name] for name in arguments.keys() & backward._parameters}
        return backward.call_registered(arguments, ctx.deterministic)  # type: ignore[no-any-return]


def _is_subclassed(tensor: object) -> bool:
    return type(tensor) not in PLAIN_TENSORS and isinstance(tensor, torch.Tensor)


def _is_differentiable(result: object) -> bool:
    return isinstance(result, torch.Tensor) and result.is_floating_point()


class _Attach(ReverseOnly):
    """Puts results that exist already in the graph, so that the device works while autograd keeps its books."""

    @staticmethod
    def forward(
        ctx: Any,
        operator: Operator,
        arguments: Arguments,
        results: Arguments,
        names: list[str],
        wanted: tuple[str, ...],
        *inputs: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        ctx.operator, ctx.names, ctx.wanted = operator, names, wanted
        operator.remember(ctx, arguments, results, wanted)
        return tuple(results[name] for name in names)

    @staticmethod
    @first_order
    def backward(ctx: Any, saved: Saved, *upstream: torch.Tensor | None) -> Gradients:
        gradients = ctx.operator.pull_back(ctx, saved, dict(zip(ctx.names, upstream, strict=True)), is_traced())
        return None, None, None, None, None, *[gradients.get(GRADIENT + name) for name in ctx.wanted]


_attach = quick_apply(_Attach)
