"""Adam over a list of tensors."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from .._checks import require
from ._in_place import run_in_place


def _check_shapes(
    name: str, tensors: Sequence[torch.Tensor], parameters: Sequence[torch.Tensor], visible: torch.Tensor | None
) -> None:
    """The operator sees only their lengths."""
    if len(tensors) != len(parameters):
        raise ValueError(f"`{name}` has {len(tensors)} items, but must have {len(parameters)}")
    for index, (tensor, parameter) in enumerate(zip(tensors, parameters, strict=True)):
        require(f"{name}[{index}]", tensor, shape=None if tensor is parameter else parameter.shape)
        if tensor is parameter and visible is not None:
            require(f"{name}[{index}]", tensor, shape=(visible.shape[0], *tensor.shape[1:]))


@torch.no_grad()
def adam_step(
    parameters: Sequence[torch.Tensor],
    gradients: Sequence[torch.Tensor],
    exp_avg: Sequence[torch.Tensor],
    exp_avg_sq: Sequence[torch.Tensor],
    *,
    lr: float | torch.Tensor,
    step: int | torch.Tensor,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    visible: torch.Tensor | None = None,
) -> None:
    """Changes float32 parameters and their moments in place, and only their rows that are `visible` [N].

    `step` counts from 1, and 0 leaves out the correction for bias. It may be an int32 scalar on the device, and `lr` a
    float32 tensor there with a rate for each parameter: a replayed graph reads those anew.
    """
    if visible is not None:
        require("visible", visible, dtype=(torch.bool, torch.uint8, torch.int32), shape=("N",))
        visible = visible.view(torch.uint8) if visible.dtype == torch.bool else visible
    lists = {"parameters": parameters, "gradients": gradients, "exp_avg": exp_avg, "exp_avg_sq": exp_avg_sq}
    for name, tensors in lists.items():
        _check_shapes(name, tensors, parameters, visible)
    scalars = {
        "rates" if isinstance(lr, torch.Tensor) else "rate": lr,
        "device_step" if isinstance(step, torch.Tensor) else "step": step,
        "beta1": betas[0],
        "beta2": betas[1],
        "epsilon": eps,
    }
    dense = {name: [tensor.contiguous() for tensor in tensors] for name, tensors in lists.items()}
    changed = [*dense["parameters"], *dense["exp_avg"], *dense["exp_avg_sq"]]
    run_in_place("adam", {**dense, **scalars, "visible": visible}, changed, [*parameters, *exp_avg, *exp_avg_sq])


class SparseGaussianAdam(torch.optim.Adam):
    """Inria's optimizer: Adam on the visible Gaussians alone, with no correction for bias."""

    def __init__(self, params: Iterable[Any], lr: float, eps: float) -> None:
        super().__init__(params, lr=lr, eps=eps)

    def step(self, visibility: torch.Tensor, N: int) -> None:  # type: ignore[override]
        """`visibility` is bool [N], and each parameter is [N, ...]."""
        require("visibility", visibility, shape=(N,))
        for group in self.param_groups:
            parameters = [each for each in group["params"] if each.grad is not None]
            if not parameters:
                continue
            states = [self._state_of(each) for each in parameters]
            adam_step(
                parameters,
                [each.grad for each in parameters],
                [state["exp_avg"] for state in states],
                [state["exp_avg_sq"] for state in states],
                lr=float(group["lr"]),
                step=0,
                betas=group["betas"],
                eps=group["eps"],
                visible=visibility,
            )

    def _state_of(self, parameter: torch.Tensor) -> dict[str, torch.Tensor]:
        """As torch's Adam has it, since densification slices and swaps the moments by name."""
        state: dict[str, torch.Tensor] = self.state[parameter]
        if not state:
            zeros = torch.zeros_like(parameter, memory_format=torch.contiguous_format)
            state.update(step=torch.tensor(0.0, device="cpu"), exp_avg=zeros, exp_avg_sq=zeros.clone())
        return state
