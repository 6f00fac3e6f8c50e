"""What the rasterizer's two drop-ins share."""

from collections.abc import Sequence
from typing import Any

import torch

from . import ops
from ._autograd import needs_gradient
from ._checks import FLOATS, fits, integer, require
from ._tracing import can_read

MAX_FEATURES = 4096
_MAX_EXTENT = 32768


def floats(name: str, tensor: torch.Tensor, shape: Sequence[int | str], device: torch.device) -> torch.Tensor:
    """A checked float32 argument. Under autocast, half precision is widened."""
    is_f32 = getattr(tensor, "dtype", None) is torch.float32
    if is_f32 and tensor.device == device and tensor.layout == torch.strided and fits(tensor.shape, shape):
        return tensor
    widens = not is_f32 and torch.is_autocast_enabled(device.type)
    require(name, tensor, dtype=FLOATS if widens else torch.float32, shape=shape, device=device)
    return tensor.float() if widens else tensor


def extent(name: str, pixels: int) -> int:
    return integer(name, pixels, 1, _MAX_EXTENT)


def magnitude(name: str, value: float | torch.Tensor, most: float = 3e38) -> float:
    if type(value) is not float and isinstance(value, torch.Tensor) and needs_gradient(value):
        raise NotImplementedError(f"`{name}` has no gradient: detach it")
    try:
        value = float(value)
    except (TypeError, ValueError):
        raise TypeError(f"`{name}` is of type {type(value).__name__}, but must be a number") from None
    if not 0 <= value <= most:
        raise ValueError(f"`{name}` is {value}, but must be from 0 to {most}")
    return value


def active_degree(degree: int, name: str, coefficients: int) -> int:
    degree = integer("sh_degree", degree, 0, 4)
    if coefficients < (degree + 1) ** 2:
        raise ValueError(
            f"`{name}` has {coefficients} coefficients, but `sh_degree` {degree} needs {(degree + 1) ** 2}"
        )
    return degree


def is_unchecked(means: torch.Tensor) -> bool:
    """Whether the call may come to run in a CUDA graph, which cannot try again when the pairs overflow."""
    return not can_read(means)


def finished(drawn: "ops.SplatResults", learnt_background: torch.Tensor | None) -> list[Any]:
    """The image, alpha, depth and inverse depth. They are NaN if `pairs` tells of an overflow."""
    images = [drawn.image, drawn.alpha_image, drawn.depth_image, drawn.inverse_depth_image]
    if learnt_background is not None:  # this adds zero, and its gradient
        images[0] = drawn.image + (1 - drawn.alpha_image) * (learnt_background - learnt_background.detach())
    if drawn.pairs is None:
        return images
    spoiler = drawn.image.new_zeros(()).masked_fill(drawn.pairs[1] != 0, torch.nan)
    return [None if image is None else image + spoiler for image in images]
