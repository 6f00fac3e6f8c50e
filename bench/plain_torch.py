"""The part of spconv's interface that backbones.py uses, in plain torch. It is the reference for whole models."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

Sizes = int | Sequence[int]


@dataclasses.dataclass
class SparseConvTensor:
    features: torch.Tensor
    indices: torch.Tensor
    spatial_shape: list[int]
    batch_size: int
    sources: dict[str | None, "SparseConvTensor"] = dataclasses.field(default_factory=dict)  # of strided layers

    def replace_feature(self, features: torch.Tensor) -> "SparseConvTensor":
        return dataclasses.replace(self, features=features)

    def dense(self) -> torch.Tensor:
        empty = self.features.new_zeros(self.batch_size, *self.spatial_shape, self.features.shape[1])
        return empty.index_put(self.indices.long().unbind(1), self.features).movedim(-1, 1)

    def cells(self, sites: torch.Tensor) -> torch.Tensor:
        """Their numbers in this grid, or -1."""
        extents = sites.new_tensor([self.batch_size, *self.spatial_shape])
        steps = extents.prod() // extents.cumprod(0)
        return (sites * steps).sum(1).where(((sites >= 0) & (sites < extents)).all(1), -1)


class SparseModule(nn.Module):
    pass


class SparseSequential(nn.Sequential, SparseModule):
    add = nn.Sequential.append

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        for layer in self:
            input = layer(input) if isinstance(layer, SparseModule) else input.replace_feature(layer(input.features))
        return input


class Window(NamedTuple):
    """Each has a first axis for the sample."""

    kernel: torch.Tensor
    stride: torch.Tensor
    padding: torch.Tensor

    def offsets(self) -> torch.Tensor:
        return self.kernel.new_tensor(list(itertools.product(*map(range, self.kernel.tolist())))) - self.padding

    def links(self, fine: SparseConvTensor, coarse: SparseConvTensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """For each tap, the rows of `fine` and of `coarse` that it joins."""
        cells, rows = fine.cells(fine.indices.long()).sort()
        links = []
        for offset in self.offsets():
            wanted = fine.cells(coarse.indices * self.stride + offset)
            places = torch.searchsorted(cells, wanted).clamp(max=len(cells) - 1)
            found = (cells[places] == wanted).nonzero()[:, 0]
            links.append((rows[places[found]], found))
        return links


class SparseConv3d(SparseModule):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        bias: bool = True,
        indice_key: str | None = None,
    ) -> None:
        super().__init__()
        self.sizes = [[size] * 3 if isinstance(size, int) else list(size) for size in (kernel, stride, padding)]
        self.out_channels, self.indice_key = outputs, indice_key
        self.weight = nn.Parameter(torch.empty(outputs, *self.sizes[0], inputs))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None

    def window(self) -> Window:
        axes = ([first, *sizes] for first, sizes in zip((1, 1, 0), self.sizes, strict=True))
        return Window(*(torch.tensor(sizes, device=self.weight.device) for sizes in axes))

    def convolve(self, input: SparseConvTensor, output: SparseConvTensor, links: list[Any]) -> SparseConvTensor:
        sums = input.features.new_zeros(len(output.indices), self.out_channels)
        for weight, (sources, targets) in zip(self.weight.flatten(1, 3).unbind(1), links, strict=True):
            sums.index_add_(0, targets, input.features[sources] @ weight.T)
        return output.replace_feature(sums if self.bias is None else sums + self.bias)

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        kernel, stride, padding = window = self.window()
        shape = (kernel.new_tensor([1, *input.spatial_shape]) + 2 * padding - kernel) // stride + 1
        output = dataclasses.replace(input, spatial_shape=shape[1:].tolist())
        starts = (input.indices - window.offsets()[:, None]).flatten(0, 1)
        cells = output.cells(starts[(starts % stride == 0).all(1)] // stride).unique()
        output.indices = torch.stack(torch.unravel_index(cells[cells >= 0], (input.batch_size, *shape[1:].tolist())), 1)
        output.sources = input.sources | {self.indice_key: input}
        return self.convolve(input, output, window.links(input, output))


class SubMConv3d(SparseConv3d):
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        kernel, stride, _ = self.window()
        if kernel.prod() == 1:  # spconv reads this weight's memory as [inputs, outputs]
            product = input.features @ self.weight.view(-1, self.out_channels)
            return input.replace_feature(product if self.bias is None else product + self.bias)
        return self.convolve(input, input, Window(kernel, stride, kernel // 2).links(input, input))


class SparseInverseConv3d(SparseConv3d):
    """It undoes a layer whose stride is its kernel."""

    def __init__(self, inputs: int, outputs: int, kernel: Sizes, indice_key: str, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, kernel, bias=bias, indice_key=indice_key)

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        fine = input.sources[self.indice_key]
        output = dataclasses.replace(fine, sources=input.sources)
        return self.convolve(input, output, [link[::-1] for link in self.window().links(fine, input)])
