"""Places along space-filling curves."""

from collections.abc import Sequence

import torch

from .. import ops
from .._checks import INTEGERS, device_of, require

_CURVES = "z", "hilbert", "z-trans", "hilbert-trans"


def curve_codes(
    grid_coord: torch.Tensor, batch: torch.Tensor | None = None, depth: int = 16, order: str | Sequence[str] = "z"
) -> torch.Tensor:
    """As Pointcept's `encode`: int64 codes [N] of integer cells [N, 3], with `batch` [N] above their 3 * depth bits.

    `order` is "z", "hilbert", "z-trans" or "hilbert-trans". A list of K of them, up to four, gives [K, N].
    """
    device = device_of("grid_coord", grid_coord)
    require("grid_coord", grid_coord, dtype=INTEGERS, shape=("N", 3))
    if batch is not None:
        require("batch", batch, dtype=INTEGERS, shape=(grid_coord.shape[0],), device=device)
    names = [order] if isinstance(order, str) else order
    if not 1 <= len(names) <= len(_CURVES) or any(name not in _CURVES for name in names):
        raise ValueError(f"`order` is {order!r}, but must be one to four of {', '.join(_CURVES)}")
    codes = ops.curve_codes(coords=grid_coord, batch=batch, depth=depth, curves=[_CURVES.index(name) for name in names])
    return codes[0] if isinstance(order, str) else codes
