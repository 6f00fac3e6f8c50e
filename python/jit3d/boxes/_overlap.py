"""Boxes against boxes. Each may have 7 columns, or for areas 5: x, y, length, width, heading."""

from typing import NamedTuple

import torch

from .. import ops
from .._checks import FLOATS, INTEGERS, integer, require
from .._tracing import as_size, data_dependent
from ._geometry import as_batch, as_geometry


def _overlap(a: torch.Tensor, b: torch.Tensor, measure: str, dims: int, aligned: bool) -> torch.Tensor:
    a, b = as_geometry("a", a, (5, 7)), as_geometry("b", b, (5, 7))
    require("b", b, shape=a.shape if aligned else (*a.shape[:-2], "M", a.shape[-1]))
    if aligned:
        overlap = ops.box_overlap_aligned(a=a.flatten(0, -2), b=b.flatten(0, -2), measure=measure, dims=dims)
        return overlap.view(a.shape[:-1])
    overlap = ops.box_overlap(a=as_batch(a), b=as_batch(b), measure=measure, dims=dims)
    return overlap if a.dim() == 3 else overlap[0]


def iou(a: torch.Tensor, b: torch.Tensor, *, dims: int = 2, aligned: bool = False) -> torch.Tensor:
    """Intersection over union, [N, M] for a [N, 7] and b [M, 7], or if `aligned` [N]. All may have a batch axis.

    With 2 `dims` it is of areas as seen from above, and with 3 of volumes. It has no gradient.
    """
    return _overlap(a, b, "iou", dims, aligned)


def iof(a: torch.Tensor, b: torch.Tensor, *, dims: int = 2, aligned: bool = False) -> torch.Tensor:
    """As `iou`, but the share of each box of `a` that a box of `b` covers."""
    return _overlap(a, b, "iof", dims, aligned)


def intersection(a: torch.Tensor, b: torch.Tensor, *, dims: int = 2, aligned: bool = False) -> torch.Tensor:
    """As `iou`, but the shared area or volume itself."""
    return _overlap(a, b, "intersection", dims, aligned)


class Kept(NamedTuple):
    indices: torch.Tensor
    """int32 [B, limit]: within each sample, best first, and then -1."""
    counts: torch.Tensor
    """int32 [B]."""


def _beside_boxes(
    name: str, values: torch.Tensor | None, boxes: torch.Tensor, dtypes: tuple[torch.dtype, ...]
) -> torch.Tensor | None:
    """A value for each box, with a batch axis and in the first of `dtypes`."""
    if values is None:
        return None
    require(name, values, dtype=dtypes, shape=boxes.shape[:-1])
    rows: torch.Tensor = torch.atleast_2d(values.detach())
    if rows.dtype is torch.int64:  # keys, of which only equality matters, so their ranks serve
        rows = torch.searchsorted(rows.sort().values.contiguous(), rows.contiguous())
    return rows.to(dtypes[0])


def nms_padded(
    boxes: torch.Tensor,
    scores: torch.Tensor | None,
    threshold: float,
    *,
    limit: int | None = None,
    groups: torch.Tensor | None = None,
    min_score: float | None = None,
    ignore_heading: bool = False,
) -> Kept:
    """`nms` for each sample of boxes [B, N, 7]. Its shapes are fixed, so it does not wait, and can be captured."""
    boxes = as_geometry("boxes", boxes, (5, 7))
    if scores is None and min_score is not None:
        raise ValueError("`min_score` needs `scores`")
    kept, counts = ops.box_nms(
        boxes=as_batch(boxes),
        scores=_beside_boxes("scores", scores, boxes, FLOATS),
        groups=_beside_boxes("groups", groups, boxes, INTEGERS),
        threshold=threshold,
        limit=boxes.shape[-2] if limit is None else integer("limit", limit),
        min_score=min_score,
        ignore_heading=ignore_heading,
    )
    return Kept(kept, counts)


@data_dependent
def nms(
    boxes: torch.Tensor,
    scores: torch.Tensor | None,
    threshold: float,
    *,
    limit: int | None = None,
    groups: torch.Tensor | None = None,
    min_score: float | None = None,
    ignore_heading: bool = False,
) -> torch.Tensor:
    """The int64 indices of the boxes [N, 7] that no better, kept box overlaps by an IoU above `threshold`, best first.

    Without `scores` the boxes are in order. Boxes of different `groups` [N], such as classes or the samples of a stack,
    leave each other alone. The work stops at `limit` boxes.
    """
    require("boxes", boxes, shape=("N", None))
    kept, counts = nms_padded(
        boxes, scores, threshold, limit=limit, groups=groups, min_score=min_score, ignore_heading=ignore_heading
    )
    return kept[0].narrow(0, 0, as_size(counts[0])).long()
