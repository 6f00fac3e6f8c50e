"""The package `fused_ssim`, for images. As there, only the first gets a gradient."""

import torch

from ..fitting import ssim, ssim_map
from ..fitting._loss import Padding
from ._lacking import lacking

allowed_padding = ["same", "valid"]


def fused_ssim(img1: torch.Tensor, img2: torch.Tensor, padding: Padding = "same", train: bool = True) -> torch.Tensor:
    return ssim(img1 if train else img1.detach(), img2.detach(), padding)


class FusedSSIMMap:
    @staticmethod
    def apply(
        C1: float,
        C2: float,
        img1: torch.Tensor,
        img2: torch.Tensor,
        padding: Padding = "same",
        train: bool = True,
        spatial_dims: int = 2,
    ) -> torch.Tensor:
        if spatial_dims != 2:
            raise NotImplementedError(f"`spatial_dims` is {spatial_dims}, but jit3d has SSIM only for images")
        return ssim_map(img1 if train else img1.detach(), img2.detach(), padding, c1=C1, c2=C2)


__getattr__ = lacking("fused_ssim")
