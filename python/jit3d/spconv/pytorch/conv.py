"""Convolution layers."""

import math
import os
from collections.abc import Hashable
from typing import Any

import torch
from torch import nn
from torch._C import _is_any_autocast_enabled

from ... import ops
from ..._autograd import is_recorded_for_gradients, needs_gradient
from ..._checks import FLOATS, device_of, integer, require
from ..._declaration import Arguments
from ..._tracing import data_dependent, is_traced
from ...cumm import tensorview as tv  # noqa: F401 (callers take `act_type` from here, as from spconv's)
from ...cumm.core_cc import tensorview_bind
from ...cumm.tensorview.gemm import Activation
from .. import constants
from ..core import ConvAlgo
from ._ahead import note_layer
from ._direct import call_convolution, launch
from ._sizes import Sizes, per_axis
from ._window import VOXEL_COUNT, WindowLayer, check_is_sparse
from .core import SparseConvTensor

_ACTIVATIONS = {Activation.ReLU: "relu", Activation.Sigmoid: "sigmoid", Activation.LeakyReLU: "leaky_relu"}
# Where Cout and Cin are in a saved weight.
_CHANNEL_AXES = {"KRSC": (0, -1), "RSKC": (-2, -1), "RSCK": (-1, -2)}


class SparseConvolution(WindowLayer):
    """The weight is [out_channels, *kernel_size, in_channels // groups]. Sums are float32 whatever `fp32_accum` is."""

    scale, zero_point = 1.0, 0  # those of a layer that is not quantized

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes = 3,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: Sizes = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        act_type: Activation = Activation.None_,
        act_alpha: float = 0,
        act_beta: float = 0,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        most_implicit_taps = 128 if large_kernel_fast_algo else 32
        super().__init__(ndim, kernel_size, stride, padding, dilation, subm, indice_key, algo, most_implicit_taps, name)
        self.in_channels = integer("in_channels", in_channels, least=1)
        self.out_channels = integer("out_channels", out_channels, least=1)
        self.groups = integer("groups", groups, least=1)
        self.transposed, self.inverse, self.fp32_accum = transposed, inverse, fp32_accum
        self.output_padding = per_axis("output_padding", output_padding, ndim, least=0)
        self.act_type, self.act_alpha, self.act_beta = act_type, act_alpha, act_beta
        self.conv1x1 = self.groups == 1 and max(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        self._check_arguments()

        self._keep_voxel_count(record_voxel_count, device)
        self.weight_shape = [self.out_channels, *self.kernel_size, self.in_channels // self.groups]
        self.weight: torch.Tensor = nn.Parameter(torch.empty(self.weight_shape, device=device, dtype=dtype))
        self.bias: torch.Tensor | None
        self.register_parameter("bias", nn.Parameter(self.weight.new_empty(self.out_channels)) if bias else None)
        self.reset_parameters()
        note_layer(self)

    def _check_arguments(self) -> None:
        for name, is_valid, rule in (
            ("groups", math.gcd(self.in_channels, self.out_channels) % self.groups == 0, "a divisor of both widths"),
            ("subm", not (self.subm and (self.transposed or self.inverse)), "false if transposed or inverse"),
            ("padding", self.subm or not (self.conv1x1 and any(self.padding)), "0 with a kernel and stride of 1"),
            ("output_padding", self.transposed or not any(self.output_padding), "0 unless the layer is transposed"),
            ("act_type", isinstance(self.act_type, Activation), "a cumm.tensorview.gemm.Activation"),
            ("act_beta", not self.act_beta, "0"),
        ):
            if not is_valid:
                raise ValueError(f"`{name}` is {getattr(self, name)!r}, but must be {rule}")

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.in_channels // self.groups * math.prod(self.kernel_size))
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.uniform_(self.bias, -bound, bound)

    def is_inverseable(self) -> bool:
        return self.indice_key is not None and not self.subm

    def extra_repr(self) -> str:
        window = f"{self._window_repr()}, output_padding={self.output_padding}"
        groups = "" if self.groups == 1 else f", groups={self.groups}"
        bias = ", bias=False" if self.bias is None else ""
        activation = "" if self.act_type is Activation.None_ else f", act={self.act_type}"
        return f"{self.in_channels}, {self.out_channels}, {window}{groups}{bias}, algo={self.algo}{activation}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A layer pickled under spconv has cumm's activation, and a hook that would convert a weight a second time."""
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        note_layer(self)
        if isinstance(pickled := state["act_type"], tensorview_bind.Activation):
            self.act_type = pickled.member
        for key, hook in list(self._load_state_dict_pre_hooks.items()):
            if getattr(hook, "hook", hook) == self._load_weight_different_layout:
                del self._load_state_dict_pre_hooks[key]

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        self._load_weight_different_layout(state_dict, prefix)
        saved = state_dict.get(prefix + "weight")
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
        if saved is not None and self.conv1x1:
            self._undo_permutation(saved)

    def _load_weight_different_layout(self, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
        """Brings a checkpoint to this layer's form. spconv's pickles refer to it by this name."""
        if self.get_max_num_voxels() is not None:
            state_dict.setdefault(prefix + VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))
        layout = os.environ.get("SPCONV_SAVED_WEIGHT_LAYOUT") or "KRSC"
        if layout not in _CHANNEL_AXES:
            raise ValueError(f"SPCONV_SAVED_WEIGHT_LAYOUT is {layout!r}, but must be one of {', '.join(_CHANNEL_AXES)}")
        saved = state_dict.get(key := prefix + "weight")
        if saved is not None and layout != "KRSC":
            moved = saved.movedim(_CHANNEL_AXES[layout], (0, -1))
            # A pointwise layer reads its weight's memory as [Cin, Cout] in every layout, so only the shape changes.
            state_dict[key] = saved.reshape(moved.shape) if self.conv1x1 else moved.contiguous()

    @torch.no_grad()
    def _undo_permutation(self, saved: torch.Tensor) -> None:
        """mmdetection3d puts in a loader that permutes every 1.x weight, which scrambles a pointwise one."""
        weight = self.weight
        is_old = saved.shape == (*self.kernel_size, self.in_channels, self.out_channels) != weight.shape
        if is_old and not weight.is_meta and torch.equal(weight, saved.movedim(-1, 0).to(weight)):
            weight.copy_(saved.reshape(weight.shape))

    @data_dependent
    def forward(self, input: SparseConvTensor, add_input: SparseConvTensor | None = None) -> SparseConvTensor:
        check_is_sparse("input", input)
        features, weight, bias, watched = input._features, self.weight, self.bias, is_traced(or_watched=True)
        traced = watched and is_traced()
        is_finished = self.act_type is Activation.None_ and add_input is None
        is_mixed = _is_any_autocast_enabled() and torch.is_autocast_enabled("cuda" if features.is_cuda else "cpu")
        self._check_operands(features, weight, bias, is_mixed)
        if self.training and self.act_type is not Activation.None_:
            raise ValueError(f"`act_type` is {self.act_type}, which is only for eval mode")
        if self.conv1x1:
            input._check_inside_grid()
            # Checkpoints rely on the weight's memory being reread, not transposed.
            square = weight.contiguous().view(self.in_channels, self.out_channels)
            result = features @ square if bias is None else torch.addmm(bias, features, square)
            return input.replace_feature(result if is_finished else self._finish(result, add_input))

        if is_mixed:
            if self.training or self.algo is ConvAlgo.Native:
                features = features.to(torch.get_autocast_dtype(features.device.type))
            weight, bias = _beside(features, weight), None if bias is None else _beside(features, bias)
        links = self._links_for(input, traced)
        needs_gradients = needs_gradient(features, weight, bias) or (traced and is_recorded_for_gradients())
        call: Arguments = {
            "dtype": "tf32" if constants.SPCONV_ALLOW_TF32 and features.dtype is torch.float32 else None,
            "map": links.map_for(needs_gradients),
            "outputs": links.inputs if self.inverse else links.outputs,
            "inverse": self.inverse,
            "input": features,
            "weight": weight,
            "bias": bias,
        }
        if not (is_finished or needs_gradients):
            is_finished = self._fuse(call, add_input)
        if self.groups > 1:
            result = ops.conv_grouped(groups=self.groups, **call)
        else:
            result = ops.conv(**call) if needs_gradients or watched or is_mixed else launch(call)["output"]
        return self._output(input, links, result if is_finished else self._finish(result, add_input))

    def __init_subclass__(cls, **options: Any) -> None:
        """A mixin that comes later among the bases keeps its own `__call__`."""
        super().__init_subclass__(**options)
        later = super().__call__
        if cls.__call__ is call_convolution and later is not nn.Module.__call__:
            cls.__call__ = later  # type: ignore[method-assign]

    __call__ = call_convolution
    _plain_forward = staticmethod(forward)  # by which that tells a subclass's, or a patched one

    def _check_operands(
        self, features: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, is_mixed: bool
    ) -> None:
        device = device_of("features", features)
        require("features", features, dtype=FLOATS, shape=(None, self.in_channels))
        allowed, shape = (
            FLOATS if is_mixed else features.dtype,
            (self.out_channels, *self.kernel_size, self.in_channels // self.groups),
        )
        require("weight", weight, dtype=allowed, shape=shape, device=device)
        if bias is not None:
            require("bias", bias, dtype=allowed, shape=(self.out_channels,), device=device)

    def _fuse(self, call: Arguments, add_input: SparseConvTensor | None) -> bool:
        """Has the kernel do what `_finish` does, unless autograd or type promotion must see it."""
        if add_input is not None:
            residual = self._residual(add_input, call["outputs"], call["input"].device)
            if needs_gradient(residual) or residual.dtype is not call["input"].dtype:
                return False
            call["residual"] = residual
        if self.act_type is not Activation.None_:
            call.update(activation=_ACTIVATIONS[self.act_type], slope=float(self.act_alpha))
        return True

    def _residual(self, add_input: SparseConvTensor, rows: int, device: torch.device) -> torch.Tensor:
        check_is_sparse("add_input", add_input)
        require("add_input", add_input._features, shape=(rows, self.out_channels), device=device)
        return add_input._features

    def _finish(self, result: torch.Tensor, add_input: SparseConvTensor | None) -> torch.Tensor:
        if add_input is not None:
            result = result + self._residual(add_input, result.shape[0], result.device)
        match self.act_type:
            case Activation.ReLU:
                return result.relu()
            case Activation.Sigmoid:
                return result.sigmoid()
            case Activation.LeakyReLU:
                return nn.functional.leaky_relu(result, self.act_alpha)
        return result


def _beside(features: torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
    """The operator itself narrows a float32 parameter, so that it gets an unrounded gradient."""
    return parameter if parameter.dtype is torch.float32 else parameter.to(features.dtype)


class _SparseConv(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self.ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias),
            transposed=self.transposed,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            record_voxel_count=record_voxel_count,
            large_kernel_fast_algo=large_kernel_fast_algo,
            name=name,
        )


class _SubMConv(SparseConvolution):
    """Its outputs are its input sites, so `stride` and `padding` play no part."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self.ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias),
            subm=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            large_kernel_fast_algo=large_kernel_fast_algo,
            name=name,
        )


class _SparseInverseConv(SparseConvolution):
    """Goes from the outputs of the layer with the same `indice_key` back to that layer's input sites."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        indice_key: Hashable,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        *,
        groups: int = 1,
    ) -> None:
        super().__init__(
            *(self.ndim, in_channels, out_channels, kernel_size),
            groups=groups,
            bias=bias,
            inverse=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            large_kernel_fast_algo=large_kernel_fast_algo,
            name=name,
        )


class SubMConv1d(_SubMConv):
    ndim = 1


class SubMConv2d(_SubMConv):
    ndim = 2


class SubMConv3d(_SubMConv):
    ndim = 3


class SubMConv4d(_SubMConv):
    ndim = 4


class SparseConv1d(_SparseConv):
    ndim = 1


class SparseConv2d(_SparseConv):
    ndim = 2


class SparseConv3d(_SparseConv):
    ndim = 3


class SparseConv4d(_SparseConv):
    ndim = 4


class SparseConvTranspose1d(_SparseConv):
    ndim, transposed = 1, True


class SparseConvTranspose2d(_SparseConv):
    ndim, transposed = 2, True


class SparseConvTranspose3d(_SparseConv):
    ndim, transposed = 3, True


class SparseConvTranspose4d(_SparseConv):
    ndim, transposed = 4, True


class SparseInverseConv1d(_SparseInverseConv):
    ndim = 1


class SparseInverseConv2d(_SparseInverseConv):
    ndim = 2


class SparseInverseConv3d(_SparseInverseConv):
    ndim = 3


class SparseInverseConv4d(_SparseInverseConv):
    ndim = 4


DEFAULT_SPARSE_CONV_TYPES = {
    layer for kind in (_SubMConv, _SparseConv, _SparseInverseConv) for layer in kind.__subclasses__()
}
