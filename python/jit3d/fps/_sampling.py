"""The two layouts that j3d_fps is called with: a batch of equal rows, and clouds stacked one after another."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch

from .._abi import FpsArgs, FpsDesc, FpsPadding
from .._integers import INT32_MAX, size_class, sizes_of
from .._library import create, lib, query_bytes
from .._runtime import DTYPES, FLOATS, Device, as_rows, matrix

POINT_DTYPES = (*FLOATS, torch.float64)

_FEW_SAMPLES = 512  # all that a plan asks of its `samples` is whether they are above this


def _launch(device: Device, points: torch.Tensor, args: FpsArgs, largest_cloud: int, most_samples: int) -> None:
    points = as_rows(points)
    dtype, dims, size = DTYPES[points.dtype], points.shape[1], size_class(largest_cloud)
    stream = device.stream()
    plan = device.plan(
        ("fps", dtype, dims, size, most_samples <= _FEW_SAMPLES),
        lambda context: create(
            lib.j3d_fps_plan_create,
            context,
            FpsDesc(dtype=dtype, dims=dims, points=sizes_of(size), samples=most_samples, stream=stream),
        ),
    )
    args.points = matrix(points)
    _workspace = device.lend_workspace(args, query_bytes(lib.j3d_fps_workspace_bytes, plan, args))
    lib.j3d_fps(plan, args, stream)


def _upload(device: Device, numbers: Sequence[int]) -> torch.Tensor:
    """Does not wait for the GPU, as a blocking copy would."""
    if device.torch_device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise RuntimeError("a CUDA graph cannot capture sampling with a count for each cloud")
    return torch.tensor(numbers, dtype=torch.int32, device="cpu").to(device.torch_device, non_blocking=True)


def _address(array: torch.Tensor | None) -> int | None:
    return None if array is None else array.data_ptr()


def _random_starts(device: Device, clouds: int, sizes: torch.Tensor | int) -> torch.Tensor:
    """Sizes are at least 1. With 62 bits the remainder has no bias to speak of."""
    return (torch.randint(2**62, (clouds,), device=device.torch_device) % sizes).int()


def sample_batch(
    device: Device,
    points: torch.Tensor,
    samples: int,
    dtype: torch.dtype,
    padding: FpsPadding,
    *,
    lengths: Sequence[int] | None = None,
    sample_counts: Sequence[int] | None = None,
    random_start: bool = False,
) -> torch.Tensor:
    """Indices [B, samples] into each cloud of points [B, N, D]."""
    clouds, size, _ = points.shape
    indices = torch.empty(clouds, samples, dtype=dtype, device=device.torch_device)
    if indices.numel() == 0:
        return indices
    device_lengths = None if lengths is None else _upload(device, lengths)
    device_counts = None if sample_counts is None else _upload(device, sample_counts)
    starts = None
    if random_start:
        starts = _random_starts(device, clouds, max(size, 1) if device_lengths is None else device_lengths.clamp(min=1))
    args = FpsArgs(
        indices=matrix(indices),
        lengths=_address(device_lengths),
        sample_counts=_address(device_counts),
        starts=_address(starts),
        padding=padding,
    )
    _launch(device, points.detach().flatten(0, 1), args, size if lengths is None else max(lengths), samples)
    return indices


def sample_stack(
    device: Device,
    points: torch.Tensor,
    offsets: Sequence[int],
    sample_counts: Sequence[int],
    dtype: torch.dtype,
    *,
    random_start: bool = False,
) -> torch.Tensor:
    """Rows of points [N, D], cloud after cloud. Cloud i is the rows from offsets[i] to offsets[i + 1]."""
    sizes, sample_offsets = sizes_between(offsets), list(accumulate(sample_counts, initial=0))
    for cloud, (size, samples) in enumerate(zip(sizes, sample_counts, strict=True)):
        if samples and not size:
            raise ValueError(f"{samples} samples were asked of cloud {cloud}, which has no points")
    if sample_offsets[-1] > INT32_MAX:
        raise ValueError(f"{sample_offsets[-1]} samples were asked for, but they must be fewer than 2^31")
    indices = torch.empty(sample_offsets[-1], dtype=dtype, device=device.torch_device)
    if indices.numel() == 0:
        return indices
    device_offsets, device_sample_offsets = _upload(device, [*offsets, *sample_offsets]).chunk(2)
    starts = _random_starts(device, len(sizes), device_offsets.diff().clamp(min=1)) if random_start else None
    args = FpsArgs(
        indices=matrix(indices[:, None]),
        offsets=device_offsets.data_ptr(),
        largest_cloud=max(sizes),
        sample_offsets=device_sample_offsets.data_ptr(),
        clouds=len(sizes),
        starts=_address(starts),
        padding=FpsPadding.PAD_FIRST_POINT,
        global_indices=True,
    )
    _launch(device, points.detach(), args, max(sizes), max(sample_counts))
    return indices


def sizes_between(offsets: Sequence[int]) -> list[int]:
    return [end - begin for begin, end in pairwise(offsets)]
