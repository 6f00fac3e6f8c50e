"""What is computed for each Gaussian on its own."""

import torch

from .. import ops
from .._checks import FLOATS, device_of, require
from ..points import knn


def _rows(name: str, tensor: torch.Tensor, leading: torch.Size, *trailing: int | str) -> torch.Tensor:
    """As float32, with its leading axes made one."""
    device_of(name, tensor)
    require(name, tensor, dtype=FLOATS, shape=(*leading, *trailing))
    return tensor.float().reshape(leading.numel(), *tensor.shape[len(leading) :])


def _leading(name: str, tensor: torch.Tensor) -> torch.Size:
    require(name, tensor)
    return tensor.shape[:-1]


def covariances(
    quats: torch.Tensor, scales: torch.Tensor, *, inverse: bool = False, triangle: bool = False
) -> torch.Tensor:
    """[..., 3, 3] from quaternions [..., 4] of any length, w first, and standard deviations [..., 3].

    `inverse` gives precision matrices, and `triangle` only [..., 6]: xx, xy, xz, yy, yz, zz.
    """
    leading = _leading("quats", quats)
    matrices = ops.gaussian_covariances(
        quats=_rows("quats", quats, leading, 4),
        scales=_rows("scales", scales, leading, 3),
        inverse=inverse,
        triangle=triangle,
    )
    return matrices.view(*leading, *matrices.shape[1:])


def harmonics(
    degree: int, directions: torch.Tensor, coefficients: torch.Tensor, mask: torch.Tensor | None = None
) -> torch.Tensor:
    """[..., 3]: the sum of the harmonics up to `degree`, 4 at most, with coefficients [..., K, 3].

    Directions [..., 3] may have any length. Where the bool `mask` [...] is false, the result and the gradients are 0.
    """
    leading = _leading("directions", directions)
    if mask is not None:
        require("mask", mask, dtype=torch.bool, shape=leading)
    colors = ops.harmonics(
        degree=degree,
        directions=_rows("directions", directions, leading, 3),
        coefficients=_rows("coefficients", coefficients, leading, "K", 3),
        mask=None if mask is None else mask.flatten().view(torch.uint8),
    )
    return colors.view(*leading, 3)


def _nearest_squares(points: torch.Tensor) -> torch.Tensor:
    require("points", points, shape=("N", 3))
    return knn(points, 4).squared_distances


def neighbour_spacing(points: torch.Tensor) -> torch.Tensor:
    """[N]: the mean squared distance from each of the points [N, 3] to its three nearest others."""
    return ops.neighbour_scales(squared_distances=_nearest_squares(points)).mean_squares


def first_log_scales(points: torch.Tensor, factor: float = 1.0) -> torch.Tensor:
    """[N, 3]: the logarithm of `factor` times the root of `neighbour_spacing`, which is first raised to 1e-7."""
    scales = ops.neighbour_scales(squared_distances=_nearest_squares(points), factor=factor, log_scales=True).log_scales
    assert scales is not None
    return scales
