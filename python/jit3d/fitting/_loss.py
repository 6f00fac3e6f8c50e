"""L1 and SSIM between batches of images."""

from typing import Any, Literal

import torch

from .. import ops
from .._checks import FLOATS, device_of, require

Padding = Literal["same", "valid"]

BORDER = 5


def _as_stored(images: torch.Tensor) -> tuple[torch.Tensor, bool]:
    """With the channels last if they are so in memory, which saves a copy."""
    channels_last = images.stride(1) == 1 and images.stride(3) != 1
    return images.permute(0, 2, 3, 1) if channels_last else images, channels_last


def _arguments(image: torch.Tensor, target: torch.Tensor, padding: Padding) -> dict[str, Any]:
    device = device_of("image", image)
    require("image", image, dtype=FLOATS, shape=("B", "C", "H", "W"))
    require("target", target, dtype=(*FLOATS, torch.uint8), shape=image.shape, device=device)
    if padding not in ("same", "valid"):
        raise ValueError(f"`padding` is {padding!r}, but must be 'same' or 'valid'")
    image, channels_last = _as_stored(image.float())
    target, target_channels_last = _as_stored(target.float() if target.is_floating_point() else target)
    layouts = {"channels_last": channels_last, "target_channels_last": target_channels_last}
    return {"image": image, "target": target, "padding": padding, **layouts}


def image_loss(
    image: torch.Tensor, target: torch.Tensor, ssim_weight: float = 0.2, padding: Padding = "same"
) -> torch.Tensor:
    """(1 - ssim_weight) * L1 + ssim_weight * (1 - SSIM) of images [B, C, H, W], differentiable by the first.

    Their values are in 0..1, or 0..255 in a uint8 `target`. "valid" leaves a border of 5 out of SSIM's mean.
    """
    return ops.image_loss(**_arguments(image, target, padding), ssim_weight=ssim_weight).loss


def ssim(image: torch.Tensor, target: torch.Tensor, padding: Padding = "same") -> torch.Tensor:
    """The mean SSIM alone."""
    mean = ops.image_loss(**_arguments(image, target, padding), ssim=True).ssim
    assert mean is not None
    return mean


def ssim_map(
    image: torch.Tensor, target: torch.Tensor, padding: Padding = "same", *, c1: float = 0.01**2, c2: float = 0.03**2
) -> torch.Tensor:
    """Each element's SSIM: [B, C, H, W], or [B, C, H - 10, W - 10] if "valid"."""
    values = ops.image_loss(**_arguments(image, target, padding), c1=c1, c2=c2, ssim_map=True).ssim_map
    assert values is not None
    return values[..., BORDER:-BORDER, BORDER:-BORDER] if padding == "valid" else values
