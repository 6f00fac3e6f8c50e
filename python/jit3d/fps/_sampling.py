"""The two layouts that the operator is called with: a batch of equal rows, and clouds stacked one after another.

A count for each cloud is a tensor. It is on the CPU if Python has read and checked it, and else the kernel checks it.
"""

import torch

from .. import ops
from .._checks import FLOATS
from .._integers import INT32_MAX
from .._tracing import as_size, is_captured, is_traced

POINT_DTYPES = (*FLOATS, torch.float64)


def _beside(points: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    """As int32, and without a wait for the GPU. What is out of range stays so."""
    if not is_traced() and counts.is_cpu and is_captured(points):
        raise RuntimeError("a CUDA graph cannot capture sampling with a count for each cloud on the CPU")
    return counts.clamp(-1, INT32_MAX).int().to(points.device, non_blocking=True)


def _random_starts(sizes: torch.Tensor) -> torch.Tensor:
    """With 62 bits the remainder has no bias to speak of."""
    return (torch.randint_like(sizes, 2**62, dtype=torch.int64) % sizes.clamp(min=1)).int()


def sample_batch(
    points: torch.Tensor,
    samples: int,
    dtype: torch.dtype,
    padding: str,
    *,
    lengths: torch.Tensor | None = None,
    sample_counts: torch.Tensor | None = None,
    random_start: bool = False,
) -> torch.Tensor:
    """Indices [B, samples] into each cloud of points [B, N, D]."""
    clouds, size, _ = points.shape
    lengths, starts = None if lengths is None else _beside(points, lengths), None
    if random_start:
        sizes = points.new_zeros(clouds, dtype=torch.int32) + size if lengths is None else lengths
        starts = _random_starts(sizes)
    return ops.fps(
        points=points.detach().flatten(0, 1),
        clouds=clouds,
        samples=samples,
        lengths=lengths,
        sample_counts=None if sample_counts is None else _beside(points, sample_counts),
        starts=starts,
        padding=padding,
        index_dtype=dtype,
    ).indices


def sample_stack(
    points: torch.Tensor,
    offsets: torch.Tensor,
    sample_offsets: torch.Tensor,
    dtype: torch.dtype,
    *,
    samples: int | None = None,
    random_start: bool = False,
) -> torch.Tensor:
    """Rows of points [N, D], cloud after cloud. Cloud i is the rows from offsets[i] to offsets[i + 1]."""
    largest_cloud = most_samples = None
    if not is_traced() and offsets.is_cpu and sample_offsets.is_cpu:
        sizes, counts = offsets.diff().tolist(), sample_offsets.diff().tolist()
        for cloud, (size, count) in enumerate(zip(sizes, counts, strict=True)):
            if count and not size:
                raise ValueError(f"{count} samples were asked of cloud {cloud}, which has no points")
        largest_cloud, most_samples = max(sizes, default=0), max(counts, default=0)
    samples = as_size(sample_offsets[-1]) if samples is None else samples
    offsets = _beside(points, offsets)
    return ops.fps(
        points=points.detach(),
        samples=samples,
        offsets=offsets,
        sample_offsets=_beside(points, sample_offsets),
        starts=_random_starts(offsets.diff()) if random_start else None,
        padding="first_point",
        global_indices=True,
        index_dtype=dtype,
        largest_cloud=largest_cloud,
        most_samples=most_samples,
    ).indices
