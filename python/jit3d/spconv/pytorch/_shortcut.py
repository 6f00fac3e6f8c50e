"""Inference on a submanifold map that is already built. Its kernel is often quicker than the host's work around it."""

from typing import Any

from torch import nn
from torch.nn.modules import module as hooks

from ..._autograd import is_plain_inference
from ..._operator import operators
from ...cumm.tensorview.gemm import Activation
from .. import constants
from .core import SparseConvTensor

launch = operators["conv"].declaration.launch

_NO_ACTIVATION = Activation.None_


def call_convolution(module: Any, *arguments: Any, **keywords: Any) -> Any:
    """What nn.Module's call and the layer's `forward` come to in that case. Any other call goes their way."""
    if (
        keywords
        or len(arguments) != 1
        or type(input := arguments[0]) is not SparseConvTensor
        or not is_plain_inference()
    ):
        return nn.Module.__call__(module, *arguments, **keywords)
    layer = module.__dict__  # which is twice as quick as nn.Module's lookup
    links, parameters = input.indice_dict.get(layer["indice_key"]), layer["_parameters"]
    if (
        links is None
        or layer["_forward_hooks"]
        or layer["_forward_pre_hooks"]
        or hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
        or "forward" in layer
        or "_compiled_call_impl" in layer
        or type(module).forward is not type(module)._plain_forward
        or not (links.is_subm and layer["subm"] and "weight" in parameters and "bias" in parameters)
        or layer["conv1x1"]
        or layer["act_type"] is not _NO_ACTIVATION
        or layer["algo"] is not links.algo
        or layer["kernel_size"] != links.ksize
        or layer["dilation"] != links.dilation
        or constants.SPCONV_ALLOW_TF32
        or not links.sites.matches(input, False)
    ):
        return nn.Module.__call__(module, input)
    call = {
        "in_channels": layer["in_channels"],
        "out_channels": layer["out_channels"],
        "map": links._map,
        "outputs": links.outputs,
        "input": input._features,
        "weight": parameters["weight"],
        "bias": parameters["bias"],
    }
    try:
        output = input.replace_feature(launch(call)["output"])
    except (TypeError, ValueError):  # the library has checked the operands, but these name them as the user does
        module._check_operands(input._features, module.weight, module.bias, is_mixed=False)
        module._check_reuse(links, input)
        raise
    output.indice_dict, output._checked = input.indice_dict.copy(), links.sites
    return output
