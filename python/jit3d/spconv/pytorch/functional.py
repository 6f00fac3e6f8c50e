"""Sums over the union of sites."""

import functools
from typing import cast

import torch

from ... import ops
from ..._checks import require
from ..._tracing import data_dependent, is_traced, record_fx_call
from ._window import check_is_sparse
from .core import SparseConvTensor


@data_dependent
def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """If the largest operand has every site, the sum keeps its row order and its maps. Otherwise it has no maps.

    A trace cannot tell which is the largest, so there the first one's rows come first, and the sum has no maps.
    """
    if (traced := record_fx_call(sparse_add, *tens)) is not None:
        return cast(SparseConvTensor, traced)
    if not tens:
        raise ValueError("`tens` is empty, but there must be a tensor to add")
    for number, operand in enumerate(tens):
        name, first = f"tens[{number}]", tens[0]
        check_is_sparse(name, operand)
        grid = operand._checked_grid()
        require(name, operand.features, shape=(None, first.features.shape[1]), device=first.features.device)
        if (operand.batch_size, operand.spatial_shape) != (first.batch_size, first.spatial_shape):
            raise ValueError(f"`{name}` has another `batch_size` or `spatial_shape` than `tens[0]`")

    dtype = functools.reduce(torch.promote_types, (operand.features.dtype for operand in tens))
    largest, *others = tens if is_traced() else sorted(tens, key=lambda operand: -len(operand.indices))
    rest, rest_indices = (
        _stack([x.features for x in others], largest.features),
        _stack([x.indices for x in others], largest.indices),
    )
    added = ops.sparse_add(
        **grid,
        a_coords=largest.indices,
        a_features=largest.features.to(dtype),
        b_coords=rest_indices,
        b_features=rest.to(dtype),
    )
    total, rows = largest.replace_feature(added.features.clone()), added.coords.shape[0]
    # Repeats in the largest would pull its last row forward.
    if is_traced() or rows != len(largest.indices) or added.a_places[-1:].tolist() != [rows - 1]:
        total.indices, total.indice_dict = added.coords, {}
    return total


sparse_add_hash_based = sparse_add


def _stack(parts: list[torch.Tensor], like: torch.Tensor) -> torch.Tensor:
    return parts[0] if len(parts) == 1 else torch.cat([like[:0], *parts])
