"""Points against boxes, in one of three layouts.

- One sample: points [N, 3] and boxes [T, 7].
- A dense batch: points [B, N, 3] and boxes [B, T, 7].
- A stack: points [N, 3] that `clouds` divides, and boxes [B, T, 7].
"""

from collections.abc import Sequence, Sized
from typing import Literal, NamedTuple

import torch

from .. import ops
from .._checks import FLOATS, require
from .._declaration import Arguments
from ..points._clouds import Clouds, cloud_count, offsets_on
from ._geometry import as_batch, as_geometry


def scene_of(
    points: torch.Tensor, boxes: torch.Tensor, clouds: Clouds | None, margin: float, z_is_bottom: bool
) -> Arguments:
    """The arguments that the operators share."""
    points, boxes = as_geometry("points", points, (3,)), as_geometry("boxes", boxes, (7,))
    batch = points.shape[:-2] if clouds is None else (cloud_count("clouds", points, clouds),)
    require("boxes", boxes, shape=(*batch, "T", 7))
    rows, offsets = points.flatten(0, -2), offsets_on(points.device, clouds)
    return {"points": rows, "boxes": as_batch(boxes), "offsets": offsets, "margin": margin, "z_is_bottom": z_is_bottom}


def feature_rows(features: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    require("features", features, dtype=FLOATS, shape=(*points.shape[:-1], "C"))
    return features.flatten(0, -2).float()


def points_in_boxes(
    points: torch.Tensor,
    boxes: torch.Tensor,
    *,
    clouds: Clouds | None = None,
    margin: float = 0.0,
    z_is_bottom: bool = False,
) -> torch.Tensor:
    """For each point, the first of its sample's boxes that holds it, or -1: int32 [N] or [B, N].

    A box holds the points on its top and bottom, but not those on its sides, which `margin` moves outwards.
    """
    first = ops.points_in_boxes(**scene_of(points, boxes, clouds, margin, z_is_bottom), first=True).first
    assert first is not None
    return first.view(points.shape[:-1])


def points_in_boxes_mask(
    points: torch.Tensor,
    boxes: torch.Tensor,
    *,
    clouds: Clouds | None = None,
    margin: float = 0.0,
    z_is_bottom: bool = False,
) -> torch.Tensor:
    """As `points_in_boxes`, but whether each box holds each point: bool [T, N] or [B, T, N]."""
    mask = ops.points_in_boxes(**scene_of(points, boxes, clouds, margin, z_is_bottom), mask=True).mask
    assert mask is not None
    return mask.view(torch.bool).view(boxes.shape[-2], *points.shape[:-1]).movedim(0, -2)


def roi_grid_pool(
    points: torch.Tensor,
    features: torch.Tensor,
    boxes: torch.Tensor,
    grid: int | Sequence[int],
    *,
    reduce: Literal["max", "mean"] = "max",
    max_points: int = 127,
    clouds: Clouds | None = None,
    margin: float = 0.0,
    z_is_bottom: bool = False,
) -> torch.Tensor:
    """Cuts each box into a grid, and reduces the features [N, C] of each cell's first `max_points` points.

    Gives [T, X, Y, Z, C], after any batch axis of `boxes`, with 0 for an empty cell. Differentiable in `features`.
    """
    if reduce not in ("max", "mean"):
        raise ValueError(f"`reduce` is {reduce!r}, but must be 'max' or 'mean'")
    pooled = ops.roi_grid_pool(
        **scene_of(points, boxes, clouds, margin, z_is_bottom),
        features=feature_rows(features, points),
        grid=grid if isinstance(grid, Sized) else (grid,) * 3,
        average=reduce == "mean",
        max_points=max_points,
    ).pooled.to(features.dtype)
    return pooled if boxes.dim() == 3 else pooled[0]


class PooledPoints(NamedTuple):
    pooled: torch.Tensor
    """float32 [T, samples, 3 + C]: positions as they were, and then features. Zeros for an empty box."""
    indices: torch.Tensor
    """int32 [T, samples]: rows of the points, counted through the whole batch; -1 for an empty box."""
    counts: torch.Tensor
    """int32 [T]: how many are distinct."""


def roi_point_pool(
    points: torch.Tensor,
    features: torch.Tensor,
    boxes: torch.Tensor,
    samples: int,
    *,
    clouds: Clouds | None = None,
    margin: float = 0.0,
    z_is_bottom: bool = False,
) -> PooledPoints:
    """Each box's first `samples` points, again and again if they are too few, after any batch axis of `boxes`.

    It has no gradient; for one, index the features by `indices`.
    """
    scene = scene_of(points, boxes, clouds, margin, z_is_bottom)
    results = ops.roi_point_pool(**scene, features=feature_rows(features, points).detach(), samples=samples)
    return PooledPoints(*[each if boxes.dim() == 3 else each[0] for each in results])
