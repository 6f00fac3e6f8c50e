"""A map's links in spconv's forms. No layer reads them, so they are worked out from the sites when first asked for."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..core import ConvAlgo
from ._cells import cells_of, first_rows
from ._stamp import Stamp

if TYPE_CHECKING:
    from ._maps import Geometry

_WORD_BITS = 32


class Pairs:
    """Taps are in the order of the weight's. Every tensor is int32, with -1 for no row."""

    geometry: "Geometry"
    algo: ConvAlgo
    is_subm: bool
    ksize: list[int]
    sites: Stamp
    out_sites: Stamp
    inputs: int
    outputs: int

    voxel_num = in_voxel_num = out_voxel_num = None  # spconv fills these in for TensorRT alone

    @cached_property
    def pair_fwd(self) -> torch.Tensor:
        """[taps, outputs]: the input row that each output reads through each tap."""
        sites, out_sites = self.sites, self.out_sites
        if not (sites.is_intact() and out_sites.is_intact()):
            raise ValueError("the `indices` of this map were changed in place, so its pairs are lost; change a copy")
        shape, taps = (sites.batch_size, *sites.spatial_shape), math.prod(self.ksize)
        sample, *axes = out_sites.indices.long().unbind(1)
        wanted = cells_of([sample, *(self._read_along(axis, at) for axis, at in enumerate(axes))], shape)
        rows = first_rows(cells_of(sites.indices.unbind(1), shape), wanted.reshape(taps, self.outputs)).int()
        if self.is_subm:
            rows[taps // 2] = torch.arange(self.outputs, device=rows.device)  # a duplicate reads itself
        return rows

    def _read_along(self, axis: int, outputs: torch.Tensor) -> torch.Tensor:
        """The coordinates that these outputs read, shaped to broadcast to [*ksize, outputs]."""
        geometry = self.geometry
        size, dilation = geometry.kernel[axis], geometry.dilation[axis]
        offsets = dilation * torch.arange(size, device=outputs.device).view(size, *[1] * (len(self.ksize) - axis))
        if self.is_subm:
            return outputs + offsets - size // 2 * dilation
        stride, padding = geometry.stride[axis], geometry.padding[axis]
        if geometry.kind == "regular":
            return outputs * stride - padding + offsets
        scaled = outputs + padding - offsets
        return (scaled // stride).where(scaled % stride == 0, -1)

    @cached_property
    def pair_bwd(self) -> torch.Tensor:
        """[taps, inputs]: the output row that each input feeds through each tap; of duplicates, the first."""
        inputs = torch.arange(self.inputs, device=self.pair_fwd.device)
        return torch.stack([first_rows(read.long(), inputs) for read in self.pair_fwd]).int()

    @cached_property
    def indice_pairs(self) -> torch.Tensor:
        """[2, taps, inputs]: each tap's list of input rows, and of the output rows that they feed."""
        is_missing, outputs = (self.pair_fwd < 0).byte().sort(stable=True)
        lists = torch.stack([self.pair_fwd.gather(1, outputs), outputs.int().where(is_missing == 0, -1)])
        return torch.nn.functional.pad(lists, (0, self.inputs - self.outputs), value=-1).contiguous()

    @cached_property
    def indice_pair_num(self) -> torch.Tensor:
        """[taps]: the lengths of those lists. As in spconv, 0 from the centre on if the map is submanifold."""
        counts = (self.pair_fwd >= 0).sum(1, dtype=torch.int32)
        if self.is_subm:
            counts[len(counts) // 2 :] = 0
        return counts

    @property
    def masks(self) -> list[NDArray[Any]]:
        """The taps of each split, as bits."""
        if self.algo is not ConvAlgo.MaskSplitImplicitGemm:
            return [np.array([2**_WORD_BITS - 1], np.uint32)]
        taps = min(math.prod(self.ksize), _WORD_BITS)
        first = 2 ** (taps - taps // 2) - 1
        return [np.array([bits], np.uint32) for bits in (first, 2**taps - 1 - first)]

    @cached_property
    def pair_mask_fwd_splits(self) -> list[torch.Tensor]:
        """For each split, [outputs, words]: the outputs' taps as bits, in ascending order."""
        return [words for words, _ in self._sorted_masks(self.pair_fwd)]

    @cached_property
    def mask_argsort_fwd_splits(self) -> list[torch.Tensor]:
        """The rows that those belong to."""
        return [rows for _, rows in self._sorted_masks(self.pair_fwd)]

    @cached_property
    def pair_mask_bwd_splits(self) -> list[torch.Tensor]:
        return [] if self.is_subm else [words for words, _ in self._sorted_masks(self.pair_bwd)]

    @cached_property
    def mask_argsort_bwd_splits(self) -> list[torch.Tensor]:
        return [] if self.is_subm else [rows for _, rows in self._sorted_masks(self.pair_bwd)]

    def _sorted_masks(self, table: torch.Tensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
        places = torch.arange(len(table), device=table.device)[:, None] % _WORD_BITS
        words = torch.stack([bits.sum(0) for bits in ((table >= 0).long() << places).split(_WORD_BITS)], 1)
        splits = []
        for mask in self.masks:
            masked, rows = words & mask.item(), torch.arange(len(words), device=table.device)
            for word in masked.unbind(1):
                rows = rows[word[rows].argsort(stable=True)]
            splits.append((masked[rows].int(), rows.int()))
        return splits
