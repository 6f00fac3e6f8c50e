"""Runs of torch's operations that have no nodes one by one, but one node together."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch

from .. import ops
from ..spconv.pytorch import SparseConvTensor
from ._paths import fetch
from ._record import Constant, Result, Shape, results_in

if TYPE_CHECKING:
    from ._recording import _Recorder

Arguments = dict[str, Any]

RESHAPES = ("reshape", "squeeze", "unsqueeze", "view")


def recognise(recorder: "_Recorder", op: str, arguments: Arguments, tensor: torch.Tensor) -> Result | None:
    """The result of a call that ends an idiom. The calls before it are then dead, unless something else reads them."""
    if op == "slice" and not arguments["start"] and arguments["end"] in (None, sys.maxsize) and arguments["step"] == 1:
        return arguments["self"]  # type: ignore[no-any-return]
    if op == "cat":
        return _plain_join(recorder, arguments, tensor)
    if op == "div":
        return _voxel_means(recorder, arguments, tensor)
    if op in ("sum", "mean"):
        return _over_stack(recorder, op, arguments, tensor)
    if op in ("repeat_interleave", "index_select", "searchsorted", "bucketize"):
        return _row_samples(recorder, arguments, tensor)
    if op == "index":
        return _rows_or_zeros(recorder, arguments, tensor)
    return None


def _made_by(value: object, *names: str) -> Arguments | None:
    return value.call.arguments if isinstance(value, Result) and value.call.op in names else None


def _plain_join(recorder: "_Recorder", arguments: Arguments, tensor: torch.Tensor) -> Result | None:
    """Models join the samples of a batch that has only one, and extra columns where there are none."""
    given = arguments["tensors"]
    is_beside = arguments["dim"] % tensor.dim() > 0
    parts = [part for part in given if not is_beside or (len(part.shape) > 1 and part.shape[arguments["dim"]])]
    if len(parts) == 1 and isinstance(parts[0], Result) and parts[0].dtype is tensor.dtype:
        return parts[0]
    if len(parts) in (0, len(given)):
        return None
    return recorder.add_call("cat", arguments | {"tensors": parts}).give(0, tensor.dtype, tensor.shape)


def _over_stack(recorder: "_Recorder", op: str, arguments: Arguments, tensor: torch.Tensor) -> Result | None:
    """Branches are merged by stack(branches).sum(0). Stacking them after the rows keeps those first."""
    stack = _made_by(arguments["self"], "stack")
    if not stack or stack["dim"] or arguments.get("dim") != [0] or arguments.get("keepdim") or not tensor.dim():
        return None
    shape = (len(tensor), len(stack["tensors"]), *tensor.shape[1:])
    stacked = recorder.add_call("stack", stack | {"dim": 1}).give(0, arguments["self"].dtype, shape)
    return recorder.add_call(op, arguments | {"self": stacked, "dim": [1]}).give(0, tensor.dtype, tensor.shape)


def _voxel_means(recorder: "_Recorder", arguments: Arguments, tensor: torch.Tensor) -> Result | None:
    """voxels.sum(1) / counts, where the counts may be reshaped, cast, and kept from zero."""
    total, counts = _made_by(arguments["self"], "sum"), arguments["other"]
    if not total or total.get("dim") != [1] or arguments.get("rounding_mode") or tensor.dim() != 2:
        return None
    if getattr(counts, "shape", None) != (len(tensor), 1):
        return None
    while step := _made_by(counts, *RESHAPES, "_to_copy", "clamp", "clamp_min"):
        if step.get("max") is not None or step.get("min") not in (None, 0, 1):
            return None
        counts = step["self"]
    voxels, columns = total["self"], _made_by(total["self"], "slice")
    if columns and columns["dim"] in (2, -1):
        voxels = columns["self"]
    options = _made_by(voxels, "jit3d.voxelize")
    if not options or options.get("empty_mean") or voxels.name != "voxels":
        return None
    if counts is not voxels.call.results["point_counts"] or tensor.dtype is not torch.float32:
        return None
    means: Result = voxels.call.give("means", torch.float32, (voxels.shape[0], voxels.shape[2]))
    if not columns:
        return means
    return recorder.add_call("slice", columns | {"self": means, "dim": 1}).give(0, tensor.dtype, tensor.shape)


def _row_samples(recorder: "_Recorder", arguments: Arguments, tensor: torch.Tensor) -> Result | None:
    """Each row's sample, from one input that says where the samples end. Projects spell it in several ways."""
    paths = {path for result in results_in(arguments) for path in result.inputs}
    if len(paths) != 1 or tensor.dim() != 1 or tensor.is_floating_point():
        return None
    (path,) = paths
    ends = fetch(recorder.record.arguments, path).to(tensor.device)
    if ends.dim() != 1 or ends.is_floating_point() or not len(ends) or ends[-1] != len(tensor):
        return None
    rows = torch.arange(len(tensor), device=tensor.device)
    if not torch.equal(tensor.long(), torch.searchsorted(ends.long().contiguous(), rows, right=True)):
        return None
    given = next(call for call in recorder.record.calls if call.op == "input" and call.arguments["path"] == path)
    return recorder.add_call("row_samples", {"ends": given.results[0]}).give(0, tensor.dtype, tensor.shape)


def _rows_or_zeros(recorder: "_Recorder", arguments: Arguments, tensor: torch.Tensor) -> Result | None:
    """gather_features_by_pc_voxel_id appends a row of zeros, for the index -1."""
    stacked = _made_by(arguments["self"], "cat")
    if not stacked or stacked["dim"] != 0 or len(stacked["tensors"]) != 2:
        return None
    rows, last = stacked["tensors"]
    if not isinstance(last, Constant) or last.shape[0] != 1 or last.tensor.any():
        return None
    return recorder.add_call("index", arguments | {"self": rows}).give(0, tensor.dtype, tensor.shape)


def pairwise(recorder: "_Recorder", arguments: Arguments, shapes: Mapping[str, tuple[torch.dtype, Shape]]) -> Arguments:
    """sparse_add stacks all its operands but the first. Adds them one by one, and gives the last sum's arguments.

    No sum on the way has more rows than the last, so that one's shapes serve them all.
    """
    coords, features = (_made_by(arguments[f"b_{name}"], "cat") for name in ("coords", "features"))
    if not (coords and features and coords["dim"] == features["dim"] == 0):
        return arguments
    parts = [part for part in zip(coords["tensors"], features["tensors"], strict=False) if part[0].shape[0]]
    for number, part in enumerate(parts, 1):
        arguments = arguments | {"b_coords": part[0], "b_features": part[1]}
        if number < len(parts):
            call = recorder.add_call("jit3d.sparse_add", arguments)
            arguments = arguments | {f"a_{name}": call.give(name, *shapes[name]) for name in ("coords", "features")}
    return arguments


def without_duplicates(x: SparseConvTensor) -> SparseConvTensor:
    """RemoveDuplicate, which sorts, as a pool with one tap: a map links each site to its first row."""
    kernel = [1] * len(x.spatial_shape)
    unique = ops.strided_map(kind="regular", kernel=kernel, coords=x.indices, batch=x.batch_size, shape=x.spatial_shape)
    features = ops.pool(map=unique.map, outputs=len(unique.out_coords), input=x.features, kernel=kernel, mode="max")
    return SparseConvTensor(features, unique.out_coords, x.spatial_shape, x.batch_size)
