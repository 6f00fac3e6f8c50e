"""What OpenPCDet's and mmcv's functions on boxes have in common."""

from dataclasses import dataclass

import torch

from .. import boxes, ops
from .._checks import require
from ..boxes._points import feature_rows, scene_of
from ._outputs import store

_STATE = "jit3d_roi_grid_pool"


def nms_in_order(ordered: torch.Tensor, keep: torch.Tensor, threshold: float, ignore_heading: bool) -> int:
    """Writes the kept positions at the start of `keep`, wherever that is, and gives their number."""
    require("boxes", ordered, shape=("N", 7))
    require("keep", keep, dtype=torch.int64, shape=ordered.shape[:1])
    kept = boxes.nms(ordered, None, min(threshold, 1), ignore_heading=ignore_heading)
    keep[: len(kept)] = kept
    return len(kept)


@dataclass(frozen=True)
class RoiPooling:
    """Under one project's rule for which points a box holds."""

    margin: float
    z_is_bottom: bool

    def grid_forward(
        self,
        rois: torch.Tensor,
        pts: torch.Tensor,
        pts_feature: torch.Tensor,
        argmax: torch.Tensor,
        pts_idx_of_voxels: torch.Tensor,
        pooled_features: torch.Tensor,
        pool_method: int,
    ) -> None:
        """`pts_idx_of_voxels` only carries state to the backward call, which jit3d attaches to it unwritten."""
        if pool_method not in (0, 1):
            raise ValueError(f"`pool_method` is {pool_method}, but must be 0 for the maximum or 1 for the average")
        require("pts_idx_of_voxels", pts_idx_of_voxels, shape=("R", "X", "Y", "Z", "P"))
        scene = scene_of(pts, rois, None, self.margin, self.z_is_bottom)
        # A caller may change its boxes in place before the backward call, which finds each point's cells again.
        shared = scene | {name: scene[name].clone() for name in ("boxes", "points")}
        shared |= {"grid": tuple(pts_idx_of_voxels.shape[1:4]), "average": pool_method}
        features = feature_rows(pts_feature, pts).detach()
        results = ops.roi_grid_pool(**shared, features=features, max_points=pts_idx_of_voxels.shape[4] - 1)
        store("pooled_features", pooled_features, results.pooled)
        if results.argmax is not None:
            store("argmax", argmax, results.argmax)
        setattr(pts_idx_of_voxels, _STATE, shared | {"counts": results.counts, "last": results.last})

    @staticmethod
    def grid_backward(
        pts_idx_of_voxels: torch.Tensor,
        argmax: torch.Tensor,
        grad_out: torch.Tensor,
        grad_in: torch.Tensor,
        pool_method: int,
    ) -> None:
        state = getattr(pts_idx_of_voxels, _STATE, None)
        if state is None or state["average"] != pool_method:
            raise ValueError("`pts_idx_of_voxels` and `pool_method` must be those that the forward call was given")
        gradient = ops.roi_grid_pool_backward(
            **state, argmax=None if pool_method else argmax[None], grad_pooled=grad_out.detach().float()[None]
        )
        store("grad_in", grad_in, gradient)

    def point_forward(
        self,
        xyz: torch.Tensor,
        boxes3d: torch.Tensor,
        pts_feature: torch.Tensor,
        pooled_features: torch.Tensor,
        pooled_empty_flag: torch.Tensor,
    ) -> None:
        require("pooled_features", pooled_features, shape=("B", "R", "S", "3 + C"))
        pooled, _, counts = boxes.roi_point_pool(
            xyz, pts_feature, boxes3d, pooled_features.shape[2], margin=self.margin, z_is_bottom=self.z_is_bottom
        )
        store("pooled_features", pooled_features, pooled)
        store("pooled_empty_flag", pooled_empty_flag, counts == 0)


OPENPCDET = RoiPooling(margin=1e-5, z_is_bottom=False)
MMCV = RoiPooling(margin=0, z_is_bottom=True)
