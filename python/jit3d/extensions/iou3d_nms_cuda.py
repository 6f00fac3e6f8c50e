"""OpenPCDet's `iou3d_nms_cuda`."""

import torch

from ..boxes import intersection, iou
from ._boxes import nms_in_order
from ._lacking import lacking
from ._outputs import store


def boxes_overlap_bev_gpu(boxes_a: torch.Tensor, boxes_b: torch.Tensor, ans_overlap: torch.Tensor) -> None:
    store("ans_overlap", ans_overlap, intersection(boxes_a, boxes_b))


def boxes_aligned_overlap_bev_gpu(boxes_a: torch.Tensor, boxes_b: torch.Tensor, ans_overlap: torch.Tensor) -> None:
    store("ans_overlap", ans_overlap, intersection(boxes_a, boxes_b, aligned=True))


def boxes_iou_bev_gpu(boxes_a: torch.Tensor, boxes_b: torch.Tensor, ans_iou: torch.Tensor) -> None:
    store("ans_iou", ans_iou, iou(boxes_a, boxes_b))


def boxes_aligned_iou_bev_cpu(boxes_a: torch.Tensor, boxes_b: torch.Tensor, ans_iou: torch.Tensor) -> None:
    store("ans_iou", ans_iou, iou(boxes_a, boxes_b, aligned=True))


def nms_gpu(boxes: torch.Tensor, keep: torch.Tensor, nms_overlap_thresh: float) -> int:
    return nms_in_order(boxes, keep, nms_overlap_thresh, ignore_heading=False)


def nms_normal_gpu(boxes: torch.Tensor, keep: torch.Tensor, nms_overlap_thresh: float) -> int:
    return nms_in_order(boxes, keep, nms_overlap_thresh, ignore_heading=True)


paired_boxes_overlap_bev_gpu = boxes_aligned_overlap_bev_gpu
boxes_iou_bev_cpu = boxes_iou_bev_gpu
__getattr__ = lacking("iou3d_nms_cuda")
