"""mmcv's own sparse convolution, which mmdetection3d's Cylinder3D uses even where spconv is installed.

Its layers only pass `indice_pairs` along, so that tensor lists nothing, and has jit3d's map attached to it.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ... import ops
from ..._checks import require
from ...spconv.core import ConvAlgo
from ...spconv.pytorch._maps import Geometry, IndiceData
from ...spconv.pytorch._stamp import Stamp

__all__ = [
    "get_indice_pairs_2d_forward",
    "get_indice_pairs_3d_forward",
    "get_indice_pairs_4d_forward",
    "indice_conv_backward",
    "indice_conv_forward",
]

_LINKS = "jit3d_links"


def _get_indice_pairs(
    indices: Tensor,
    batch_size: int,
    out_shape: Sequence[int],
    spatial_shape: Sequence[int],
    ksize: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    out_padding: Sequence[int],
    subm: int,
    transpose: int,
) -> list[Tensor]:
    """The output sites, `indice_pairs` and `indice_pair_num`."""
    require("indices", indices, dtype=torch.int32, shape=("N", len(spatial_shape) + 1))
    if not subm:
        kind, extra = ("transposed", tuple(out_padding)) if transpose else ("regular", ())
        geometry = Geometry(kind, tuple(ksize), tuple(dilation), tuple(stride), tuple(padding), extra, invertible=True)
    elif max(dilation) == 1:
        geometry = Geometry("submanifold", tuple(ksize), tuple(dilation))
    else:
        raise NotImplementedError(f"`dilation` is {dilation}, but mmcv's submanifold window is centred only for 1")
    sites = Stamp(indices, [int(extent) for extent in spatial_shape], int(batch_size))
    links = IndiceData(geometry, ConvAlgo.Native, list(stride), list(padding), sites)
    indice_pairs = indices.new_empty(math.prod(ksize), 2, 0)
    setattr(indice_pairs, _LINKS, links)
    return [links.out_indices, indice_pairs, indices.new_empty(0)]


get_indice_pairs_2d_forward = get_indice_pairs_3d_forward = get_indice_pairs_4d_forward = _get_indice_pairs


def _links_of(indice_pairs: Tensor) -> IndiceData:
    links: IndiceData | None = getattr(indice_pairs, _LINKS, None)
    if links is None:
        raise ValueError("`indice_pairs` must be the very tensor that `get_indice_pairs` gave")
    return links


def _weight(filters: Tensor, links: IndiceData) -> Tensor:
    """From [*kernel, in, out] to [out, *the map's kernel, in].

    A layer may reuse the map of another kernel, whose taps then take its first filters. Cylinder3D is trained so.
    """
    by_tap, taps = filters.detach().flatten(0, -3), math.prod(links.ksize)
    if len(by_tap) < taps:
        raise ValueError(f"`filters` has shape {list(filters.shape)}, but the map has a kernel of {links.ksize}")
    return by_tap[:taps].reshape(*links.ksize, *by_tap.shape[1:]).movedim(-1, 0).contiguous()


def indice_conv_forward(
    features: Tensor,
    filters: Tensor,
    indice_pairs: Tensor,
    indice_pair_num: Tensor,
    outputs: int,
    inverse: int,
    subm: int,
) -> Tensor:
    links = _links_of(indice_pairs)
    require("features", features, shape=(links.outputs if inverse else links.inputs, "C"))
    return ops.conv(
        map=links.map_for(False),
        outputs=outputs,
        inverse=inverse,
        input=features.detach(),
        weight=_weight(filters, links),
    )


def indice_conv_backward(
    features: Tensor,
    filters: Tensor,
    out_grad: Tensor,
    indice_pairs: Tensor,
    indice_pair_num: Tensor,
    inverse: int,
    subm: int,
) -> list[Tensor]:
    links = _links_of(indice_pairs)
    gradients = ops.conv_backward(
        map=links.map_for(True),
        inverse=inverse,
        grad_output=out_grad.detach(),
        input=features.detach(),
        weight=_weight(filters, links),
        f32_grad_weight=filters.dtype is torch.float32,
        grad_input=True,
        grad_weight=True,
    )
    by_tap = gradients.grad_weight.movedim(0, -1).flatten(0, -3)
    grad_filters = filters.new_zeros(filters.shape)
    grad_filters.flatten(0, -3)[: len(by_tap)] = by_tap
    return [gradients.grad_input, grad_filters]
