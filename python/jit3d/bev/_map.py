"""A map that outlives the call."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from .._checks import FLOATS, INTEGERS, device_of, require
from .._declaration import Arguments
from .._tracing import data_dependent, is_captured, is_traced
from ._pooling import Geometry, Grid, Pooling, extents_of, narrowed


class BevMap:
    """Which cell of a grid (B, Z, X, Y) each point lies in. Points outside the grid are dropped.

    It depends on the geometry alone, so one map serves any number of calls, at any dtype and width. It keeps a copy
    of its source, and is built on the device at its first use. Make one with `from_coords` or `from_positions`.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._built: dict[tuple[tuple[int, ...], bool], Arguments] = {}

    @staticmethod
    def from_coords(coords: torch.Tensor, grid: Sequence[int], *, y_before_x: bool = False) -> "BevMap":
        """From integer cells [..., 4], as x, y, z, batch. With `y_before_x`, results have their Y axis first."""
        device_of("coords", coords)
        rows = _rows("coords", coords, INTEGERS, 4)
        cells = rows.clone() if rows.dtype is torch.int32 else narrowed(rows)  # either way, a copy
        return BevMap(Geometry(_grid(grid, y_before_x), cells.shape[0], {"coords": cells}))

    @staticmethod
    def from_positions(
        positions: torch.Tensor,
        grid: Sequence[int],
        lower: Sequence[float],
        step: Sequence[float],
        *,
        y_before_x: bool = False,
    ) -> "BevMap":
        """From float32 positions [B, ..., 3]. They, `lower` and `step` are x, y, z.

        A cell is (position - lower) / step, truncated toward zero as BEVFusion and BEVDet do. NaN is a fault.
        """
        device_of("positions", positions)
        rows, cells = _rows("positions", positions, torch.float32, 3).detach().clone(), _grid(grid, y_before_x)
        if positions.dim() < 3 or positions.shape[0] != cells.batch:
            raise ValueError(f"`positions` has shape {list(positions.shape)}, but must be [{cells.batch}, ..., 3]")
        quantisation = {"lower": _triple("lower", lower, -math.inf), "step": _triple("step", step, 0)}
        return BevMap(Geometry(cells, rows.shape[0], {"positions": rows}, quantisation=quantisation))

    @data_dependent
    def pool(
        self, features: torch.Tensor, depth: torch.Tensor | None = None, *, channels_first: bool = False
    ) -> torch.Tensor:
        """Sums features [..., C], a row for each point, to [B, Z, X, Y, C], or [B, C, Z, X, Y]. Differentiable.

        With depth [..., D, H, W], a value for each point, the features are [..., H, W, C], and a point is its depth
        times its pixel's features. That product is never stored, and has the dtype that torch would give it.
        """
        geometry = self._geometry
        device = device_of("features", features)
        require("features", features, dtype=FLOATS, device=next(iter(geometry.source.values())).device)
        if depth is None:
            if features.dim() < 2 or math.prod(features.shape[:-1]) != geometry.points:
                raise ValueError(f"`features` has shape {list(features.shape)}, but must be [{geometry.points}, C]")
        else:
            require("depth", depth, dtype=FLOATS, device=device)
            if depth.dim() < 3 or depth.numel() != geometry.points:
                raise ValueError(
                    f"`depth` has shape {list(depth.shape)}, but must be [..., D, H, W] with {geometry.points} values"
                )
            require("features", features, shape=(*depth.shape[:-3], *depth.shape[-2:], "C"))
            dtype = torch.promote_types(features.dtype, depth.dtype)
            features, depth = features.to(dtype), depth.to(dtype)
            geometry = replace(geometry, frustum=tuple(depth.shape[-3:]))
        pooling = Pooling(features.dtype, features.shape[-1], bool(channels_first), is_fused=depth is not None)
        is_kept = not (is_traced(or_watched=True) or is_captured(features))
        return pooling.pool(self._built_for(pooling, geometry, is_kept), features, depth)

    def _built_for(self, pooling: Pooling, geometry: Geometry, is_kept: bool) -> Arguments:
        """A build that is traced or captured has not run, and selective checkpointing must see one again.

        One that is kept says how it was laid out, since a graph that holds it may run under the other setting.
        """
        key = tuple(map(int, geometry.frustum)), torch.are_deterministic_algorithms_enabled()
        if is_kept and key not in self._built:
            with torch.inference_mode(False):  # so that autograd can save it later
                self._built[key] = pooling.build(geometry, "both") | {"deterministic": key[1]}
        built = self._built.get(key) or pooling.build(geometry, "both")
        return built | {"channels_first": pooling.channels_first}

    def __reduce__(self) -> tuple[Any, ...]:
        return BevMap, (self._geometry,)


def _grid(shape: Sequence[int], y_before_x: bool) -> Grid:
    batch, z, x, y = extents_of("grid", shape, "BZXY")
    return Grid(batch, z, x, y, bool(y_before_x))


def _rows(name: str, tensor: torch.Tensor, dtype: torch.dtype | tuple[torch.dtype, ...], columns: int) -> torch.Tensor:
    require(name, tensor, dtype=dtype)
    if tensor.dim() < 2 or tensor.shape[-1] != columns:
        raise ValueError(f"`{name}` has shape {list(tensor.shape)}, but must be [..., {columns}]")
    return tensor.flatten(0, -2)


def _triple(name: str, values: Sequence[float], above: float) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    if len(numbers) != 3 or not all(above < number < math.inf for number in numbers):
        raise ValueError(f"`{name}` is {numbers}, but must be three finite numbers above {above}")
    return numbers
