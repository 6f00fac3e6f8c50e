"""Pooling layers."""

from collections.abc import Hashable
from typing import ClassVar

import torch

from ... import ops
from ..._autograd import may_need_gradient
from ..._checks import FLOATS, device_of, require
from ..._tracing import data_dependent, is_traced
from ..core import ConvAlgo
from ._sizes import Sizes
from ._window import WindowLayer, check_is_sparse
from .core import SparseConvTensor
from .modules import SparseModule


class _SparsePool(WindowLayer):
    _mode: ClassVar[str]

    def __init__(
        self,
        ndim: int,
        kernel_size: Sizes = 3,
        stride: Sizes | None = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        indice_key: Hashable = None,
        subm: bool = False,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        stride = kernel_size if stride is None else stride
        super().__init__(ndim, kernel_size, stride, padding, dilation, subm, indice_key, algo, 128, name)
        self._keep_voxel_count(record_voxel_count)

    def extra_repr(self) -> str:
        return f"{self._window_repr()}, algo={self.algo}"

    @data_dependent
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        check_is_sparse("input", input)
        features = input.features
        device_of("features", features)
        require("features", features, dtype=FLOATS, shape=(None, None))
        links = self._links_for(input, is_traced())
        built = links.map_for(may_need_gradient(features))
        pooled = ops.pool(map=built, outputs=links.outputs, input=features, kernel=links.ksize, mode=self._mode)
        return self._output(input, links, pooled)


class SparseMaxPool(_SparsePool):
    """Never below 0, as in spconv. Each input equal to the maximum gets its whole gradient."""

    _mode = "max_from_zero"


class SparseAvgPool(_SparsePool):
    """Divides by the number of active inputs in the window."""

    _mode = "average"


class _FixedAxes(_SparsePool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self.ndim, kernel_size, stride, padding, dilation, indice_key, False, algo, record_voxel_count, name
        )


class SparseMaxPool1d(_FixedAxes, SparseMaxPool):
    ndim = 1


class SparseMaxPool2d(_FixedAxes, SparseMaxPool):
    ndim = 2


class SparseMaxPool3d(_FixedAxes, SparseMaxPool):
    ndim = 3


class SparseMaxPool4d(_FixedAxes, SparseMaxPool):
    ndim = 4


class SparseAvgPool1d(_FixedAxes, SparseAvgPool):
    ndim = 1


class SparseAvgPool2d(_FixedAxes, SparseAvgPool):
    ndim = 2


class SparseAvgPool3d(_FixedAxes, SparseAvgPool):
    ndim = 3


ALL_POOL_LAYERS = {SparseMaxPool, SparseAvgPool, *_FixedAxes.__subclasses__()}


class SparseGlobalMaxOrAvgPool(SparseModule):
    """Returns a plain [batch, channels] tensor, with zeros for a sample that has no sites."""

    is_mean: bool

    def __init__(self, is_mean: bool, name: str | None = None) -> None:
        super().__init__(name)
        self.is_mean = is_mean

    def forward(self, input: SparseConvTensor) -> torch.Tensor:
        check_is_sparse("input", input)
        grid = input._checked_grid()
        return ops.global_pool(**grid, coords=input.indices, features=input.features, average=bool(self.is_mean)).pooled


class _FixedReduction(SparseGlobalMaxOrAvgPool):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(self.is_mean, name)


class SparseGlobalMaxPool(_FixedReduction):
    is_mean = False


class SparseGlobalAvgPool(_FixedReduction):
    is_mean = True
