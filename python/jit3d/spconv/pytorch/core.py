"""The sparse tensor."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, SupportsInt, cast

import torch

from ... import ops
from ..._checks import FLOATS, INTEGERS, device_of, is_traced_size, require
from ..._declaration import Arguments
from ..._tracing import data_dependent, is_traced, record_fx_call
from ..constants import MAX_DIMS
from ..core import ConvAlgo
from ._cells import cells_of, gather_nonzero, scatter
from ._maps import Geometry, IndiceData, build_map
from ._sizes import Sizes, per_axis
from ._stamp import Stamp

__all__ = ["ConvAlgo", "ImplicitGemmIndiceData", "IndiceData", "SparseConvTensor", "expand_nd", "scatter_nd"]

ImplicitGemmIndiceData = IndiceData  # which has the attributes of both

_NO_GRID = torch.empty(0, device="cpu")


def _whole(size: Any) -> int:
    return size if is_traced_size(size) else int(size)


def expand_nd(ndim: int, val: Sizes) -> list[int]:
    return per_axis("val", val, ndim, least=-(2**31))


def scatter_nd(indices: torch.Tensor, updates: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Zeros of `shape`, with `updates` at the leading coordinates in `indices`. Of duplicates, the first is taken."""
    if (traced := record_fx_call(scatter_nd, indices, updates, shape)) is not None:
        return cast(torch.Tensor, traced)
    require("indices", indices, dtype=INTEGERS)
    axes = indices.shape[-1]
    cells = cells_of(indices.to(updates.device).reshape(-1, axes).unbind(1), shape[:axes])
    if (cells < 0).any():
        raise ValueError(f"`indices` has coordinates outside `shape`, which is {list(shape)}")
    return scatter(cells, updates.reshape(len(cells), *shape[axes:]), shape[:axes])


class SparseConvTensor:
    """Rows of `features`, at the sites in `indices`: int32 [rows, 1 + axes], the sample and then each axis.

    `grid`, `voxel_num`, `force_algo` and `permanent_thrust_allocator` have no bearing on any result.
    """

    _checked: Stamp | None = None  # the last sites that a kernel compared with their grid

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """Lets torch.fx record the call. Torch's metaclass for this would log a warning in every program."""
        traced = record_fx_call(cls, *args, **kwargs)
        return object.__new__(cls) if traced is None else traced

    def __init__(
        self,
        features: torch.Tensor,
        indices: torch.Tensor,
        spatial_shape: Iterable[SupportsInt],
        batch_size: SupportsInt,
        grid: torch.Tensor | None = None,
        voxel_num: torch.Tensor | None = None,
        indice_dict: dict[Hashable, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        if benchmark or enable_timer:
            name = "benchmark" if benchmark else "enable_timer"
            raise NotImplementedError(f"`{name}` is not supported: use torch.profiler")
        self._spatial_shape = [_whole(extent) for extent in spatial_shape]
        self.batch_size = _whole(batch_size)
        self._check_grid()
        require("features", features, shape=(None, None))
        require("indices", indices, dtype=torch.int32, shape=(None, 1 + len(self._spatial_shape)))
        self._features = features
        self.indices = indices
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.grid: torch.Tensor | None = _NO_GRID if grid is None else grid
        self.voxel_num = voxel_num
        self.force_algo = force_algo
        # Wrappers copy these from tensor to tensor.
        self.benchmark = False
        self.benchmark_record: dict[str, Any] = {}
        self.thrust_allocator = self._timer = self.int8_scale = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "spatial_shape" in state:  # pickled under spconv, whose maps are of no use to these kernels
            self.spatial_shape, self.indice_dict = vars(self).pop("spatial_shape"), {}

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self._features.shape}]"

    @property
    def features(self) -> torch.Tensor:
        return self._features

    @features.setter
    def features(self, _: torch.Tensor) -> None:
        raise ValueError("`features` cannot be assigned: write x = x.replace_feature(features)")

    @property
    def spatial_shape(self) -> list[int]:
        return self._spatial_shape

    @spatial_shape.setter
    def spatial_shape(self, shape: Iterable[SupportsInt]) -> None:
        self._spatial_shape = [_whole(extent) for extent in shape]

    @property
    def spatial_size(self) -> int:
        return math.prod(self._spatial_shape)

    @property
    def is_quantized(self) -> bool:
        return self._features.is_quantized

    def q_scale(self) -> float:
        if not self.is_quantized:
            raise ValueError(f"`features` has dtype {self._features.dtype}, which is not quantized")
        return self._features.q_scale()

    def dequantize(self) -> "SparseConvTensor":
        return self.replace_feature(self._features.dequantize())

    def replace_feature(self, feature: torch.Tensor) -> "SparseConvTensor":
        """A tensor with the same sites and maps. Every layer calls this, so it leaves checks to those that read it."""
        other = object.__new__(SparseConvTensor)
        other._features = feature
        other.indices = self.indices
        other._spatial_shape = self._spatial_shape.copy()
        other.batch_size = self.batch_size
        other._checked = self._checked
        other.indice_dict = self.indice_dict
        other.grid = self.grid
        other.voxel_num = self.voxel_num
        other.force_algo = self.force_algo
        other.benchmark = self.benchmark
        other.benchmark_record = self.benchmark_record
        other.thrust_allocator = self.thrust_allocator
        other._timer = self._timer
        other.int8_scale = self.int8_scale
        return other

    def shadow_copy(self) -> "SparseConvTensor":
        return self.replace_feature(self._features)

    def select_by_index(self, valid_indices: torch.Tensor) -> "SparseConvTensor":
        """These rows, without the maps."""
        selected = self.replace_feature(self._features[valid_indices])
        selected.indices, selected.indice_dict = self.indices[valid_indices], {}
        return selected

    def find_indice_pair(self, key: Hashable) -> IndiceData | None:
        return self.indice_dict.get(key)

    def minus(self) -> "SparseConvTensor":
        return self.replace_feature(-self._features)

    def __add__(self, other: "SparseConvTensor | torch.Tensor") -> "SparseConvTensor":
        """Adds row to row, whatever their sites."""
        if isinstance(other, SparseConvTensor):
            other = other._features
        if not isinstance(other, torch.Tensor):
            return NotImplemented
        return self.replace_feature(self._features + other)

    __radd__ = __add__

    def dense(self, channels_first: bool = True) -> torch.Tensor:
        """[batch, channels, *shape] or [batch, *shape, channels], with zeros at empty sites."""
        if self._features.dtype not in FLOATS:
            return self._dense_without_kernel(channels_first)
        grid = self._checked_grid()
        return ops.to_dense(**grid, coords=self.indices, features=self._features, channels_first=bool(channels_first))

    def _dense_without_kernel(self, channels_first: bool) -> torch.Tensor:
        device_of("features", self._features)
        require("features", self._features, shape=(None, None))
        if self.is_quantized:
            raise TypeError("`features` is quantized: call dequantize() before dense()")
        self._check_inside_grid()
        shape = (_whole(self.batch_size), *self._spatial_shape)
        dense = scatter(cells_of(self.indices.unbind(1), shape), self._features, shape)
        return dense.movedim(-1, 1).contiguous() if channels_first else dense

    @classmethod
    @data_dependent
    def from_dense(cls, x: torch.Tensor) -> "SparseConvTensor":
        """The sites of [batch, *shape, channels] that have a channel other than zero, in ascending order."""
        if (traced := record_fx_call(cls.from_dense, x)) is not None:
            return cast(SparseConvTensor, traced)
        require("x", x)
        if not 1 <= x.ndim - 2 <= MAX_DIMS:
            raise ValueError(f"`x` has shape {list(x.shape)}, but must be [batch, 1 to {MAX_DIMS} axes, channels]")
        device_of("x", x)
        if x.dtype in FLOATS:
            found = ops.from_dense(dense=x)
            features, indices = found.features.clone(), found.coords.clone()  # each lies in room for every cell
        else:
            features, indices = gather_nonzero(x)
        return cls(features, indices, x.shape[1:-1], x.shape[0])

    def _check_grid(self) -> None:
        if is_traced():  # the sizes may not be known yet, and the library checks them too
            return
        shape = self._spatial_shape
        if not (1 <= len(shape) <= MAX_DIMS and min(shape) > 0 and max(shape) < 2**31):
            raise ValueError(f"`spatial_shape` is {shape}, but must be 1 to {MAX_DIMS} positive int32 extents")
        if not 0 < self.batch_size < 2**31:
            raise ValueError(f"`batch_size` is {self.batch_size}, but must be a positive int32")

    def _check_sites(self) -> None:
        """Any attribute may have been assigned since the constructor ran."""
        self._check_grid()
        features, columns = self._features, 1 + len(self._spatial_shape)
        require("indices", self.indices, dtype=torch.int32, shape=(features.shape[0], columns), device=features.device)

    def _check_inside_grid(self) -> None:
        """For a layer that runs no kernel on the sites. Building any map checks them, and this one has a single tap."""
        if is_traced() or (self._checked is not None and self._checked.matches(self, traced=False)):
            return
        self._check_sites()
        sites, ones = Stamp(self.indices, self._spatial_shape, self.batch_size), (1,) * len(self._spatial_shape)
        build_map(Geometry("submanifold", ones, ones), sites, backward=False)
        self._checked = sites

    def _checked_grid(self) -> Arguments:
        device_of("features", self._features)
        require("features", self._features, dtype=FLOATS, shape=(None, None))
        self._check_sites()
        return {"dims": len(self._spatial_shape), "batch": _whole(self.batch_size), "shape": self._spatial_shape}
