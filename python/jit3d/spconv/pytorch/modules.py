"""The base of sparse layers, the sequential container, and dense layers that take sparse tensors."""

import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import nn

from ..._autograd import is_unobserved
from ..._tracing import is_symbolic
from ._norm import ACTIVATIONS, NORMS, can_absorb, is_plain, normalise
from .core import SparseConvTensor


class SparseModule(nn.Module):
    """A module that `SparseSequential` gives the sparse tensor, and not just its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name
        self._sparse_unique_name = ""


class _OnFeatures(nn.Module):
    """Goes before a dense layer among a class's bases."""

    def forward(self, input: Any) -> Any:
        if isinstance(input, SparseConvTensor):
            return input.replace_feature(super().forward(input.features))
        return super().forward(input)


class SparseBatchNorm(_OnFeatures, nn.BatchNorm1d):
    pass


class SparseSyncBatchNorm(_OnFeatures, nn.SyncBatchNorm):
    pass


class SparseReLU(_OnFeatures, nn.ReLU):
    pass


class SparseIdentity(_OnFeatures, nn.Identity):
    pass


NORMS[SparseBatchNorm] = ACTIVATIONS[SparseReLU] = _OnFeatures.forward


class KeepsSpatialSize(nn.Module):
    def input_spatial_size(self, out_size: Sequence[int]) -> Sequence[int]:
        return out_size


class Identity(KeepsSpatialSize):
    def forward(self, input: Any) -> Any:
        return input


class PrintTensorMeta(nn.Module):
    """Prints the least, the greatest and the mean of the features that pass through."""

    def forward(self, x: Any) -> Any:
        features = x.features if isinstance(x, SparseConvTensor) else x
        print(features.min(), features.max(), features.mean())
        return x


class PrintCurrentTime(nn.Module):
    """Waits for the GPU, and prints the seconds since the module was made or reset."""

    def __init__(self) -> None:
        super().__init__()
        self.first_time = time.time()

    def forward(self, x: Any, msg: str = "", reset: bool = False) -> Any:
        if reset:
            self.first_time = time.time()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        print(msg, time.time() - self.first_time)
        return x


class ToDense(SparseModule):
    def forward(self, x: SparseConvTensor) -> torch.Tensor:
        return x.dense()


class RemoveGrid(SparseModule):
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        x.grid = None
        return x


def is_spconv_module(module: nn.Module) -> bool:
    return isinstance(module, (SparseModule, SparseBatchNorm, SparseReLU))


def is_sparse_conv(module: nn.Module) -> bool:
    from .conv import SparseConvolution  # which imports this module

    return isinstance(module, SparseConvolution)


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    for name, child in module.named_modules():
        if isinstance(child, SparseModule):
            child._sparse_unique_name = name


class SparseSequential(SparseModule):
    """Takes modules, or one OrderedDict of them, and named ones. Dense modules get the features, if there are any."""

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in args[0].items() if is_named else enumerate(args):
            self.add_module(str(name), module)
        for name, module in kwargs.items():
            if name in self._modules:
                raise ValueError(f"there is already a module named `{name}`")
            self.add_module(name, module)

    def add(self, module: nn.Module, name: str | None = None) -> None:
        if name is None and str(len(self)) in self._modules:
            raise KeyError(f"there is already a module named `{len(self)}`")
        self.add_module(name or str(len(self)), module)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, index: int) -> Any:
        return list(self._modules.values())[index]

    def forward(self, input: Any) -> Any:
        layers = list(self._modules.values())  # not `self`, which torch 2.4 cannot compile
        return run_layers(layers, input, is_unobserved())


_SEQUENCES: dict[type, Any] = {SparseSequential: SparseSequential.forward}


def run_layers(layers: list[Any], input: Any, is_free: bool) -> Any:
    """`is_free` is `is_unobserved()`: it may then fuse layers, and enter sequences without calling them."""
    index, count = 0, len(layers)
    while index < count:
        module = layers[index]
        index += 1
        if is_free and (kind := type(module)) in NORMS and type(input) is SparseConvTensor:
            activation = layers[index] if index < count and can_absorb(layers[index]) else None
            if (fused := normalise(module, input._features, None, activation)) is not None:
                input = input.replace_feature(fused)
                index += activation is not None
                continue
        if is_free and kind is SparseSequential and is_plain(module, _SEQUENCES):
            input = run_layers(list(module._modules.values()), input, is_free)
        elif is_spconv_module(module) or not isinstance(input, SparseConvTensor):
            input = module(input)
        elif is_symbolic(rows := input.indices.shape[0]) or rows:
            input = input.replace_feature(module(input._features))
    return input
