"""The clustering behind PyG's `voxel_grid`."""

import torch

from ..._checks import require
from ..._tracing import left_to_python


def grid_cluster(
    pos: torch.Tensor, size: torch.Tensor, start: torch.Tensor | None = None, end: torch.Tensor | None = None
) -> torch.Tensor:
    """The int64 number of each point's cell, with the first axis fastest. The grid defaults to the points' bounds."""
    return _cells(pos, size, start, end)


@left_to_python
def _cells(pos: torch.Tensor, size: torch.Tensor, start: torch.Tensor | None, end: torch.Tensor | None) -> torch.Tensor:
    require("pos", pos)
    points = pos.detach()[:, None].flatten(1)
    for name, values in ("size", size), ("start", start), ("end", end):
        if values is not None:
            require(name, values, shape=(points.shape[1],), device=pos.device)
    if not points.shape[0]:
        return points.new_zeros(0, dtype=torch.int64)
    start, end = points.amin(0) if start is None else start, points.amax(0) if end is None else end
    extents = ((end - start) / size).long() + 1
    strides = torch.nn.functional.pad(extents[:-1].cumprod(0), (1, 0), value=1)
    return (((points - start) / size).long() * strides).sum(1)
