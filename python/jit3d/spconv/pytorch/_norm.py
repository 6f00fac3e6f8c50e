"""An nn.BatchNorm1d, a residual and an activation as one operator, wherever nobody could tell it from the three."""

import warnings
from typing import Any

import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.modules import module as hooks
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from ..._autograd import Gradients, is_batched
from ..._checks import FLOATS
from ..._declaration import Arguments
from ..._library import native
from ..._operator import operators
from ..._tracing import is_traced

_untracked, _tracked, _backward = (
    operators[name].declaration.launch for name in ("batch_norm", "batch_norm_tracked", "batch_norm_backward")
)

_SAVED = "input", "weight", "bias", "statistics", "output"
_GRADIENTS = "grad_input", "grad_weight", "grad_bias", "grad_residual"
_MOST_CHANNELS = 65536
_PLAIN_TENSORS = torch.Tensor, nn.Parameter
_lacking: set[tuple[torch.device, torch.dtype]] = set()  # whose kernels a frozen cache does not have

# The classes that may be fused, each with the `forward` that it had before anyone could patch it.
NORMS: dict[type, Any] = {nn.BatchNorm1d: nn.BatchNorm1d.forward}
ACTIVATIONS: dict[type, Any] = {nn.ReLU: nn.ReLU.forward, nn.LeakyReLU: nn.LeakyReLU.forward}


def is_unobserved() -> bool:
    """Whether the calls of modules and of torch's functions may be left out."""
    return not (
        is_traced(or_watched=True)
        or forward_ad._current_level >= 0
        or hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
        or hooks._global_backward_hooks
        or hooks._global_backward_pre_hooks
        or (
            torch._C._len_torch_function_stack()
            and any(type(mode) is not DeviceContext for mode in _get_current_function_mode_stack())
        )
    )


def _is_plain(module: nn.Module, kinds: dict[type, Any]) -> bool:
    layer = module.__dict__
    return kinds.get(type(module)) is type(module).forward and not (
        layer["_forward_hooks"]
        or layer["_forward_pre_hooks"]
        or layer["_backward_hooks"]
        or layer["_backward_pre_hooks"]
        or "forward" in layer
    )


def can_absorb(activation: nn.Module) -> bool:
    return _is_plain(activation, ACTIVATIONS) and activation.__dict__.get("negative_slope", 0) >= 0


def _are_alike(tensors: tuple[Any, ...], shape: tuple[int, ...], dtype: torch.dtype, device: int) -> bool:
    for tensor in tensors:
        if tensor is not None and not (
            type(tensor) in _PLAIN_TENSORS
            and tensor.dtype is dtype
            and tensor.shape == shape
            and tensor.get_device() == device
        ):
            return False
    return True


def _call_of(norm: nn.Module, features: torch.Tensor, residual: torch.Tensor | None) -> Arguments | None:
    """None for anything unusual, so that torch computes it or words the error."""
    layer = norm.__dict__
    parameters, buffers = layer["_parameters"], layer["_buffers"]
    if not (_is_plain(norm, NORMS) and "weight" in parameters and "bias" in parameters):
        return None
    weight, bias = parameters["weight"], parameters["bias"]
    mean, variance = buffers.get("running_mean"), buffers.get("running_var")
    if type(features) not in _PLAIN_TENSORS or features.dim() != 2 or mean is None or variance is None:
        return None
    (rows, channels), dtype, device = features.shape, features.dtype, features.get_device()
    if not (
        rows > 1
        and 0 < channels <= _MOST_CHANNELS
        and dtype in FLOATS
        and mean.dtype in (torch.float32, dtype)
        and layer["eps"] > 0
        and _are_alike((weight, bias, mean, variance), (channels,), mean.dtype, device)
        and _are_alike((residual,), (rows, channels), dtype, device)
        and not (mean.requires_grad or variance.requires_grad or (_lacking and (features.device, dtype) in _lacking))
    ):
        return None
    call = {"input": features, "weight": weight, "bias": bias, "residual": residual, "epsilon": layer["eps"]}
    if not layer["training"]:
        call.update(fixed=1, mean=mean, variance=variance)
    elif layer["track_running_stats"]:
        if type(layer["momentum"]) not in (float, int) or not (mean.is_contiguous() and variance.is_contiguous()):
            return None
        batches = buffers.get("num_batches_tracked")
        if not _are_alike((batches,), (), torch.int64, device):
            return None
        call.update(momentum=layer["momentum"], running_mean=mean, running_variance=variance, batches=batches)
    return call


def normalise(
    norm: nn.Module, features: torch.Tensor, residual: torch.Tensor | None, activation: nn.Module | None
) -> torch.Tensor | None:
    """activation(norm(features) + residual), or None if the modules must run. `can_absorb` must hold."""
    call = _call_of(norm, features, residual)
    if call is None:
        return None
    if activation is not None:
        slope = activation.__dict__.get("negative_slope")
        call.update({"activation": "relu"} if slope is None else {"activation": "leaky_relu", "slope": slope})
    try:
        results = (_tracked if "momentum" in call else _untracked)(call)
    except native.UnavailableError as error:
        _lacking.add((features.device, features.dtype))
        warnings.warn(f"jit3d: batch normalisation runs unfused: {error}", RuntimeWarning, stacklevel=2)
        return None
    if not torch.is_grad_enabled():
        return results["output"]  # type: ignore[no-any-return]
    return _Normalised.apply(features, call["weight"], call["bias"], residual, call, results)  # type: ignore[no-any-return, no-untyped-call]


class _Normalised(torch.autograd.Function):
    """Saves the output only where torch's activation would, so that it may still be changed in place."""

    @staticmethod
    def forward(ctx: Any, *operands: Any) -> torch.Tensor:
        features, weight, bias, residual, call, results = operands
        output: torch.Tensor = results["output"]
        ctx.options = {name: call[name] for name in ("epsilon", "fixed", "activation", "slope") if name in call}
        reads_output = residual is not None and "activation" in call
        ctx.save_for_backward(features, weight, bias, results["statistics"], output if reads_output else None)
        return output

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> Gradients:
        call = ctx.options | dict(zip(_SAVED, ctx.saved_tensors, strict=True), grad_output=upstream[0])
        call.update(zip(_GRADIENTS, ctx.needs_input_grad, strict=False))
        is_plain = is_unobserved() and not (torch.is_grad_enabled() or is_batched(upstream[0]))
        results = _backward(call) if is_plain else _gradients_in_torch(call)
        return *[results[name] if call[name] else None for name in _GRADIENTS], None, None


def _gradients_in_torch(call: Arguments) -> Arguments:
    """Which can be differentiated again, as those of torch's own layers can."""
    features, grad, (mean, inverse_deviation) = call["input"].float(), call["grad_output"].float(), call["statistics"]
    weight, bias = 1 if call["weight"] is None else call["weight"], 0 if call["bias"] is None else call["bias"]
    if "fixed" not in call:
        variance, mean = torch.var_mean(features, 0, correction=0)
        inverse_deviation = (variance + call["epsilon"]).rsqrt()
    normalised = (features - mean) * inverse_deviation
    if "activation" in call:
        output = normalised * weight + bias if call["output"] is None else call["output"]
        grad = torch.where(output <= 0, grad * call["slope"] if "slope" in call else 0, grad)
    grad_bias, grad_weight = grad.sum(0), (grad * normalised).sum(0)
    through_statistics = 0 if "fixed" in call else (grad_bias + grad_weight * normalised) / len(features)
    grad_input = (grad - through_statistics) * inverse_deviation * weight
    return dict(zip(_GRADIENTS, (grad_input, grad_weight, grad_bias, grad), strict=True))
