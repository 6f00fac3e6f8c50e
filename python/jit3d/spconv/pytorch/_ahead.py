"""Compiles the kernels of all of a model's layers side by side, when the first of them runs."""

import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ..._runtime import open_device
from .. import constants

Problem = tuple[str, str]

_DTYPES = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32"}

# A layer knows nothing of its model, so all that are alive on its device are taken for it.
_layers: "weakref.WeakSet[Any]" = weakref.WeakSet()
_uses: set[tuple[object, ...]] = set()  # those since the last layer was made
_compiled: dict[object, set[Problem]] = {}


def note_layer(layer: Any) -> None:
    _layers.add(layer)
    _uses.clear()


def is_worth_it(features: torch.Tensor) -> bool:
    """An emulated device has no cores to spare."""
    return features.is_cuda


def compile_ahead(features: torch.Tensor, trains: bool) -> None:
    """For layers that will compute as the one that has these features does. It changes no result."""
    index, dtype, deterministic = features.get_device(), features.dtype, torch._C._get_deterministic_algorithms()
    use = index, dtype, deterministic, trains, constants.SPCONV_ALLOW_TF32
    if use in _uses or dtype not in _DTYPES or not is_worth_it(features):
        return
    _uses.add(use)
    layers = [layer for layer in list(_layers) if _is_on(layer, features.device) and not layer.conv1x1]
    problems = {problem for layer in layers for problem in _problems_of(layer, _DTYPES[dtype], trains)}
    device = open_device(index, deterministic)
    new = problems - _compiled.setdefault(device, set())
    _compiled[device] |= new
    device.expect(tuple(sorted(new, key=lambda problem: (problem[0] != "conv", problem))))  # the slowest first


def _is_on(layer: Any, device: torch.device) -> bool:
    return any(parameter.device == device for parameter in layer.parameters())


def _axes(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def _problems_of(layer: Any, dtype: str, trains: bool) -> Iterator[Problem]:
    yield "batch_norm", f"dtype={dtype}"
    shared = f"dtype={'tf32' if dtype == 'f32' and constants.SPCONV_ALLOW_TF32 else dtype}"
    shared += f" kernel={_axes(layer.kernel_size)}"
    operation, shared = ("conv", shared) if layer.groups == 1 else ("conv_grouped", f"{shared} groups={layer.groups}")
    fields = f"{shared} in_channels={layer.in_channels} out_channels={layer.out_channels}"
    yield operation, fields
    if trains:
        yield f"{operation}_backward", fields
        yield operation, f"{shared} in_channels={layer.out_channels} out_channels={layer.in_channels}"
    else:
        yield operation, f"{fields} unsorted=1"
    if not layer.inverse:
        kind, kernel, dilation, stride, _, _, invertible = layer._geometry()
        window = f"kind={kind} kernel={_axes(kernel)}"
        window += "" if layer.subm else f" stride={_axes(stride)} dilation={_axes(dilation)}"
        yield "map", f"{window} inverse={int(invertible and not trains)} backward={int(trains)}"
