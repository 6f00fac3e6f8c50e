"""What fitting Gaussians to photos takes beside the rasterizer."""

from ._adam import SparseGaussianAdam, adam_step
from ._gaussians import covariances, first_log_scales, harmonics, neighbour_spacing
from ._loss import image_loss, ssim, ssim_map
from ._mcmc import add_noise, relocation

__all__ = [
    "SparseGaussianAdam",
    "adam_step",
    "add_noise",
    "covariances",
    "first_log_scales",
    "harmonics",
    "image_loss",
    "neighbour_spacing",
    "relocation",
    "ssim",
    "ssim_map",
]
