"""mmcv's functions on boxes. Its wrappers pass some arguments by keyword, so the names are the original's."""

import torch

from ... import boxes as geometry
from ..._checks import require
from ...boxes import intersection, iof, iou, points_in_boxes, points_in_boxes_mask
from .._boxes import MMCV, nms_in_order
from .._outputs import store

__all__ = [
    "box_iou_rotated",
    "diff_iou_rotated_sort_vertices_forward",
    "iou3d_boxes_overlap_bev_forward",
    "iou3d_nms3d_forward",
    "iou3d_nms3d_normal_forward",
    "nms",
    "nms_rotated",
    "points_in_boxes_all_forward",
    "points_in_boxes_cpu_forward",
    "points_in_boxes_part_forward",
    "roiaware_pool3d_backward",
    "roiaware_pool3d_forward",
    "roipoint_pool3d_forward",
]


def box_iou_rotated(
    boxes1: torch.Tensor, boxes2: torch.Tensor, ious: torch.Tensor, mode_flag: int, aligned: bool
) -> None:
    if mode_flag not in (0, 1):
        raise ValueError(f"`mode_flag` is {mode_flag}, but must be 0 for IoU or 1 for IoF")
    require("boxes1", boxes1, shape=("N", 5))
    store("ious", ious, (iof if mode_flag else iou)(boxes1, boxes2, aligned=aligned))


def diff_iou_rotated_sort_vertices_forward(
    vertices: torch.Tensor, mask: torch.Tensor, num_valid: torch.Tensor
) -> torch.Tensor:
    """Each polygon's marked vertices in order around their mean, which is the origin, and then its first one repeated.

    All are kept, where the original keeps eight: boxes that nearly coincide have more.
    """
    require("vertices", vertices, shape=("B", "N", "V", 2))
    require("mask", mask, dtype=torch.bool, shape=vertices.shape[:3], device=vertices.device)
    angles = torch.atan2(vertices[..., 1], vertices[..., 0]).where(mask, torch.inf)
    order = angles.argsort(dim=2, stable=True)
    first = order[..., :1]
    return torch.cat([order.where(mask.gather(2, order), first), first], 2).int()


def nms(boxes: torch.Tensor, scores: torch.Tensor, iou_threshold: float, offset: int) -> torch.Tensor:
    """Of upright boxes, given by two corners. One whose corners are the wrong way round overlaps nothing."""
    require("boxes", boxes, shape=("N", 4))
    lower, upper = boxes.detach().float().chunk(2, 1)
    centred = torch.cat([(lower + upper) / 2, (upper - lower + offset).clamp(min=0), torch.zeros_like(lower[:, :1])], 1)
    return geometry.nms(centred, scores.detach().float(), min(iou_threshold, 1), ignore_heading=True)


def nms_rotated(
    dets: torch.Tensor,
    scores: torch.Tensor,
    order: torch.Tensor,
    dets_sorted: torch.Tensor,
    labels: torch.Tensor,
    iou_threshold: float,
    multi_label: bool,
) -> torch.Tensor:
    """As in the original, labels only add a column: boxes of different labels still suppress each other."""
    require("dets_sorted", dets_sorted, shape=("N", 6 if multi_label else 5))
    return order[geometry.nms(dets_sorted[:, :5].float(), None, min(iou_threshold, 1))]


def iou3d_boxes_overlap_bev_forward(boxes_a: torch.Tensor, boxes_b: torch.Tensor, ans_iou: torch.Tensor) -> None:
    store("ans_iou", ans_iou, intersection(boxes_a, boxes_b))


def iou3d_nms3d_forward(
    boxes: torch.Tensor, keep: torch.Tensor, num_out: torch.Tensor, nms_overlap_thresh: float
) -> None:
    num_out.fill_(nms_in_order(boxes, keep, nms_overlap_thresh, ignore_heading=False))


def iou3d_nms3d_normal_forward(
    boxes: torch.Tensor, keep: torch.Tensor, num_out: torch.Tensor, nms_overlap_thresh: float
) -> None:
    num_out.fill_(nms_in_order(boxes, keep, nms_overlap_thresh, ignore_heading=True))


def points_in_boxes_part_forward(
    boxes_tensor: torch.Tensor, pts_tensor: torch.Tensor, box_idx_of_points_tensor: torch.Tensor
) -> None:
    first = points_in_boxes(pts_tensor, boxes_tensor, z_is_bottom=True)
    store("box_idx_of_points_tensor", box_idx_of_points_tensor, first)


def points_in_boxes_all_forward(
    boxes_tensor: torch.Tensor, pts_tensor: torch.Tensor, box_idx_of_points_tensor: torch.Tensor
) -> None:
    mask = points_in_boxes_mask(pts_tensor, boxes_tensor, z_is_bottom=True)
    store("box_idx_of_points_tensor", box_idx_of_points_tensor, mask.mT)


def points_in_boxes_cpu_forward(
    boxes_tensor: torch.Tensor, pts_tensor: torch.Tensor, pts_indices_tensor: torch.Tensor
) -> None:
    store("pts_indices_tensor", pts_indices_tensor, points_in_boxes_mask(pts_tensor, boxes_tensor, z_is_bottom=True))


roiaware_pool3d_forward = MMCV.grid_forward
roiaware_pool3d_backward = MMCV.grid_backward
roipoint_pool3d_forward = MMCV.point_forward
