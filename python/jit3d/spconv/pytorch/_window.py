"""What convolution and pooling share: a window's geometry, and the rules of `indice_key`."""

import math
from collections.abc import Hashable
from typing import Any

import torch

from ..._tracing import is_symbolic, is_traced, refuse_proxy
from ..constants import MAX_DIMS
from ..core import ConvAlgo
from ._maps import Geometry, IndiceData
from ._sizes import Sizes, per_axis
from ._stamp import Stamp, versioned
from .core import SparseConvTensor
from .modules import SparseModule

VOXEL_COUNT = "max_num_voxels_during_training"


def check_is_sparse(name: str, value: object) -> None:
    if not isinstance(value, SparseConvTensor):
        refuse_proxy(value)
        raise TypeError(f"`{name}` is a {type(value).__name__}, but must be a SparseConvTensor")


class WindowLayer(SparseModule):
    """Keeps nothing derived from its attributes or parameters, so a change to any of them takes effect at once."""

    ndim: int
    transposed = inverse = False
    output_padding: list[int]

    def __init__(
        self,
        ndim: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Sizes,
        dilation: Sizes,
        subm: bool,
        indice_key: Hashable,
        algo: ConvAlgo | None,
        most_implicit_taps: int,
        name: str | None,
    ) -> None:
        super().__init__(name)
        if not 1 <= ndim <= MAX_DIMS:
            raise ValueError(f"`ndim` is {ndim}, but must be 1 to {MAX_DIMS}")
        self.ndim, self.subm, self.indice_key = ndim, subm, indice_key
        self.kernel_size = per_axis("kernel_size", kernel_size, ndim, least=1)
        self.stride = per_axis("stride", stride, ndim, least=1)
        self.padding = per_axis("padding", padding, ndim, least=0)
        self.dilation = per_axis("dilation", dilation, ndim, least=1)
        if algo is None:
            algo = ConvAlgo.MaskImplicitGemm if math.prod(self.kernel_size) <= most_implicit_taps else ConvAlgo.Native
        elif not isinstance(algo, ConvAlgo):
            raise TypeError(f"`algo` is {algo!r}, but must be a ConvAlgo")
        self.algo = algo

    def _keep_voxel_count(self, record_voxel_count: bool, device: Any = None) -> None:
        self.record_voxel_count = record_voxel_count
        if record_voxel_count and not self.subm and not self.inverse:
            self.register_buffer(VOXEL_COUNT, torch.zeros(1, dtype=torch.int32, device=device))

    def get_max_num_voxels(self) -> torch.Tensor | None:
        return self._buffers.get(VOXEL_COUNT)

    def _links_for(self, input: SparseConvTensor, traced: bool) -> IndiceData:
        links = input.indice_dict.get(self.indice_key)
        if links is not None:
            if (  # the usual case, for a fraction of what the checks below take
                (links.is_subm and self.dilation == links.dilation if self.subm else self._inverts(links))
                and self.kernel_size == links.ksize
                and self.algo is links.algo
                and input._features.shape[0] == links.outputs
                and links.out_sites.matches(input, traced)
            ):
                return links
            self._check_reuse(links, input)
            if self.inverse:
                self._check_invertible(links, input)
                return links
        elif self.inverse:
            raise ValueError(f"`indice_key` is {self.indice_key!r}, but no earlier layer left a map under that key")

        input._check_sites()
        if len(input._spatial_shape) != self.ndim:
            raise ValueError(f"`spatial_shape` is {input._spatial_shape}, but the layer has {self.ndim} axes")
        indices = input.indices if self.indice_key is None else versioned(input.indices)
        sites = Stamp(indices, input._spatial_shape, input.batch_size)
        links = IndiceData(self._geometry(), self.algo, self.stride, self.padding, sites)
        if is_symbolic(links.outputs) and not self.subm:
            torch._check(
                links.outputs > int(self.training)
            )  # batch normalisation must know that it has rows to train on
        elif links.inputs and not links.outputs:
            raise ValueError(f"none of the {links.inputs} `indices` reaches an output site of {self}")
        if self.record_voxel_count and (most := self.get_max_num_voxels()) is not None:
            most.clamp_(min=links.outputs)
        return links

    def _inverts(self, links: IndiceData) -> bool:
        return self.inverse and not links.is_subm and links.sites.is_intact()

    def _geometry(self) -> Geometry:
        kernel, dilation = tuple(self.kernel_size), tuple(self.dilation)
        if self.subm:
            return Geometry("submanifold", kernel, dilation)
        kind, extra = ("transposed", tuple(self.output_padding)) if self.transposed else ("regular", ())
        is_keyed = self.indice_key is not None
        return Geometry(kind, kernel, dilation, tuple(self.stride), tuple(self.padding), extra, is_keyed)

    def _check_reuse(self, links: IndiceData, input: SparseConvTensor) -> None:
        if not (self.subm or self.inverse):
            raise ValueError(
                f"`indice_key` {self.indice_key!r} is taken; only submanifold and inverse layers reuse one"
            )
        if links.is_subm != self.subm:
            kind = "submanifold" if links.is_subm else "strided"
            raise ValueError(f"`indice_key` {self.indice_key!r} names a {kind} map, which cannot serve {self}")
        dilation = self.dilation if self.subm else links.dilation
        ours = (self.algo, self.kernel_size, dilation, input._spatial_shape, input._features.shape[0])
        theirs = (links.algo, links.ksize, links.dilation, links.out_spatial_shape, links.outputs)
        if ours != theirs:
            names = ("`algo`", "`kernel_size`", "`dilation`", "`spatial_shape`", "the row count of `features`")
            name, given, kept = next(item for item in zip(names, ours, theirs, strict=True) if item[1] != item[2])
            raise ValueError(f"{name} is {given}, but the map under `indice_key` {self.indice_key!r} has {kept}")

    def _check_invertible(self, links: IndiceData, input: SparseConvTensor) -> None:
        """Unlike a submanifold map, this one cannot be built again from the input."""
        coarse, source = links.out_sites, f"the map under `indice_key` {self.indice_key!r}"
        if not (links.sites.is_intact() and coarse.is_intact()):
            raise ValueError(f"the `indices` of {source} were changed in place; change a copy of them")
        if input.batch_size != coarse.batch_size:
            raise ValueError(f"`batch_size` is {input.batch_size}, but {source} has {coarse.batch_size}")
        if input.indices is not coarse.indices:
            input._check_sites()
            if is_traced():
                raise NotImplementedError(f"a trace cannot compare `indices` with the outputs of {source}: pass those")
            if not torch.equal(input.indices, coarse.indices.to(input.indices.device)):
                raise ValueError(f"`indices` must be the outputs of {source}, in their order")

    def _output(self, input: SparseConvTensor, links: IndiceData, features: torch.Tensor) -> SparseConvTensor:
        output = input.replace_feature(features)
        output.indice_dict = input.indice_dict.copy()
        if self.indice_key is not None:
            output.indice_dict[self.indice_key] = links
        sites = output._checked = links.sites if self.inverse else links.out_sites
        output.indices = sites.indices
        if not self.subm:
            output._spatial_shape = sites.spatial_shape.copy()
        return output

    def _window_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}, dilation={self.dilation}"
