"""mmcv's sigmoid focal loss, in torch's operators. On a GPU, mmdetection3d's detectors cannot train without it."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ..._checks import require
from .._outputs import store

__all__ = ["sigmoid_focal_loss_backward", "sigmoid_focal_loss_forward"]


def _signs_and_scales(input: Tensor, target: Tensor, weight: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
    """A sign is 1 in the target's column and -1 in the others. A target past the last column is the background."""
    require("input", input, shape=("N", "C"))
    require("target", target, dtype=torch.int64, shape=(len(input),), device=input.device)
    is_target = target[:, None] == torch.arange(input.shape[1], device=input.device)
    scales = torch.where(is_target, alpha, 1 - alpha)
    return torch.where(is_target, 1.0, -1.0), scales * weight[target, None] if weight.numel() else scales


def sigmoid_focal_loss_forward(
    input: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    signs, scales = _signs_and_scales(input, target, weight, alpha)
    margins = signs * input
    store("output", output, -scales * (-margins).sigmoid() ** gamma * logsigmoid(margins))


def sigmoid_focal_loss_backward(
    input: Tensor, target: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    signs, scales = _signs_and_scales(input, target, weight, alpha)
    margins = signs * input
    wrong = (-margins).sigmoid()
    slopes = wrong**gamma * (gamma * margins.sigmoid() * logsigmoid(margins) - wrong)
    store("grad_input", grad_input, signs * scales * slopes)
