"""A convolution that nothing watches, with the least work on the host, which is often slower than the kernels."""

import math
from typing import Any

import torch
from torch import is_grad_enabled, nn
from torch._C import _is_any_autocast_enabled

from ... import ops
from ..._autograd import PLAIN_TENSORS, Gradients, ReverseOnly, Saved, first_order, is_unobserved, quick_apply
from ..._declaration import Arguments
from ..._operator import operators
from ..._tracing import is_traced
from ...cumm.tensorview.gemm import Activation
from .. import constants
from ..core import ConvAlgo
from ._ahead import compile_ahead
from .core import SparseConvTensor

launch = operators["conv"].declaration.launch
_launch_backward = operators["conv_backward"].declaration.launch

_NO_ACTIVATION = Activation.None_


def call_convolution(module: Any, *arguments: Any, **keywords: Any) -> Any:
    """What nn.Module's call and the layer's `forward` come to in the usual case. Any other call goes their way."""
    if keywords or len(arguments) != 1 or type(input := arguments[0]) is not SparseConvTensor or not is_unobserved():
        return nn.Module.__call__(module, *arguments, **keywords)
    layer = module.__dict__  # which is twice as quick as nn.Module's lookup
    features, parameters = input._features, layer["_parameters"]
    if (
        layer["_forward_hooks"]
        or layer["_forward_pre_hooks"]
        or layer["_backward_hooks"]
        or layer["_backward_pre_hooks"]
        or "forward" in layer
        or "_compiled_call_impl" in layer
        or type(module).forward is not type(module)._plain_forward
        or layer["conv1x1"]
        or layer["groups"] != 1
        or layer["act_type"] is not _NO_ACTIVATION
        or type(features) is not torch.Tensor
        or type(weight := parameters.get("weight")) not in PLAIN_TENSORS
        or ((bias := parameters.get("bias", ...)) is not None and type(bias) not in PLAIN_TENSORS)
    ):
        return nn.Module.__call__(module, input)

    is_mixed = _is_any_autocast_enabled() and torch.is_autocast_enabled(kind := "cuda" if features.is_cuda else "cpu")
    if is_mixed:
        if weight.dtype is not torch.float32 or (bias is not None and bias.dtype is not torch.float32):
            return nn.Module.__call__(module, input)
        if features.dtype is not (dtype := torch.get_autocast_dtype(kind)):
            module._check_operands(features, weight, bias, is_mixed)
            features = features.to(dtype) if layer["training"] or layer["algo"] is ConvAlgo.Native else features
    links: Any = input.indice_dict.get(layer["indice_key"])
    is_reused = (
        links is not None
        and links.is_subm
        and layer["subm"]
        and layer["algo"] is links.algo
        and layer["kernel_size"] == links.ksize
        and layer["dilation"] == links.dilation
        and links.sites.matches(input, False)
    )
    try:
        if not is_reused:
            compile_ahead(features, is_grad_enabled())
            links = module._links_for(input, False)
        call = {
            "in_channels": layer["in_channels"],
            "out_channels": layer["out_channels"],
            "map": links._map,
            "outputs": links.outputs,
            "input": features if features.is_contiguous() else _aligned(features),
            "weight": weight,
            "bias": bias,
        }
        if not is_reused and module.inverse:
            call["inverse"], call["outputs"] = True, links.inputs
        if constants.SPCONV_ALLOW_TF32 and features.dtype is torch.float32:
            call["dtype"] = "tf32"
        if is_grad_enabled() and (weight.requires_grad or features.requires_grad or _needs_gradient(bias)):
            call["map"] = links.map_for(True)
            result = _convolve(features, weight, bias, call, is_mixed)
        else:
            result = launch(_narrowed(call) if is_mixed else call)["output"]
    except (TypeError, ValueError):  # the library checks the operands, but these use the user's names
        module._check_operands(features, weight, bias, is_mixed)
        if is_reused:
            module._check_reuse(links, input)
        raise
    if not is_reused:
        return module._output(input, links, result)
    output = input.replace_feature(result)
    output.indice_dict, output._checked = input.indice_dict.copy(), links.sites
    return output


def _aligned(columns: torch.Tensor) -> torch.Tensor:
    """A copy of a slice costs less than the portable kernels, which alone can read rows that start anywhere."""
    starts = math.gcd(columns.storage_offset(), *columns.stride()[:1]) * columns.element_size()
    return columns.contiguous() if starts % 16 else columns


def _needs_gradient(bias: torch.Tensor | None) -> bool:
    return bias is not None and bias.requires_grad


def _narrowed(call: Arguments) -> Arguments:
    dtype = call["input"].dtype
    call["weight"] = call["weight"].to(dtype)
    if call["bias"] is not None:
        call["bias"] = call["bias"].to(dtype)
    return call


class _Convolved(ReverseOnly):
    """It narrows float32 parameters itself, so that they get unrounded gradients."""

    @staticmethod
    def forward(ctx: Any, *operands: Any) -> torch.Tensor:
        features, weight, bias, call, is_mixed = operands
        output: torch.Tensor = launch(_narrowed(call) if is_mixed else call)["output"]
        ctx.save_for_backward(call.pop("input"), call.pop("weight"))
        del call["bias"]
        call["inputs"] = features.shape[0]
        call["f32_grad_weight"] = call["f32_grad_bias"] = is_mixed
        ctx.call, ctx.originals = call, (weight, bias)
        return output

    @staticmethod
    @first_order
    def backward(ctx: Any, saved: Saved, upstream: torch.Tensor) -> Gradients:
        call = ctx.call.copy()
        call["input"], call["weight"], call["grad_output"] = *saved, upstream
        if not (upstream.is_contiguous() or is_traced()):
            call["grad_output"] = _aligned(upstream)
        call["grad_input"], call["grad_weight"], call["grad_bias"], _, _ = ctx.needs_input_grad
        results = ops.conv_backward(**call)._asdict() if is_traced() else _launch_backward(call)
        return results.get("grad_input"), results.get("grad_weight"), results.get("grad_bias"), None, None


_convolve = quick_apply(_Convolved)
