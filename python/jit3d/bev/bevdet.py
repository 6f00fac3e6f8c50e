"""Stands in for BEVDet's mmdet3d.ops.bev_pool_v2.bev_pool."""

from collections.abc import Sequence

import torch

from .._checks import FLOATS, device_of, require
from .._tracing import data_dependent
from ._pooling import Geometry, Grid, extents_of, narrowed, pool_once, require_indices

__all__ = ["bev_pool_v2"]


@data_dependent
def bev_pool_v2(
    depth: torch.Tensor,
    feat: torch.Tensor,
    ranks_depth: torch.Tensor,
    ranks_feat: torch.Tensor,
    ranks_bev: torch.Tensor,
    bev_feat_shape: Sequence[int],
    interval_starts: torch.Tensor,
    interval_lengths: torch.Tensor,
) -> torch.Tensor:
    """Sums depth [B, N, D, H, W] times feat [B, N, H, W, C] into float32 [B, C, Z, Y, X]. Differentiable in both.

    `bev_feat_shape` is (B, Z, Y, X, C). The intervals must be the runs of `ranks_bev`, and name no point twice.
    """
    device = device_of("depth", depth)
    require("depth", depth, dtype=(*FLOATS, torch.float64), shape=("B", "N", "D", "H", "W"))
    batch, z, y, x, channels = extents_of("bev_feat_shape", bev_feat_shape, "BZYXC")
    pixels = *depth.shape[:2], *depth.shape[3:]
    require("feat", feat, dtype=(*FLOATS, torch.float64), shape=(*pixels, channels), device=device)
    ranks = {"ranks_depth": ranks_depth, "ranks_feat": ranks_feat, "ranks_bev": ranks_bev}
    require_indices(device, **ranks)
    require_indices(device, interval_starts=interval_starts, interval_lengths=interval_lengths)
    vectors = ranks | {"starts": interval_starts, "lengths": interval_lengths}
    source = {name: narrowed(vector) for name, vector in vectors.items()}
    geometry = Geometry(Grid(batch, z, x, y, y_before_x=True), depth.numel(), source, frustum=tuple(depth.shape[2:]))
    return pool_once(geometry, feat.float(), depth.float(), channels_first=True)
