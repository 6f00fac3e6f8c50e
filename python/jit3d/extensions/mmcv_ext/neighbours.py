"""mmcv's searches and grouping, most of which are OpenPCDet's with the sizes last, and by keyword."""

from torch import Tensor

from ...points import ball_query, knn
from .. import pointnet2_batch_cuda as dense
from .. import pointnet2_stack_cuda as stacked
from .._outputs import store

__all__ = [
    "ball_query_forward",
    "gather_points_backward",
    "gather_points_forward",
    "group_points_backward",
    "group_points_forward",
    "knn_forward",
    "stack_ball_query_forward",
    "stack_group_points_backward",
    "stack_group_points_forward",
    "three_interpolate_backward",
    "three_interpolate_forward",
    "three_nn_forward",
]

_MISSING_SQUARED_DISTANCE = 1e10


def knn_forward(xyz: Tensor, new_xyz: Tensor, idx: Tensor, dist2: Tensor, b: int, n: int, m: int, nsample: int) -> None:
    indices, squared_distances = knn(xyz, nsample, new_xyz)
    store("idx", idx, indices.clamp_(min=0))
    store("dist2", dist2, squared_distances.nan_to_num_(posinf=_MISSING_SQUARED_DISTANCE))


def three_nn_forward(unknown: Tensor, known: Tensor, dist2: Tensor, idx: Tensor, b: int, n: int, m: int) -> None:
    dense.three_nn_wrapper(b, n, m, unknown, known, dist2, idx)


def ball_query_forward(
    new_xyz: Tensor,
    xyz: Tensor,
    idx: Tensor,
    b: int,
    n: int,
    m: int,
    min_radius: float,
    max_radius: float,
    nsample: int,
) -> None:
    store("idx", idx, ball_query(xyz, max_radius, nsample, new_xyz, inner_radius=min_radius).indices.clamp_(min=0))


def stack_ball_query_forward(
    new_xyz: Tensor, new_counts: Tensor, xyz: Tensor, counts: Tensor, idx: Tensor, max_radius: float, nsample: int
) -> None:
    stacked.ball_query_wrapper(len(counts), len(new_xyz), max_radius, nsample, new_xyz, new_counts, xyz, counts, idx)


def gather_points_forward(features: Tensor, idx: Tensor, out: Tensor, b: int, c: int, n: int, npoints: int) -> None:
    dense.gather_points_wrapper(b, c, n, npoints, features, idx, out)


def gather_points_backward(grad_out: Tensor, idx: Tensor, grad: Tensor, b: int, c: int, n: int, npoints: int) -> None:
    dense.gather_points_grad_wrapper(b, c, n, npoints, grad_out, idx, grad)


def group_points_forward(
    features: Tensor, idx: Tensor, out: Tensor, b: int, c: int, n: int, npoints: int, nsample: int
) -> None:
    dense.group_points_wrapper(b, c, n, npoints, nsample, features, idx, out)


def group_points_backward(
    grad_out: Tensor, idx: Tensor, grad: Tensor, b: int, c: int, n: int, npoints: int, nsample: int
) -> None:
    dense.group_points_grad_wrapper(b, c, n, npoints, nsample, grad_out, idx, grad)


def stack_group_points_forward(
    features: Tensor, counts: Tensor, idx: Tensor, idx_counts: Tensor, out: Tensor, b: int, m: int, c: int, nsample: int
) -> None:
    stacked.group_points_wrapper(b, m, c, nsample, features, counts, idx, idx_counts, out)


def stack_group_points_backward(
    grad_out: Tensor,
    idx: Tensor,
    idx_counts: Tensor,
    counts: Tensor,
    grad: Tensor,
    b: int,
    c: int,
    m: int,
    n: int,
    nsample: int,
) -> None:
    stacked.group_points_grad_wrapper(b, m, c, n, nsample, grad_out, idx, idx_counts, counts, grad)


def three_interpolate_forward(
    features: Tensor, idx: Tensor, weight: Tensor, out: Tensor, b: int, c: int, m: int, n: int
) -> None:
    dense.three_interpolate_wrapper(b, c, m, n, features, idx, weight, out)


def three_interpolate_backward(
    grad_out: Tensor, idx: Tensor, weight: Tensor, grad: Tensor, b: int, c: int, n: int, m: int
) -> None:
    dense.three_interpolate_grad_wrapper(b, c, n, m, grad_out, idx, weight, grad)
