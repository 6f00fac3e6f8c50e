"""The two moves of "3D Gaussian Splatting as Markov Chain Monte Carlo"."""

import torch

from .. import ops
from .._checks import INTEGERS, require
from ._in_place import run_in_place

MOST_COPIES = 51


@torch.no_grad()
def relocation(
    opacities: torch.Tensor, scales: torch.Tensor, copies: torch.Tensor, least_opacity: float = 0.0
) -> tuple[torch.Tensor, torch.Tensor]:
    """The opacities [N] and scales [N, 3] at which so many `copies` [N] of each Gaussian look like the one.

    The values are activated ones. `copies` count as 1 to 51.
    """
    require("copies", copies, dtype=INTEGERS, shape=("N",))
    ratios = copies.clamp(1, MOST_COPIES).int()
    return ops.mcmc_relocation(opacities=opacities, scales=scales, ratios=ratios, least_opacity=least_opacity)


@torch.no_grad()
def add_noise(
    means: torch.Tensor,
    log_scales: torch.Tensor,
    quats: torch.Tensor,
    logit_opacities: torch.Tensor,
    strength: float,
    *,
    threshold: float = 0.005,
    steepness: float = 100.0,
) -> None:
    """Moves `means` [N, 3] in place by strength * sigmoid(steepness * (threshold - opacity)) * covariance @ z.

    z is standard normal, and drawn by torch's generator.
    """
    require("means", means)
    require("logit_opacities", logit_opacities)
    dense = means.contiguous()
    stored = {"means": dense, "log_scales": log_scales, "quats": quats, "logit_opacities": logit_opacities.flatten()}
    noise = {"normals": torch.randn_like(means), "strength": strength, "threshold": threshold, "steepness": steepness}
    run_in_place("mcmc_noise", {**stored, **noise}, [dense], [means])
