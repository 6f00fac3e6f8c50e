"""An nn.BatchNorm1d, a residual and an activation as one operator, wherever nobody could tell it from the three."""

import warnings
from typing import Any

import torch
from torch import nn

from ..._autograd import Gradients, has_saving_hooks, is_batched, is_unobserved, quick_apply
from ..._declaration import Arguments
from ..._library import native
from ..._operator import operators

_untracked, _tracked, _backward = (
    operators[name].declaration.launch for name in ("batch_norm", "batch_norm_tracked", "batch_norm_backward")
)

_GRADIENTS = "grad_input", "grad_weight", "grad_bias", "grad_residual"
_VECTORS = nn.Parameter, torch.Tensor, type(None)
_lacking: set[tuple[torch.device, torch.dtype]] = set()  # whose kernels a frozen cache does not have

# The classes that may be fused, each with the `forward` that it had before anyone could patch it.
NORMS: dict[type, Any] = {nn.BatchNorm1d: nn.BatchNorm1d.forward}
ACTIVATIONS: dict[type, Any] = {nn.ReLU: nn.ReLU.forward, nn.LeakyReLU: nn.LeakyReLU.forward}


def is_plain(module: nn.Module, kinds: dict[type, Any]) -> bool:
    layer = module.__dict__
    return kinds.get(type(module)) is type(module).forward and not (
        layer["_forward_hooks"]
        or layer["_forward_pre_hooks"]
        or layer["_backward_hooks"]
        or layer["_backward_pre_hooks"]
        or "forward" in layer
        or "_compiled_call_impl" in layer
    )


def can_absorb(activation: nn.Module) -> bool:
    return is_plain(activation, ACTIVATIONS) and activation.__dict__.get("negative_slope", 0) >= 0


def _call_of(norm: nn.Module, features: torch.Tensor, residual: torch.Tensor | None) -> Arguments | None:
    """None for anything unusual that the library would not notice."""
    layer = norm.__dict__
    parameters, buffers = layer["_parameters"], layer["_buffers"]
    weight, bias = parameters.get("weight", ...), parameters.get("bias", ...)
    mean, variance = buffers.get("running_mean"), buffers.get("running_var")
    if not (
        is_plain(norm, NORMS)
        and type(features) is type(mean) is type(variance) is torch.Tensor
        and (type(weight) is type(bias) in _VECTORS)
        and (residual is None or type(residual) is torch.Tensor)
        and len(shape := features.shape) == 2
        and shape[0] > 1
        and layer["eps"] > 0
        and (mean.dtype is torch.float32 or mean.dtype is features.dtype)
        and not (mean.requires_grad or variance.requires_grad)
        and not (_lacking and (features.device, features.dtype) in _lacking)
    ):
        return None
    call = {"input": features, "weight": weight, "bias": bias, "residual": residual, "epsilon": layer["eps"]}
    if not layer["training"]:
        call["fixed"], call["mean"], call["variance"] = 1, mean, variance
    elif layer["track_running_stats"]:
        if type(layer["momentum"]) not in (float, int):
            return None
        call["momentum"], call["running_mean"], call["running_variance"] = layer["momentum"], mean, variance
        call["batches"] = buffers.get("num_batches_tracked")
    return call


def normalise(
    norm: nn.Module, features: torch.Tensor, residual: torch.Tensor | None, activation: nn.Module | None
) -> torch.Tensor | None:
    """activation(norm(features) + residual), or None if the modules must run. `can_absorb` must hold."""
    call, records = _call_of(norm, features, residual), torch.is_grad_enabled()
    if call is None or (records and has_saving_hooks()):  # a checkpoint must save the same when it runs again
        return None
    if activation is not None:
        slope = call["slope"] = activation.__dict__.get("negative_slope")
        call["activation"] = "relu" if slope is None else "leaky_relu"
    try:
        results = (_tracked if "momentum" in call else _untracked)(call)
    except native.UnavailableError as error:
        _lacking.add((features.device, features.dtype))
        warnings.warn(f"jit3d: batch normalisation runs unfused: {error}", RuntimeWarning, stacklevel=2)
        return None
    except native.DataError:  # of an earlier call
        raise
    except (TypeError, ValueError):
        return None  # torch computes it, or words the error
    if not records:
        return results["output"]  # type: ignore[no-any-return]
    output: torch.Tensor = _attach(features, call["weight"], call["bias"], residual, call, results)
    return output


class _Normalised(torch.autograd.Function):
    """Saves the output only where torch's activation would, so that it may still be changed in place."""

    @staticmethod
    def forward(ctx: Any, *operands: Any) -> torch.Tensor:
        features, weight, _, residual, call, results = operands
        output: torch.Tensor = results["output"]
        activation = call.get("activation")
        ctx.options = call["epsilon"], call.get("fixed"), activation, call.get("slope")
        reads_output = residual is not None and activation
        ctx.save_for_backward(features, weight, results["statistics"], output if reads_output else None)
        return output

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> Gradients:
        call: Arguments = {"grad_output": upstream[0]}
        call["epsilon"], call["fixed"], call["activation"], call["slope"] = ctx.options
        call["input"], call["weight"], call["statistics"], call["output"] = ctx.saved_tensors
        call["grad_input"], call["grad_weight"], call["grad_bias"], call["grad_residual"], _, _ = ctx.needs_input_grad
        is_direct = is_unobserved() and not (torch.is_grad_enabled() or is_batched(upstream[0]))
        results = _backward(call) if is_direct else _gradients_in_torch(call)
        return *map(results.get, _GRADIENTS), None, None


_attach = quick_apply(_Normalised)


def _gradients_in_torch(call: Arguments) -> Arguments:
    """Which can be differentiated again, as those of torch's own layers can."""
    features, grad = call["input"].float(), call["grad_output"].float()
    (mean, inverse_deviation, bias), weight = call["statistics"], 1 if call["weight"] is None else call["weight"]
    if not call["fixed"]:
        variance, mean = torch.var_mean(features, 0, correction=0)
        inverse_deviation = (variance + call["epsilon"]).rsqrt()
    normalised = (features - mean) * inverse_deviation
    if call["activation"]:
        output = normalised * weight + bias if call["output"] is None else call["output"]
        grad = torch.where(output <= 0, 0 if call["slope"] is None else grad * call["slope"], grad)
    grad_bias, grad_weight = grad.sum(0), (grad * normalised).sum(0)
    through_statistics = 0 if call["fixed"] else (grad_bias + grad_weight * normalised) / len(features)
    grad_input = (grad - through_statistics) * inverse_deviation * weight
    gradients = zip(_GRADIENTS, (grad_input, grad_weight, grad_bias, grad), strict=True)
    return {name: gradient for name, gradient in gradients if call[name]}
