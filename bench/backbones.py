"""The topologies of well-known sparse networks, with their projects' calling conventions. The tests use them too.

SPARSE_PACKAGE names a peer to build them from, such as spconv.pytorch.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

if TYPE_CHECKING:
    import jit3d.spconv.pytorch as spconv
else:
    spconv = importlib.import_module(os.environ.get("SPARSE_PACKAGE", "jit3d.spconv.pytorch"))

Batch = dict[str, Any]
Sparse = spconv.SparseConvTensor

_norm = functools.partial(nn.BatchNorm1d, eps=1e-3)
_PADDINGS = (1, 1, (0, 1, 1))  # of SECOND's three strided layers


def activated(layer: spconv.conv.SparseConvolution) -> nn.Module:
    return spconv.SparseSequential(layer, _norm(layer.out_channels), nn.ReLU())


def _plain(inputs: int, outputs: int, key: str | None, kernel: int = 3) -> nn.Module:
    return activated(spconv.SubMConv3d(inputs, outputs, kernel, bias=False, indice_key=key))


class Residual(spconv.SparseModule):
    """It calls its dense layers by hand, as the projects' blocks do."""

    def __init__(self, inputs: int, outputs: int, key: str | None, bias: bool = False) -> None:
        super().__init__()
        self.first, self.first_norm = spconv.SubMConv3d(inputs, outputs, 3, bias=bias, indice_key=key), _norm(outputs)
        self.last, self.last_norm = spconv.SubMConv3d(outputs, outputs, 3, bias=bias, indice_key=key), _norm(outputs)
        self.activation = nn.ReLU()
        projection = [spconv.SubMConv3d(inputs, outputs, 1, bias=False), _norm(outputs)] if inputs != outputs else []
        self.shortcut = spconv.SparseSequential(*projection)

    def forward(self, x: Sparse) -> Sparse:
        middle: Sparse = self.first(x)
        y: Sparse = self.last(middle.replace_feature(self.activation(self.first_norm(middle.features))))
        return y.replace_feature(self.activation(self.last_norm(y.features) + self.shortcut(x).features))


class VoxelBackbone(nn.Module):
    """OpenPCDet's VoxelBackBone8x, or with `residual` its VoxelResBackBone8x. `grid` is z, y and x."""

    def __init__(
        self, channels: int, grid: Sequence[int], residual: bool = False, widths: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        *widths, last = widths or (16, 32, 64, 128 if residual else 64, 128)
        self.grid = [grid[0] + 1, *grid[1:]]
        self.stem = _plain(channels, widths[0], "level0")
        self.stages = nn.ModuleList()
        for level, width in enumerate(widths):
            stage, key = spconv.SparseSequential(), f"level{level}"
            if level:
                window = 3, 2, _PADDINGS[level - 1]
                down = spconv.SparseConv3d(widths[level - 1], width, *window, bias=False, indice_key=f"down{level}")
                stage.add(activated(down))
            for _ in range(2 if residual or level else 1):
                stage.add(Residual(width, width, key, bias=True) if residual else _plain(width, width, key))
            self.stages.append(stage)
        self.last = activated(spconv.SparseConv3d(widths[-1], last, (3, 1, 1), (2, 1, 1), bias=False))

    def encode(self, features: torch.Tensor, coords: torch.Tensor, batch_size: int) -> list[Sparse]:
        levels = [self.stem(Sparse(features, coords.int(), self.grid, batch_size))]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]

    def forward(self, batch: Batch) -> Batch:
        levels = self.encode(batch["voxel_features"], batch["voxel_coords"], batch["batch_size"])
        batch["encoded_spconv_tensor"], batch["encoded_spconv_tensor_stride"] = self.last(levels[-1]), 8
        batch["multi_scale_3d_features"] = {f"x_conv{number}": level for number, level in enumerate(levels, 1)}
        return batch


class ToDense(nn.Module):
    """A VoxelBackbone, of which only the dense form of the last tensor is kept."""

    def __init__(self, backbone: VoxelBackbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, batch: Batch) -> torch.Tensor:
        encoded: Sparse = self.backbone(dict(batch))["encoded_spconv_tensor"]
        return encoded.dense()


class SparseEncoder(VoxelBackbone):
    """mmdetection3d's, which takes tensors and gives the bird's-eye view."""

    def forward(self, features: torch.Tensor, coords: torch.Tensor, batch_size: int) -> torch.Tensor:  # type: ignore[override]
        dense: torch.Tensor = self.last(self.encode(features, coords, batch_size)[-1]).dense()
        samples, channels, depth, height, width = dense.shape
        return dense.view(samples, channels * depth, height, width)


class PartA2UNet(VoxelBackbone):
    """OpenPCDet's UNetV2. It adds each input site's features and centre. `voxel` and `origin` are x, y and z."""

    def __init__(
        self,
        channels: int,
        grid: Sequence[int],
        voxel: Sequence[float],
        origin: Sequence[float],
        widths: Sequence[int] = (16, 32, 64, 64, 128),
    ) -> None:
        super().__init__(channels, grid, widths=widths)
        self.voxel, self.origin = voxel, origin
        self.lateral, self.merge, self.up = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level, width in enumerate(widths[:-1]):
            self.lateral.append(Residual(width, width, f"level{level}"))
            self.merge.append(_plain(2 * width, width, f"level{level}"))
            if level:
                inverse = spconv.SparseInverseConv3d(width, widths[level - 1], 3, f"down{level}", bias=False)
            self.up.append(activated(inverse) if level else _plain(width, width, "level0"))

    def forward(self, batch: Batch) -> Batch:
        levels = self.encode(batch["voxel_features"], batch["voxel_coords"], batch["batch_size"])
        batch["encoded_spconv_tensor"], x = self.last(levels[-1]), levels[-1]
        for level in reversed(range(len(levels))):
            lateral = self.lateral[level](levels[level])
            joined = lateral.replace_feature(torch.cat([x.features, lateral.features], 1))
            merged = self.merge[level](joined).features
            x = self.up[level](joined.replace_feature(merged + joined.features.view(*merged.shape, 2).sum(2)))
        cells = x.indices[:, 1:][:, [2, 1, 0]].float()
        centres = (cells + 0.5) * cells.new_tensor(self.voxel) + cells.new_tensor(self.origin)
        batch["point_features"] = x.features
        batch["point_coords"] = torch.cat([x.indices[:, :1].float(), centres], 1)
        return batch


class SpUNet(nn.Module):
    """Pointcept's SpUNetBase. Its samples end at `offset`, and its grid is fitted to each frame."""

    def __init__(
        self,
        channels: int,
        classes: int,
        down: Sequence[int] = (32, 32, 64, 128, 256),
        up: Sequence[int] = (96, 96, 128, 256),
        blocks: Sequence[int] = (2, 3, 4, 6),
    ) -> None:
        """Both lists of widths start at the finest level."""
        super().__init__()
        self.stem = _plain(channels, down[0], "stem", kernel=5)
        self.encoders, self.inverses, self.decoders = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level, (fine, coarse) in enumerate(itertools.pairwise(down)):
            strided = spconv.SparseConv3d(fine, coarse, 2, 2, bias=False, indice_key=f"down{level}")
            residuals = (Residual(coarse, coarse, f"level{level + 1}") for _ in range(blocks[level]))
            self.encoders.append(spconv.SparseSequential(activated(strided), *residuals))
            width, below = up[level], [*up, down[-1]][level + 1]
            self.inverses.append(activated(spconv.SparseInverseConv3d(below, width, 2, f"down{level}", bias=False)))
            residuals = (Residual(inputs, width, f"level{level}") for inputs in (width + fine, width))
            self.decoders.append(spconv.SparseSequential(*residuals))
        self.classify = spconv.SubMConv3d(up[0], classes, 1)

    def forward(self, batch: Batch) -> torch.Tensor:
        cells, ends = batch["grid_coord"], batch["offset"]
        rows = torch.diff(ends, prepend=ends.new_zeros(1))
        samples = torch.arange(len(rows), device=ends.device).repeat_interleave(rows)
        coords = torch.cat([samples[:, None].int(), cells.int()], 1)
        grid = (cells.max(0).values + 96).tolist()
        levels = [self.stem(Sparse(batch["feat"], coords, grid, samples[-1].item() + 1))]
        for encoder in self.encoders:
            levels.append(encoder(levels[-1]))
        x = levels.pop()
        for inverse, decoder in reversed(list(zip(self.inverses, self.decoders, strict=True))):
            x = inverse(x)
            x = decoder(x.replace_feature(torch.cat([x.features, levels.pop().features], 1)))
        scores: torch.Tensor = self.classify(x).features
        return scores


@torch.no_grad()
def calibrate(model: nn.Module, *arguments: Any) -> nn.Module:
    """Leaves it in eval mode with a frame's statistics, so that every layer shows in the result, as after training."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d):
            module.momentum = 1
            module.weight.uniform_(0.5, 1.5)
            module.bias.uniform_(-0.3, 0.3)
    model.train()(*arguments)
    return model.eval()
