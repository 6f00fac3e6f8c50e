"""Adam over a list of tensors."""

from collections.abc import Sequence

import torch

from .. import ops
from .._checks import require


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
    """Changes contiguous float32 parameters and their moments in place, and only their rows that are `visible` [N].

    `step` counts from 1, and 0 leaves out the correction for bias. It may be an int32 scalar on the device, and `lr` a
    float32 tensor there with a rate for each parameter: a replayed graph reads those anew.
    """
    if visible is not None:
        require("visible", visible, dtype=(torch.bool, torch.uint8, torch.int32), shape=("N",))
        for index, parameter in enumerate(parameters):
            require(f"parameters[{index}]", parameter, shape=(len(visible), *parameter.shape[1:]))
        visible = visible.view(torch.uint8) if visible.dtype == torch.bool else visible
    ops.adam(
        parameters=list(parameters),
        gradients=[gradient.contiguous() for gradient in gradients],
        exp_avg=list(exp_avg),
        exp_avg_sq=list(exp_avg_sq),
        rate=1 if isinstance(lr, torch.Tensor) else lr,
        rates=lr if isinstance(lr, torch.Tensor) else None,
        step=0 if isinstance(step, torch.Tensor) else step,
        device_step=step if isinstance(step, torch.Tensor) else None,
        beta1=betas[0],
        beta2=betas[1],
        epsilon=eps,
        visible=visible,
    )
