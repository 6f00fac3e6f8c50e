"""Stands in for conch.ops.vision.bev_pool. As there, the two passes are separate calls, outside autograd."""

import torch

from .._abi import BevPasses
from .._runtime import FLOATS, INTEGERS, Device, as_rows, device_of, opaque, require
from ._pooling import Geometry, Grid, Pooling, extents, extents_of, narrowed, require_indices

__all__ = ["bev_pool", "bev_pool_backward"]


def _geometry(
    device: Device, grid: list[int], geom_feats: torch.Tensor, starts: torch.Tensor, lengths: torch.Tensor
) -> Geometry:
    require("geom_feats", geom_feats, dtype=INTEGERS, shape=("N", 4), device=device)
    require_indices(device, interval_starts=starts, interval_lengths=lengths)
    batch, z, x, y = grid
    source = {
        "coords": narrowed(geom_feats),
        "starts": narrowed(starts)[:, None],
        "lengths": narrowed(lengths)[:, None],
    }
    return Geometry(Grid(batch, z, x, y), len(geom_feats), source)


@opaque
def bev_pool(
    image_feats: torch.Tensor,
    geom_feats: torch.Tensor,
    interval_starts: torch.Tensor,
    interval_lengths: torch.Tensor,
    batch_size: int,
    grid_cells_z: int,
    grid_cells_x: int,
    grid_cells_y: int,
) -> torch.Tensor:
    """Sums each interval of image_feats [N, C] into [B, Z, X, Y, C].

    Its cell is that of its first row in geom_feats [N, 4], which are x, y, z, batch.
    """
    device = device_of("image_feats", image_feats)
    grid = extents(
        batch_size=batch_size, grid_cells_z=grid_cells_z, grid_cells_x=grid_cells_x, grid_cells_y=grid_cells_y
    )
    geometry = _geometry(device, grid, geom_feats, interval_starts, interval_lengths)
    require("image_feats", image_feats, dtype=FLOATS, shape=(geometry.points, "C"))
    points, channels = image_feats.shape
    pooling = Pooling(device, image_feats.dtype, channels, points, channels_first=False, fused=False)
    return pooling.forward(pooling.build(geometry, BevPasses.FORWARD_ONLY), as_rows(image_feats))


@opaque
def bev_pool_backward(
    grad_output: torch.Tensor, geom_feats: torch.Tensor, interval_starts: torch.Tensor, interval_lengths: torch.Tensor
) -> torch.Tensor:
    """Gives every row of an interval its cell's gradient from grad_output [B, Z, X, Y, C], and other rows zero."""
    device = device_of("grad_output", grad_output)
    require("grad_output", grad_output, dtype=FLOATS)
    *grid, channels = extents_of("grad_output.shape", grad_output.shape, "BZXYC")
    geometry = _geometry(device, grid, geom_feats, interval_starts, interval_lengths)
    pooling = Pooling(device, grad_output.dtype, channels, geometry.points, channels_first=False, fused=False)
    gradient, _ = pooling.backward(pooling.build(geometry, BevPasses.BACKWARD_ONLY), grad_output)
    assert gradient is not None
    return gradient
