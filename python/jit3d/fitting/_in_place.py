"""Calling the operators that change tensors in place."""

from collections.abc import Sequence

import torch

from .. import ops
from .._declaration import Arguments
from .._operator import operators
from .._tracing import is_traced

_PLAIN_TENSORS = torch.Tensor, torch.nn.Parameter


def run_in_place(
    name: str, arguments: Arguments, changed: Sequence[torch.Tensor], originals: Sequence[torch.Tensor]
) -> None:
    """`changed` are among the arguments, and each is its original or a contiguous copy of it, which is written back.

    Optimizers call this for each parameter, so it avoids torch's dispatcher unless something is watching.
    """
    if is_traced(or_watched=True) or any(type(tensor) not in _PLAIN_TENSORS for tensor in changed):
        getattr(ops, name)(**arguments)
    else:
        operators[name].run(arguments)
        for tensor in changed:
            torch.autograd.graph.increment_version(tensor)
    for tensor, original in zip(changed, originals, strict=True):
        if tensor is not original:
            original.copy_(tensor)
