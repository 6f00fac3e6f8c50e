"""Stands in for conch.ops.vision.bev_pool. There the two passes are separate calls; here autograd knows them too."""

import torch

from .. import ops
from .._checks import FLOATS, INTEGERS, device_of, require
from .._tracing import data_dependent
from ._pooling import Geometry, Grid, Pooling, extents, extents_of, narrowed, pool_once, require_indices

__all__ = ["bev_pool", "bev_pool_backward"]


def _geometry(
    device: torch.device, grid: list[int], geom_feats: torch.Tensor, starts: torch.Tensor, lengths: torch.Tensor
) -> Geometry:
    require("geom_feats", geom_feats, dtype=INTEGERS, shape=("N", 4), device=device)
    require_indices(device, interval_starts=starts, interval_lengths=lengths)
    batch, z, x, y = grid
    source = {"coords": narrowed(geom_feats), "starts": narrowed(starts), "lengths": narrowed(lengths)}
    return Geometry(Grid(batch, z, x, y), geom_feats.shape[0], source)


@data_dependent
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
    return pool_once(geometry, image_feats, channels_first=False)


@data_dependent
def bev_pool_backward(
    grad_output: torch.Tensor, geom_feats: torch.Tensor, interval_starts: torch.Tensor, interval_lengths: torch.Tensor
) -> torch.Tensor:
    """Gives every row of an interval its cell's gradient from grad_output [B, Z, X, Y, C], and other rows zero."""
    device = device_of("grad_output", grad_output)
    require("grad_output", grad_output, dtype=FLOATS)
    *grid, channels = extents_of("grad_output.shape", grad_output.shape, "BZXYC")
    geometry = _geometry(device, grid, geom_feats, interval_starts, interval_lengths)
    built = Pooling(grad_output.dtype, channels, channels_first=False, is_fused=False).build(geometry, "backward")
    return ops.bev_backward(**built, points=geometry.points, grad_grid=grad_output)
