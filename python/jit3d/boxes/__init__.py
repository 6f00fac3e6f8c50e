"""Rotated boxes: overlap, non-maximum suppression, points in boxes and RoI pooling. docs/boxes.md has the rules.

A box is x, y, z, length, width, height, heading. CPU tensors run native code, which needs no GPU and no compiler.
"""

from ._overlap import Kept, intersection, iof, iou, nms, nms_padded
from ._points import PooledPoints, points_in_boxes, points_in_boxes_mask, roi_grid_pool, roi_point_pool

__all__ = [
    "Kept",
    "PooledPoints",
    "intersection",
    "iof",
    "iou",
    "nms",
    "nms_padded",
    "points_in_boxes",
    "points_in_boxes_mask",
    "roi_grid_pool",
    "roi_point_pool",
]
