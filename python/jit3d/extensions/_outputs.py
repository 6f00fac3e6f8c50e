"""Extension functions write into tensors that their callers made."""

import torch

from .._checks import require


def store(name: str, output: torch.Tensor, values: torch.Tensor) -> None:
    """The originals see only memory, so callers give an output any shape of the right size."""
    require(name, output, device=values.device)
    if output.numel() != values.numel():
        raise ValueError(f"`{name}` has shape {list(output.shape)}, but must hold {list(values.shape)}")
    output.copy_(values.reshape(output.shape))
