"""The functions by which gsplat's `MCMCStrategy` and `SelectiveAdam` reach its extension, and its harmonics."""

import inspect
import math
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import torch
from torch.nn.functional import pad

from .. import fitting
from .._checks import require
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


def _camera_centres(viewmats: torch.Tensor) -> torch.Tensor:
    return -(viewmats[..., :3, :3] * viewmats[..., :3, 3:]).sum(-2)


def _spherical_harmonics_of_views(
    degrees_to_use: int,
    means: torch.Tensor,
    viewmats: torch.Tensor,
    coeffs: torch.Tensor,
    masks: torch.Tensor | None = None,
    batch_ids: torch.Tensor | None = None,
    camera_ids: torch.Tensor | None = None,
    gaussian_ids: torch.Tensor | None = None,
    viewmats_rs: torch.Tensor | None = None,
) -> torch.Tensor:
    """As in 1.6: [..., C, N, D] from `coeffs` [N, K, D]; or with the ids, [nnz, D] from [nnz, K, D]."""
    centres = _camera_centres(viewmats)
    if viewmats_rs is not None:
        centres = (centres + _camera_centres(viewmats_rs)) / 2
    if batch_ids is None and camera_ids is None and gaussian_ids is None:
        directions = means[..., None, :, :] - centres[..., None, :]
    elif batch_ids is None or camera_ids is None or gaussian_ids is None:
        raise ValueError("give all of `batch_ids`, `camera_ids` and `gaussian_ids`, or none")
    else:
        means, centres = (each[None].flatten(0, -3) for each in (means, centres))
        directions = means[batch_ids, gaussian_ids] - centres[batch_ids, camera_ids]
    require("coeffs", coeffs, shape=(directions.shape[-2], "K", "D"))
    channels = coeffs.shape[-1]
    padded = pad(coeffs, (0, -channels % 3)) if channels % 3 else coeffs
    triples = padded.expand(*directions.shape[:-1], -1, -1).split(3, -1)
    return torch.cat([fitting.harmonics(degrees_to_use, directions, each, masks) for each in triples], -1)[
        ..., :channels
    ]


def spherical_harmonics_l0(sh0: torch.Tensor) -> torch.Tensor:
    require("sh0", sh0, shape=("N", 1, "D"))
    return sh0[:, 0].float() / math.sqrt(4 * math.pi)


def spherical_harmonics_l1_plus(
    degrees_to_use: int,
    means: torch.Tensor,
    viewmats: torch.Tensor,
    shN: torch.Tensor,
    masks: torch.Tensor | None = None,
    batch_ids: torch.Tensor | None = None,
    camera_ids: torch.Tensor | None = None,
    gaussian_ids: torch.Tensor | None = None,
    viewmats_rs: torch.Tensor | None = None,
) -> torch.Tensor:
    coeffs, ids = pad(shN, (0, 0, 1, 0)), (batch_ids, camera_ids, gaussian_ids)
    return _spherical_harmonics_of_views(degrees_to_use, means, viewmats, coeffs, masks, *ids, viewmats_rs)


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
    "spherical_harmonics": [spherical_harmonics, _spherical_harmonics_of_views],
    "spherical_harmonics_l0": [spherical_harmonics_l0],
    "spherical_harmonics_l1_plus": [spherical_harmonics_l1_plus],
}


def _parameters(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters)


def adapt(module: ModuleType) -> None:
    """Replaces those functions in a module of gsplat's. It may be called again."""
    members = vars(module)
    for name, forms in _STAND_INS.items():
        if callable(original := members.get(name)):
            members[name] = next((form for form in forms if _parameters(original) <= _parameters(form)), original)
