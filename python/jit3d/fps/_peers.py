"""Sampling under other packages' signatures.

Counts that arrive on the GPU are read back, as each of those packages does, and so are checked before any launch. In a
trace or a capture they stay where they are.
"""

from collections.abc import Sequence
from typing import Any

import torch

from .. import ops
from .._checks import FLOATS, INTEGERS, device_of, integer, require
from .._integers import INT32_MAX
from .._tracing import as_size, can_read, data_dependent, is_traced
from ._sampling import POINT_DTYPES, sample_batch, sample_stack

Integers = Sequence[int] | torch.Tensor


def _integers(name: str, values: Integers, count: int | None = None, most: int = INT32_MAX) -> torch.Tensor:
    if isinstance(values, torch.Tensor):
        require(name, values, dtype=INTEGERS, shape=("B",))
    elif not isinstance(values, Sequence):
        raise TypeError(f"`{name}` is of type {type(values).__name__}, but must be a tensor or a list")
    given = values.shape[0] if isinstance(values, torch.Tensor) else len(values)
    if count is not None and given != count:
        raise ValueError(f"`{name}` has {given} entries, but there are {count} clouds")
    if isinstance(values, torch.Tensor):
        if not can_read(values):
            return values.long()
        values = values.tolist()
    checked = [integer(f"{name}[{i}]", value, most=most) for i, value in enumerate(values)]
    return torch.tensor(checked, dtype=torch.int64, device="cpu")


def _is_one(samples: int | Integers) -> bool:
    return not (isinstance(samples, Sequence) or (isinstance(samples, torch.Tensor) and samples.dim() > 0))


def _from_zero(ends: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(ends, (1, 0))


def _rising(name: str, offsets: torch.Tensor) -> torch.Tensor:
    if can_read(offsets) and (offsets.diff() < 0).any():
        raise ValueError(f"`{name}` falls, but must be cumulative")
    return offsets


def furthest_point_sample(xyz: torch.Tensor, npoint: int) -> torch.Tensor:
    """As in mmcv and PointNet++: int32 [B, npoint] from xyz [B, N, 3]. Samples past the N-th are 0."""
    device_of("xyz", xyz)
    require("xyz", xyz, dtype=POINT_DTYPES, shape=("B", "N", 3))
    samples = integer("npoint", npoint)
    if not xyz.shape[1] and samples and xyz.shape[0]:
        raise ValueError(f"{samples} samples were asked of `xyz`, which has no points")
    return sample_batch(xyz, samples, torch.int32, "first_point")


farthest_point_sample = furthest_point_sample  # OpenPCDet has both spellings


def furthest_point_sample_with_dist(points_dist: torch.Tensor, num_points: int) -> torch.Tensor:
    """As in mmcv: int32 [B, num_points] from the distances [B, N, N] between points. Samples past the N-th are 0."""
    device_of("points_dist", points_dist)
    require("points_dist", points_dist, dtype=FLOATS, shape=("B", "N", "N"))
    require("points_dist", points_dist, shape=("B", "N", points_dist.shape[1]))
    return ops.fps_matrix(distances=points_dist.detach(), samples=integer("num_points", num_points))


@data_dependent
def stack_farthest_point_sample(xyz: torch.Tensor, xyz_batch_cnt: torch.Tensor, npoint: int | Integers) -> torch.Tensor:
    """As in OpenPCDet: int32 rows of xyz [N, 3], whose clouds have the sizes xyz_batch_cnt [B]."""
    device_of("xyz", xyz)
    require("xyz", xyz, dtype=POINT_DTYPES, shape=("N", 3))
    sizes = _integers("xyz_batch_cnt", xyz_batch_cnt)
    offsets, clouds = _from_zero(sizes.cumsum(0)), sizes.shape[0]
    if can_read(offsets) and offsets[-1] > len(xyz):
        raise ValueError(f"`xyz_batch_cnt` adds up to {int(offsets[-1])}, but `xyz` has {len(xyz)} points")
    if _is_one(npoint):
        each = integer("npoint", npoint)
        sample_offsets = torch.arange(clouds + 1, device=offsets.device) * each
        return sample_stack(xyz, offsets, sample_offsets, torch.int32, samples=clouds * each)
    return sample_stack(xyz, offsets, _from_zero(_integers("npoint", npoint, clouds).cumsum(0)), torch.int32)  # type: ignore[arg-type]


@data_dependent
def farthest_point_sampling(xyz: torch.Tensor, offset: torch.Tensor, new_offset: torch.Tensor) -> torch.Tensor:
    """As in Pointcept: int32 rows of xyz [N, 3]. The offsets [B] are where each cloud, and its samples, end."""
    device_of("xyz", xyz)
    require("xyz", xyz, dtype=POINT_DTYPES, shape=("N", 3))
    ends = _rising("offset", _integers("offset", offset, most=xyz.shape[0]))
    sample_ends = _rising("new_offset", _integers("new_offset", new_offset, ends.shape[0]))
    return sample_stack(xyz, _from_zero(ends), _from_zero(sample_ends), torch.int32)


@data_dependent
def sample_farthest_points(
    points: torch.Tensor, lengths: torch.Tensor | None = None, K: int | Integers = 50, random_start_point: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """As in pytorch3d: float32 samples [B, max K, D] of points [B, N, D], and their int64 indices.

    A cloud with fewer is padded with zeros, and indices of -1. The samples are differentiable.
    """
    device_of("points", points)
    require("points", points, dtype=POINT_DTYPES, shape=("B", "N", "D"))
    points = points.float()
    clouds, size, _ = points.shape
    counts = None if _is_one(K) else _integers("K", K, clouds)  # type: ignore[arg-type]
    indices = sample_batch(
        points,
        integer("K", K) if counts is None else as_size(_from_zero(counts).max()),
        torch.int64,
        "minus_one",
        lengths=None if lengths is None else _integers("lengths", lengths, clouds, most=size),
        sample_counts=counts,
        random_start=random_start_point,
    )
    padded = torch.nn.functional.pad(points, (0, 0, 0, 1))  # index -1 is this row of zeros
    return padded[torch.arange(clouds, device=points.device)[:, None], indices], indices


def _offsets_of_batch(batch: torch.Tensor, batch_size: int | None) -> torch.Tensor:
    padded = _from_zero(batch.long())
    is_sorted = (padded.diff() >= 0).all()
    least: Any = 0
    if can_read(batch):
        is_in_order, last = torch.stack([is_sorted, padded[-1]]).tolist()
        if not is_in_order:
            raise ValueError("`batch` must be sorted, and not negative")
        clouds = least = last + 1 if len(batch) else 0
    elif batch_size is None:
        clouds = as_size(padded[-1] + 1)
    if batch_size is not None:
        clouds = integer("batch_size", batch_size, least=least)
    numbers = torch.arange(clouds + 1, device=batch.device)
    offsets, rows = torch.searchsorted(padded[1:], numbers), batch.shape[0]
    if can_read(batch):
        return offsets.cpu()
    return offsets.where(is_sorted & (offsets[-1] == rows), numbers * (rows + 1))  # past the end, so the kernel says so


def _counts_at_ratio(ratio: float | torch.Tensor, sizes: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """The product is rounded as torch_cluster rounds it, which decides its ceiling."""
    dtype = torch.promote_types(ratio.dtype if isinstance(ratio, torch.Tensor) else dtype, torch.float32)
    ratios = torch.as_tensor(ratio, dtype=dtype, device=sizes.device).flatten()
    if can_read(ratios) and (len(ratios) not in (1, len(sizes)) or not (ratios.isfinite() & (ratios >= 0)).all()):
        raise ValueError(f"`ratio` is {ratio}, but must be one number from 0 up, or one for each cloud")
    return (sizes.to(dtype) * ratios).ceil().clamp(max=2**32).long()


@data_dependent
def fps(
    src: torch.Tensor,
    batch: torch.Tensor | None = None,
    ratio: float | torch.Tensor | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Integers | None = None,
) -> torch.Tensor:
    """As in torch_cluster: int64 rows of src [N, ...], ceil(ratio * size) of each cloud; by default, half."""
    device = device_of("src", src)
    require("src", src, dtype=POINT_DTYPES)
    if src.dim() == 0:
        raise ValueError("`src` has shape [], but must be [N, ...]")
    points, rows = src[:, None].flatten(1), src.shape[0]
    offsets = torch.arange(2, device="cpu") * rows
    if batch is not None:
        require("batch", batch, dtype=INTEGERS, shape=(rows,), device=device)
        offsets = _offsets_of_batch(batch, batch_size)
    if ptr is not None:
        given = _rising("ptr", _integers("ptr", ptr, most=rows))
        if batch is not None and not is_traced() and set(given.tolist()) != set(offsets.tolist()):
            raise ValueError("`ptr` and `batch` describe different clouds")
        offsets = given
    counts = _counts_at_ratio(0.5 if ratio is None else ratio, offsets.diff(), src.dtype)
    if batch is None and ptr is None:
        return sample_batch(points[None], as_size(counts[0]), torch.int64, "first_point", random_start=random_start)[0]
    return sample_stack(points, offsets, _from_zero(counts.cumsum(0)), torch.int64, random_start=random_start)
