"""Sampling under other packages' signatures.

Counts that arrive on the GPU are read back, as each of those packages does, and so are checked before any launch.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import SupportsIndex

import torch

from .._abi import FpsPadding
from .._integers import INT32_MAX, integer
from .._runtime import INTEGERS, Device, device_of, opaque, require
from ._sampling import POINT_DTYPES, sample_batch, sample_stack, sizes_between

Integers = Sequence[int] | torch.Tensor


def _integers(name: str, values: Integers, count: int | None = None, most: int = INT32_MAX) -> list[int]:
    if isinstance(values, torch.Tensor):
        require(name, values, dtype=INTEGERS, shape=("B",))
        values = values.tolist()
    elif not isinstance(values, Sequence):
        raise TypeError(f"`{name}` is of type {type(values).__name__}, but must be a tensor or a list")
    if count is not None and len(values) != count:
        raise ValueError(f"`{name}` has {len(values)} entries, but there are {count} clouds")
    return [integer(f"{name}[{i}]", value, most=most) for i, value in enumerate(values)]


def _for_each_cloud(name: str, samples: SupportsIndex | Integers, clouds: int) -> list[int]:
    if isinstance(samples, Sequence) or (isinstance(samples, torch.Tensor) and samples.dim() > 0):
        return _integers(name, samples, clouds)
    return [integer(name, samples)] * clouds


def _require_rising(name: str, offsets: list[int]) -> list[int]:
    if offsets != sorted(offsets):
        raise ValueError(f"`{name}` falls, but must be cumulative")
    return offsets


@opaque
def furthest_point_sample(xyz: torch.Tensor, npoint: int) -> torch.Tensor:
    """As in mmcv and PointNet++: int32 [B, npoint] from xyz [B, N, 3]. Samples past the N-th are 0."""
    device = device_of("xyz", xyz)
    require("xyz", xyz, dtype=POINT_DTYPES, shape=("B", "N", 3))
    samples = integer("npoint", npoint)
    if samples and len(xyz) and not xyz.shape[1]:
        raise ValueError(f"{samples} samples were asked of `xyz`, which has no points")
    return sample_batch(device, xyz, samples, torch.int32, FpsPadding.PAD_FIRST_POINT)


farthest_point_sample = furthest_point_sample  # OpenPCDet has both spellings


@opaque
def stack_farthest_point_sample(xyz: torch.Tensor, xyz_batch_cnt: torch.Tensor, npoint: int | Integers) -> torch.Tensor:
    """As in OpenPCDet: int32 rows of xyz [N, 3], whose clouds have the sizes xyz_batch_cnt [B]."""
    device = device_of("xyz", xyz)
    require("xyz", xyz, dtype=POINT_DTYPES, shape=("N", 3))
    sizes = _integers("xyz_batch_cnt", xyz_batch_cnt)
    if sum(sizes) > len(xyz):
        raise ValueError(f"`xyz_batch_cnt` adds up to {sum(sizes)}, but `xyz` has {len(xyz)} points")
    offsets = list(accumulate(sizes, initial=0))
    return sample_stack(device, xyz, offsets, _for_each_cloud("npoint", npoint, len(sizes)), torch.int32)


@opaque
def farthest_point_sampling(xyz: torch.Tensor, offset: torch.Tensor, new_offset: torch.Tensor) -> torch.Tensor:
    """As in Pointcept: int32 rows of xyz [N, 3]. The offsets [B] are where each cloud, and its samples, end."""
    device = device_of("xyz", xyz)
    require("xyz", xyz, dtype=POINT_DTYPES, shape=("N", 3))
    ends = _require_rising("offset", _integers("offset", offset, most=len(xyz)))
    sample_ends = _require_rising("new_offset", _integers("new_offset", new_offset, len(ends)))
    return sample_stack(device, xyz, [0, *ends], sizes_between([0, *sample_ends]), torch.int32)


@opaque
def sample_farthest_points(
    points: torch.Tensor, lengths: torch.Tensor | None = None, K: int | Integers = 50, random_start_point: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """As in pytorch3d: float32 samples [B, max K, D] of points [B, N, D], and their int64 indices.

    A cloud with fewer is padded with zeros, and indices of -1. The samples are differentiable.
    """
    device = device_of("points", points)
    require("points", points, dtype=POINT_DTYPES, shape=("B", "N", "D"))
    points = points.float()
    clouds, size, _ = points.shape
    counts = _for_each_cloud("K", K, clouds)
    indices = sample_batch(
        device,
        points,
        max(counts, default=0),
        torch.int64,
        FpsPadding.PAD_MINUS_ONE,
        lengths=None if lengths is None else _integers("lengths", lengths, clouds, most=size),
        sample_counts=counts if len(set(counts)) > 1 else None,
        random_start=random_start_point,
    )
    padded = torch.nn.functional.pad(points, (0, 0, 0, 1))  # index -1 is this row of zeros
    return padded[torch.arange(clouds, device=points.device)[:, None], indices], indices


def _offsets_of_batch(device: Device, batch: torch.Tensor, batch_size: int | None, rows: int) -> list[int]:
    require("batch", batch, dtype=INTEGERS, shape=(rows,), device=device)
    values, counts = torch.stack(torch.unique_consecutive(batch.long(), return_counts=True)).tolist()
    if values != sorted(values) or (values and values[0] < 0):
        raise ValueError("`batch` must be sorted, and not negative")
    clouds = values[-1] + 1 if values else 0
    if batch_size is not None:
        clouds = integer("batch_size", batch_size, least=clouds)
    sizes = dict(zip(values, counts, strict=True))
    return list(accumulate((sizes.get(cloud, 0) for cloud in range(clouds)), initial=0))


def _counts_at_ratio(ratio: float | torch.Tensor, sizes: list[int], dtype: torch.dtype) -> list[int]:
    """The product is rounded as torch_cluster rounds it, which decides its ceiling."""
    dtype = torch.promote_types(ratio.dtype if isinstance(ratio, torch.Tensor) else dtype, torch.float32)
    ratios = torch.as_tensor(ratio, dtype=dtype, device="cpu").flatten()
    if len(ratios) not in (1, len(sizes)) or not (ratios.isfinite() & (ratios >= 0)).all():
        raise ValueError(f"`ratio` is {ratio}, but must be one number from 0 up, or one for each cloud")
    return [int(count) for count in (torch.tensor(sizes, dtype=dtype, device="cpu") * ratios).ceil().tolist()]


@opaque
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
    offsets = [0, len(src)] if batch is None else _offsets_of_batch(device, batch, batch_size, len(src))
    if ptr is not None:
        given = _require_rising("ptr", _integers("ptr", ptr, most=len(src)))
        if batch is not None and set(given) != set(offsets):
            raise ValueError("`ptr` and `batch` describe different clouds")
        offsets = given
    counts = _counts_at_ratio(0.5 if ratio is None else ratio, sizes_between(offsets), src.dtype)
    return sample_stack(device, src[:, None].flatten(1), offsets, counts, torch.int64, random_start=random_start)
