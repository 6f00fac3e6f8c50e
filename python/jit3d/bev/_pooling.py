"""Maps and pooling, for tensors that have been checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, SupportsIndex

import torch

from .. import ops
from .._autograd import may_need_gradient
from .._checks import INTEGERS, integer, require
from .._declaration import Arguments
from .._integers import INT32_MAX


class Grid(NamedTuple):
    batch: int
    z: int
    x: int
    y: int
    y_before_x: bool = False


def extents(**named: SupportsIndex) -> list[int]:
    return [integer(name, extent, least=1) for name, extent in named.items()]


def extents_of(name: str, shape: Sequence[SupportsIndex], axes: str) -> list[int]:
    if not hasattr(shape, "__len__") or len(shape) != len(axes):
        raise ValueError(f"`{name}` is {shape}, but must be ({', '.join(axes)})")
    return [integer(f"{name}[{i}]", extent, least=1) for i, extent in enumerate(shape)]


def narrowed(indices: torch.Tensor) -> torch.Tensor:
    """As int32. What is out of range stays so, where a plain cast would wrap it into the grid."""
    return indices if indices.dtype is torch.int32 else indices.clamp(-INT32_MAX, INT32_MAX).int()


def require_indices(device: torch.device, **vectors: torch.Tensor) -> None:
    """The arguments must be integer vectors of one length."""
    length: int | str = "K"
    for name, vector in vectors.items():
        require(name, vector, dtype=INTEGERS, shape=(length,), device=device)
        length = vector.shape[0]


@dataclass
class Geometry:
    """Where the points go. `source` and `quantisation` have arguments of bev_map."""

    grid: Grid
    points: int
    source: dict[str, torch.Tensor]
    frustum: tuple[int, ...] = (0, 0, 0)  # depths, height, width
    quantisation: dict[str, tuple[float, ...]] | None = None


class Pooling(NamedTuple):
    """The problem. A map serves any, but is built on the plan of one."""

    dtype: torch.dtype
    channels: int
    channels_first: bool
    is_fused: bool

    def build(self, geometry: Geometry, passes: str) -> Arguments:
        """The arguments that the passes share."""
        batch, z, x, y, y_before_x = geometry.grid
        depths, height, width = geometry.frustum
        cells = (z, y, x) if y_before_x else (z, x, y)
        shared: Arguments = {"batch": batch, "cells": cells, "passes": passes, "channels_first": self.channels_first}
        source: Arguments = {**geometry.source, **(geometry.quantisation or {})}
        built = (ops.bev_fused_map if self.is_fused else ops.bev_map)(
            **shared,
            **source,
            dtype=self.dtype,
            channels=self.channels,
            y_before_x=y_before_x,
            points=geometry.points,
            depths=depths,
            height=height,
            width=width,
        )
        kind = "ranks" if "ranks_bev" in source else "intervals" if "starts" in source else "points"
        return shared | {"map": built, "source": kind}

    def pool(self, built: Arguments, features: torch.Tensor, depth: torch.Tensor | None) -> torch.Tensor:
        if depth is None:
            return ops.bev(**built, features=features.flatten(0, -2))
        images = math.prod(depth.shape[:-3])
        features, depth = features.reshape(images, *features.shape[-3:]), depth.reshape(images, *depth.shape[-3:])
        return ops.bev_fused(**built, features=features, depth=depth)


def pool_once(
    geometry: Geometry, features: torch.Tensor, depth: torch.Tensor | None = None, *, channels_first: bool
) -> torch.Tensor:
    """On a map that holds only what this call needs."""
    pooling = Pooling(features.dtype, features.shape[-1], channels_first, is_fused=depth is not None)
    passes = "both" if may_need_gradient(features, depth) else "forward"
    return pooling.pool(pooling.build(geometry, passes), features, depth)
