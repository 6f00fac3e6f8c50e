"""Gathering and mixing features by lists of neighbours. Gradients have the same bits on every run."""

from typing import Any

import torch

from .. import ops
from .._checks import FLOATS, INTEGERS, device_of, require
from ._clouds import Clouds, as_int32, check_same_count, cloud_count, offsets_on


def list_arguments(
    features: torch.Tensor,
    indices: torch.Tensor,
    clouds: Clouds | None,
    query_clouds: Clouds | None,
    channels_first: bool,
) -> dict[str, Any]:
    """The arguments that the operators share, with a row for each point and each query."""
    device = device_of("features", features)
    is_dense = features.dim() == 3
    require("features", features, dtype=FLOATS, shape=("B", None, None) if is_dense else ("N", "C"))
    require("indices", indices, dtype=INTEGERS, shape=(*features.shape[:-2], "M", "S"), device=device)
    count = cloud_count("clouds", features, clouds)
    check_same_count(count, cloud_count("query_clouds", indices, query_clouds))
    return {
        "features": (features.mT if is_dense and channels_first else features).flatten(0, -2),
        "indices": as_int32(indices).flatten(0, -2),
        "clouds": count,
        "offsets": offsets_on(device, clouds),
        "query_offsets": offsets_on(device, query_clouds),
    }


def group(
    features: torch.Tensor,
    indices: torch.Tensor,
    *,
    clouds: Clouds | None = None,
    query_clouds: Clouds | None = None,
    channels_first: bool = False,
) -> torch.Tensor:
    """The features of each query's neighbours, with zeros for the index -1. Differentiable.

    Features [N, C] and indices [M, S] give [M, S, C], or with `channels_first` [M, C, S]. The indices are rows, or
    with `clouds` count within each. In a dense batch, [B, N, C] and [B, M, S] give [B, M, S, C], or with
    `channels_first` [B, C, N] gives [B, C, M, S].
    """
    lists = list_arguments(features, indices, clouds, query_clouds, channels_first)
    if features.dim() == 2:
        return ops.group(**lists, channels_first=channels_first)
    lists["indices"] = as_int32(indices).flatten(1)  # a cloud is then one long list
    grouped = ops.group(**lists, channels_first=channels_first)
    return torch.unflatten(grouped, 2 if channels_first else 1, indices.shape[1:])


def gather(
    features: torch.Tensor,
    indices: torch.Tensor,
    *,
    clouds: Clouds | None = None,
    query_clouds: Clouds | None = None,
    channels_first: bool = False,
) -> torch.Tensor:
    """As `group`, with one index for each query and no axis S."""
    require("features", features)
    require("indices", indices, shape=("B", "M") if features.dim() == 3 else ("M",))
    lists = indices.unsqueeze(-1)
    grouped = group(features, lists, clouds=clouds, query_clouds=query_clouds, channels_first=channels_first)
    return grouped.squeeze(-1 if channels_first else -2)


def interpolate(
    features: torch.Tensor,
    indices: torch.Tensor,
    weights: torch.Tensor,
    *,
    clouds: Clouds | None = None,
    query_clouds: Clouds | None = None,
    channels_first: bool = False,
) -> torch.Tensor:
    """The weighted sum of each query's neighbours, which skips the index -1. Differentiable by `features` alone.

    `weights` has the shape of `indices`, and the arguments are otherwise those of `group`. The result is [M, C] or
    [B, M, C], or for a dense batch with `channels_first` [B, C, M].
    """
    lists = list_arguments(features, indices, clouds, query_clouds, channels_first)
    require("weights", weights, dtype=FLOATS, shape=indices.shape, device=features.device)
    mixed = ops.interpolate(**lists, weights=weights.float().flatten(0, -2))
    if features.dim() == 2:
        return mixed
    mixed = torch.unflatten(mixed, 0, indices.shape[:2])
    return mixed.mT if channels_first else mixed
