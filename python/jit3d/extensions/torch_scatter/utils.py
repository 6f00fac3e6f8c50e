"""`torch_scatter.utils`."""

import torch

from ..._tracing import left_to_python


@left_to_python
def broadcast(src: torch.Tensor, other: torch.Tensor, dim: int) -> torch.Tensor:
    """Expands an index to the shape of `other`. A vector lies along `dim`, and any other takes the leading axes."""
    before = dim % other.dim() if src.dim() == 1 else 0
    after = other.dim() - before - src.dim()
    return src[(*[None] * before, ..., *[None] * after)].expand(other.shape)
