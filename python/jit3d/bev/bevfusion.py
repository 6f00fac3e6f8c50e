"""Stands in for BEVFusion's mmdet3d.ops.bev_pool."""

from typing import SupportsIndex

import torch

from .._checks import FLOATS, INTEGERS, device_of, require
from .._tracing import as_size, data_dependent, is_traced
from ._pooling import Geometry, Grid, extents, narrowed, pool_once

__all__ = ["bev_pool"]

Extent = int | torch.Tensor


def _whole(extent: Extent) -> SupportsIndex:
    """Some callers keep their grid's size in a float tensor."""
    if isinstance(extent, torch.Tensor) and is_traced():
        return as_size(extent.long().squeeze())  # type: ignore[no-any-return]
    if isinstance(extent, torch.Tensor) and extent.is_floating_point() and extent.numel() == 1:
        number = float(extent)
        return int(number) if number.is_integer() else extent
    return extent


@data_dependent
def bev_pool(feats: torch.Tensor, coords: torch.Tensor, B: Extent, D: Extent, H: Extent, W: Extent) -> torch.Tensor:
    """Sums feats [N, C] into [B, C, D, H, W], by coords [N, 4] along H, W, D and B. Differentiable in `feats`."""
    device = device_of("feats", feats)
    require("feats", feats, dtype=FLOATS, shape=("N", "C"))
    points = feats.shape[0]
    require("coords", coords, dtype=INTEGERS, shape=(points, 4), device=device)
    batch, z, x, y = extents(B=_whole(B), D=_whole(D), H=_whole(H), W=_whole(W))
    geometry = Geometry(Grid(batch, z, x, y), points, {"coords": narrowed(coords)})
    return pool_once(geometry, feats, channels_first=True)
