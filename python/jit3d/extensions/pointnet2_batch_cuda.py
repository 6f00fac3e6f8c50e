"""OpenPCDet's `pointnet2_batch_cuda`. Each function is given sizes too, which the tensors already have."""

from torch import Tensor

from .. import ops
from .._checks import INTEGERS, require
from ..fps import farthest_point_sample
from ..points import ball_query, gather, group, interpolate, three_nn
from ..points._clouds import as_int32
from ._lacking import lacking
from ._outputs import store


def farthest_point_sampling_wrapper(b: int, n: int, m: int, xyz: Tensor, scratch: Tensor, idx: Tensor) -> None:
    store("idx", idx, farthest_point_sample(xyz, m))


def ball_query_wrapper(
    b: int, n: int, m: int, radius: float, nsample: int, new_xyz: Tensor, xyz: Tensor, idx: Tensor
) -> None:
    store("idx", idx, ball_query(xyz, radius, nsample, new_xyz).indices.clamp_(min=0))


def three_nn_wrapper(b: int, n: int, m: int, unknown: Tensor, known: Tensor, dist2: Tensor, idx: Tensor) -> None:
    nearest = three_nn(known, unknown)
    store("dist2", dist2, nearest.squared_distances)
    store("idx", idx, nearest.indices.clamp_(min=0))


def gather_points_wrapper(b: int, c: int, n: int, npoints: int, features: Tensor, idx: Tensor, out: Tensor) -> None:
    store("out", out, gather(features, idx, channels_first=True))


def group_points_wrapper(
    b: int, c: int, n: int, npoints: int, nsample: int, features: Tensor, idx: Tensor, out: Tensor
) -> None:
    store("out", out, group(features, idx, channels_first=True))


def three_interpolate_wrapper(
    b: int, c: int, m: int, n: int, features: Tensor, idx: Tensor, weight: Tensor, out: Tensor
) -> None:
    store("out", out, interpolate(features, idx, weight, channels_first=True))


def _clouds_of(grad_features: Tensor, idx: Tensor) -> tuple[int, int]:
    """Their number, and their rows in all."""
    require("grad_features", grad_features, shape=("B", "C", "N"))
    require("idx", idx, dtype=INTEGERS)
    clouds, _, size = grad_features.shape
    return max(clouds, 1), clouds * size


def _store_gradient(grad_features: Tensor, rows: Tensor) -> None:
    store("grad_features", grad_features, rows.view(grad_features.mT.shape).mT)


def gather_points_grad_wrapper(
    b: int, c: int, n: int, npoints: int, grad_out: Tensor, idx: Tensor, grad_features: Tensor
) -> None:
    clouds, rows = _clouds_of(grad_features, idx)
    gradient = ops.group_backward(
        grad_grouped=grad_out.flatten(2),
        indices=as_int32(idx).flatten(1),
        clouds=clouds,
        rows=rows,
        channels_first=True,
    )
    _store_gradient(grad_features, gradient)


def group_points_grad_wrapper(
    b: int, c: int, n: int, npoints: int, nsample: int, grad_out: Tensor, idx: Tensor, grad_features: Tensor
) -> None:
    gather_points_grad_wrapper(b, c, n, npoints * nsample, grad_out, idx, grad_features)


def three_interpolate_grad_wrapper(
    b: int, c: int, n: int, m: int, grad_out: Tensor, idx: Tensor, weight: Tensor, grad_features: Tensor
) -> None:
    clouds, rows = _clouds_of(grad_features, idx)
    gradient = ops.interpolate_backward(
        grad_mixed=grad_out.mT.flatten(0, 1),
        indices=as_int32(idx).flatten(0, 1),
        weights=weight.float().flatten(0, 1),
        clouds=clouds,
        rows=rows,
    )
    _store_gradient(grad_features, gradient)


__getattr__ = lacking("pointnet2_batch_cuda")
