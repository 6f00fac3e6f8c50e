"""Neighbour maps, and the entries of `indice_dict` that keep them."""

from typing import NamedTuple

import torch

from ... import ops
from ..._autograd import is_recorded_for_gradients, is_unobserved
from ..._declaration import Arguments
from ..._handle import Handle
from ..._operator import operators
from ..._tracing import is_traced
from ..core import ConvAlgo
from ._pairs import Pairs
from ._stamp import Stamp
from .ops import get_conv_output_size, get_deconv_output_size

Axes = tuple[int, ...]

_submanifold, _strided = operators["submanifold_map"], operators["strided_map"]


class Geometry(NamedTuple):
    kind: str
    kernel: Axes
    dilation: Axes
    stride: Axes = ()
    padding: Axes = ()
    output_padding: Axes = ()
    invertible: bool = False

    def output_shape(self, shape: list[int]) -> list[int]:
        window = shape, self.kernel, self.stride, self.padding, self.dilation
        if self.kind == "regular":
            return get_conv_output_size(*window)
        return get_deconv_output_size(*window, self.output_padding)


def build_map(geometry: Geometry, sites: Stamp, backward: bool) -> tuple[Handle, torch.Tensor]:
    """The map and its output sites."""
    kind, kernel, dilation, stride, padding, output_padding, invertible = geometry
    coords, is_direct = sites.indices, is_unobserved() and type(sites.indices) is torch.Tensor
    call: Arguments = {
        "kernel": kernel,
        "backward": backward,
        "coords": coords,
        "batch": sites.batch_size,
        "shape": sites.spatial_shape,
    }
    if kind == "submanifold":
        call["stride"], call["spacing"] = (1,) * len(kernel), dilation
        return _submanifold.run(call)["map"] if is_direct else ops.submanifold_map(**call), coords
    if (is_direct or not is_traced()) and torch.is_inference_mode_enabled():
        with torch.inference_mode(False):  # so that the output sites have a version
            return build_map(geometry, sites, backward)
    call["kind"], call["stride"], call["dilation"], call["padding"] = kind, stride, dilation, padding
    call["output_padding"], call["inverse"] = output_padding or None, invertible and not backward  # which includes it
    if is_direct:
        results = _strided.run(call)
        return results["map"], results["out_coords"]
    strided = ops.strided_map(**call)
    return strided.map, strided.out_coords


class IndiceData(Pairs):
    """How a layer linked its inputs to its outputs. The same sites always give the same map, so it can be remade."""

    def __init__(self, geometry: Geometry, algo: ConvAlgo, stride: list[int], padding: list[int], sites: Stamp) -> None:
        self.stride, self.padding = stride, padding  # the layer's, even where they play no part
        self.geometry, self.algo, self.is_subm = geometry, algo, geometry.kind == "submanifold"
        self.ksize, self.dilation = list(geometry.kernel), list(geometry.dilation)
        self.indices, self.spatial_shape, self.batch_size = sites.indices, sites.spatial_shape, sites.batch_size
        self._has_backward = torch.is_grad_enabled() or is_recorded_for_gradients()
        self._map, self.out_indices = build_map(geometry, sites, self._has_backward)
        self.out_spatial_shape = self.spatial_shape if self.is_subm else geometry.output_shape(self.spatial_shape)
        self.sites = sites
        self.out_sites = sites if self.is_subm else Stamp(self.out_indices, self.out_spatial_shape, self.batch_size)
        self.inputs, self.outputs = self.indices.shape[0], self.out_indices.shape[0]

    def map_for(self, backward: bool) -> Handle:
        """`sites` must be intact. A trace leaves nothing behind, and a mode may need the same calls again."""
        if self._has_backward or not backward:
            return self._map
        built, _ = build_map(self.geometry, self.sites, backward)
        if not is_traced(or_watched=True):
            self._map, self._has_backward = built, True
        return built
