"""The functions by which gsplat's `MCMCStrategy` and `SelectiveAdam` reach its extension, and its harmonics."""

import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import torch

from .. import fitting
from ..fitting._mcmc import MOST_COPIES


def adam(
    param: torch.Tensor,
    param_grad: torch.Tensor,
    exp_avg: torch.Tensor,
    exp_avg_sq: torch.Tensor,
    valid: torch.Tensor | None,
    lr: float,
    b1: float,
    b2: float,
    eps: float,
) -> None:
    lists = [param], [param_grad], [exp_avg], [exp_avg_sq]
    fitting.adam_step(*lists, lr=float(lr), step=0, betas=(b1, b2), eps=eps, visible=valid)


def quat_scale_to_covar_preci(
    quats: torch.Tensor,
    scales: torch.Tensor,
    compute_covar: bool = True,
    compute_preci: bool = True,
    triu: bool = False,
) -> tuple[torch.Tensor | None, torch.Tensor | None]:
    return (
        fitting.covariances(quats, scales, triangle=triu) if compute_covar else None,
        fitting.covariances(quats, scales, triangle=triu, inverse=True) if compute_preci else None,
    )


def spherical_harmonics(
    degrees_to_use: int, dirs: torch.Tensor, coeffs: torch.Tensor, masks: torch.Tensor | None = None
) -> torch.Tensor:
    return fitting.harmonics(degrees_to_use, dirs, coeffs, masks)


def compute_relocation(
    opacities: torch.Tensor, scales: torch.Tensor, ratios: torch.Tensor, binoms: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    return _compute_relocation_with_floor(opacities, scales, ratios, binoms, 0.0)


def _compute_relocation_with_floor(
    opacities: torch.Tensor,
    scales: torch.Tensor,
    ratios: torch.Tensor,
    binoms: torch.Tensor,
    min_opacity: float = 0.005,
) -> tuple[torch.Tensor, torch.Tensor]:
    """As in 1.6. Only the size of `binoms` counts, to which `ratios` are limited in place."""
    if len(binoms) > MOST_COPIES:
        raise ValueError(f"`binoms` has {len(binoms)} rows, but may have {MOST_COPIES} at most")
    return fitting.relocation(opacities, scales, ratios.clamp_(1, len(binoms)), min_opacity)


def inject_noise_to_position(
    params: Mapping[str, torch.Tensor],
    optimizers: object,
    state: object,
    noise_scale: float | None = None,
    *,
    scaler: float | None = None,
    t: float = 0.005,
    k: float = 100.0,
) -> None:
    """`noise_scale` was `scaler` until 1.6."""
    strength = scaler if noise_scale is None else noise_scale
    if strength is None or scaler not in (None, strength):
        raise ValueError("give one of `noise_scale` and `scaler`")
    stored = params["means"], params["scales"], params["quats"], params["opacities"]
    fitting.add_noise(*stored, float(strength), threshold=t, steepness=k)


# For each of gsplat's names, the forms of ours. One serves if it has all of the original's parameters.
_STAND_INS: dict[str, list[Callable[..., Any]]] = {
    "adam": [adam],
    "compute_relocation": [compute_relocation, _compute_relocation_with_floor],
    "inject_noise_to_position": [inject_noise_to_position],
    "quat_scale_to_covar_preci": [quat_scale_to_covar_preci],
    "spherical_harmonics": [spherical_harmonics],
}


def _parameters(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters)


def adapt(module: ModuleType) -> None:
    """Replaces those functions in a module of gsplat's. It may be called again."""
    members = vars(module)
    for name, forms in _STAND_INS.items():
        if callable(original := members.get(name)):
            members[name] = next((form for form in forms if _parameters(original) <= _parameters(form)), original)
