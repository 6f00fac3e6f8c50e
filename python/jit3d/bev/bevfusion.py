"""Stands in for BEVFusion's mmdet3d.ops.bev_pool."""

import torch

from .._runtime import FLOATS, INTEGERS, device_of, opaque, require
from ._pooling import Geometry, Grid, Pooling, extents, passes_for

__all__ = ["bev_pool"]


@opaque
def bev_pool(feats: torch.Tensor, coords: torch.Tensor, B: int, D: int, H: int, W: int) -> torch.Tensor:
    """Sums feats [N, C] into [B, C, D, H, W], by coords [N, 4] along H, W, D and B. Differentiable in `feats`."""
    device = device_of("feats", feats)
    require("feats", feats, dtype=FLOATS, shape=("N", "C"))
    points, channels = feats.shape
    require("coords", coords, dtype=INTEGERS, shape=(points, 4), device=device)
    batch, z, x, y = extents(B=B, D=D, H=H, W=W)
    geometry = Geometry(Grid(batch, z, x, y), points, {"coords": coords.int()})
    pooling = Pooling(device, feats.dtype, channels, points, channels_first=True, fused=False)
    return pooling.pool(pooling.build(geometry, passes_for(feats)), feats)
