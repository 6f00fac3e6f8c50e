"""For operators that change dense tensors in place."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch


@contextmanager
def as_contiguous(tensors: Sequence[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
    """Lends a copy of each that is not, and writes it back. Parameters made from a transposed array are such."""
    dense = [tensor.contiguous() for tensor in tensors]
    yield dense
    for tensor, changed in zip(tensors, dense, strict=True):
        if changed is not tensor:
            tensor.copy_(changed)
