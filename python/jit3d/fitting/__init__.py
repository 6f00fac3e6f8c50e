"""What fitting Gaussians to photos takes beside the rasterizer."""

from ._adam import adam_step
from ._loss import image_loss, ssim, ssim_map

__all__ = [
    "adam_step",
    "image_loss",
    "ssim",
    "ssim_map",
]
