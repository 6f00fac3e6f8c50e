"""OpenPCDet's `roiaware_pool3d_cuda`."""

import torch

from ..boxes import points_in_boxes, points_in_boxes_mask
from ._boxes import OPENPCDET
from ._lacking import lacking
from ._outputs import store

_CPU_MARGIN = 1e-2


def points_in_boxes_gpu(boxes: torch.Tensor, pts: torch.Tensor, box_idx_of_points: torch.Tensor) -> None:
    store("box_idx_of_points", box_idx_of_points, points_in_boxes(pts, boxes, margin=OPENPCDET.margin))


def points_in_boxes_cpu(boxes: torch.Tensor, pts: torch.Tensor, pts_indices: torch.Tensor) -> None:
    store("pts_indices", pts_indices, points_in_boxes_mask(pts, boxes, margin=_CPU_MARGIN))


forward = OPENPCDET.grid_forward
backward = OPENPCDET.grid_backward
__getattr__ = lacking("roiaware_pool3d_cuda")
