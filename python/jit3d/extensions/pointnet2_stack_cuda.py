"""OpenPCDet's `pointnet2_stack_cuda`. Most functions are given sizes too, which the tensors already have."""

import torch
from torch import Tensor

from .. import ops
from ..fps import stack_farthest_point_sample
from ..points import Clouds, ball_query, group, interpolate, three_nn, voxel_query
from ..points._clouds import as_int32
from ._lacking import lacking
from ._outputs import store
from ._vector_pool import (
    query_stacked_local_neighbor_idxs_wrapper_stack as query_stacked_local_neighbor_idxs_wrapper_stack,
)
from ._vector_pool import (
    query_three_nn_by_stacked_local_idxs_wrapper_stack as query_three_nn_by_stacked_local_idxs_wrapper_stack,
)
from ._vector_pool import vector_pool_grad_wrapper as vector_pool_grad_wrapper
from ._vector_pool import vector_pool_wrapper as vector_pool_wrapper
from .pointnet2_batch_cuda import farthest_point_sampling_wrapper as farthest_point_sampling_wrapper


def stack_farthest_point_sampling_wrapper(
    xyz: Tensor, scratch: Tensor, counts: Tensor, idx: Tensor, sample_counts: Tensor
) -> None:
    store("idx", idx, stack_farthest_point_sample(xyz, counts, sample_counts))


def ball_query_wrapper(
    b: int,
    m: int,
    radius: float,
    nsample: int,
    new_xyz: Tensor,
    new_counts: Tensor,
    xyz: Tensor,
    counts: Tensor,
    idx: Tensor,
) -> None:
    clouds, query_clouds = Clouds.from_counts(counts), Clouds.from_counts(new_counts)
    found = ball_query(xyz, radius, nsample, new_xyz, clouds=clouds, query_clouds=query_clouds, local=True)
    _store_lists(idx, found.indices)


def voxel_query_wrapper(
    m: int,
    z: int,
    y: int,
    x: int,
    nsample: int,
    radius: float,
    z_range: int,
    y_range: int,
    x_range: int,
    new_xyz: Tensor,
    xyz: Tensor,
    new_coords: Tensor,
    point_indices: Tensor,
    idx: Tensor,
) -> None:
    _store_lists(
        idx, voxel_query(point_indices, xyz, new_xyz, new_coords, (z_range, y_range, x_range), radius, nsample)
    )


def _store_lists(idx: Tensor, lists: Tensor) -> None:
    """An empty list is -1 and then zeros."""
    lists[:, 1:].clamp_(min=0)
    store("idx", idx, lists)


def three_nn_wrapper(
    unknown: Tensor, counts: Tensor, known: Tensor, known_counts: Tensor, dist2: Tensor, idx: Tensor
) -> None:
    """A missing neighbour is its sample's first row."""
    clouds, query_clouds = Clouds.from_counts(known_counts), Clouds.from_counts(counts)
    nearest = three_nn(known, unknown, clouds=clouds, query_clouds=query_clouds)
    queries = torch.arange(len(unknown), dtype=torch.int32, device=counts.device)
    samples = torch.bucketize(queries, query_clouds.offsets[1:-1], right=True)
    first_rows = clouds.offsets[samples, None].clamp(max=len(known) - 1).to(known.device)
    store("dist2", dist2, nearest.squared_distances)
    store("idx", idx, nearest.indices.where(nearest.indices >= 0, first_rows))


def group_points_wrapper(
    b: int, m: int, c: int, nsample: int, features: Tensor, counts: Tensor, idx: Tensor, idx_counts: Tensor, out: Tensor
) -> None:
    clouds, query_clouds = Clouds.from_counts(counts), Clouds.from_counts(idx_counts)
    store("out", out, group(features, idx, clouds=clouds, query_clouds=query_clouds, channels_first=True))


def group_points_grad_wrapper(
    b: int,
    m: int,
    c: int,
    n: int,
    nsample: int,
    grad_out: Tensor,
    idx: Tensor,
    idx_counts: Tensor,
    counts: Tensor,
    grad_features: Tensor,
) -> None:
    gradient = ops.group_backward(
        grad_grouped=grad_out,
        indices=as_int32(idx),
        rows=len(grad_features),
        offsets=Clouds.from_counts(counts).offsets,
        query_offsets=Clouds.from_counts(idx_counts).offsets,
        channels_first=True,
    )
    store("grad_features", grad_features, gradient)


def three_interpolate_wrapper(features: Tensor, idx: Tensor, weight: Tensor, out: Tensor) -> None:
    store("out", out, interpolate(features, idx, weight))


def three_interpolate_grad_wrapper(grad_out: Tensor, idx: Tensor, weight: Tensor, grad_features: Tensor) -> None:
    gradient = ops.interpolate_backward(
        grad_mixed=grad_out, indices=as_int32(idx), weights=weight.float(), rows=len(grad_features)
    )
    store("grad_features", grad_features, gradient)


__getattr__ = lacking("pointnet2_stack_cuda")
