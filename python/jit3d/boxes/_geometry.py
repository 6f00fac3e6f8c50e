"""Boxes and points as the operators take them."""

import torch

from .._checks import FLOATS, require


def as_geometry(name: str, values: torch.Tensor, columns: tuple[int, ...]) -> torch.Tensor:
    """[N, columns] or [B, N, columns], in float32 and with no gradient."""
    require(name, values, dtype=FLOATS)
    if values.dim() not in (2, 3) or values.shape[-1] not in columns:
        widths = " or ".join(map(str, columns))
        raise ValueError(f"`{name}` has shape {list(values.shape)}, but must be [N, {widths}] or [B, N, {widths}]")
    return values.detach().float()


def as_batch(values: torch.Tensor) -> torch.Tensor:
    return values if values.dim() == 3 else values[None]
