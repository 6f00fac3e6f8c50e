"""How the rows of a batch divide into clouds."""

from dataclasses import dataclass

import torch

from .._checks import INTEGERS, require
from .._integers import INT32_MAX


def as_int32(integers: torch.Tensor) -> torch.Tensor:
    """What is out of range stays so."""
    return integers if integers.dtype is torch.int32 else integers.clamp(-INT32_MAX, INT32_MAX).int()


@dataclass(frozen=True, eq=False)
class Clouds:
    """Clouds of any sizes, stacked one after another. Cloud i is the rows from `offsets[i]` to `offsets[i + 1]`.

    Nothing here waits for the GPU: the kernels check that the offsets rise from 0 to the number of rows.
    """

    offsets: torch.Tensor

    def __post_init__(self) -> None:
        require("offsets", self.offsets, dtype=INTEGERS, shape=("B + 1",))
        if self.offsets.shape[0] < 2:
            raise ValueError("a batch must have at least one cloud, though that may be empty")

    @staticmethod
    def from_counts(counts: torch.Tensor) -> "Clouds":
        """From each cloud's number of rows, as OpenPCDet and mmcv have them."""
        require("counts", counts, dtype=INTEGERS, shape=("B",))
        return Clouds.from_ends(counts.cumsum(0, dtype=counts.dtype))

    @staticmethod
    def from_ends(ends: torch.Tensor) -> "Clouds":
        """From the row after each cloud's last, which is Pointcept's `offset`."""
        require("ends", ends, dtype=INTEGERS, shape=("B",))
        return Clouds(torch.nn.functional.pad(as_int32(ends), (1, 0)))

    @property
    def count(self) -> int:
        return self.offsets.shape[0] - 1


def offsets_on(device: torch.device, clouds: Clouds | None) -> torch.Tensor | None:
    return None if clouds is None else as_int32(clouds.offsets).to(device)


def cloud_count(name: str, rows: torch.Tensor, clouds: Clouds | None) -> int:
    """Of `rows`, which is [N, C] or a dense batch [B, N, C]. `name` is that of `clouds`."""
    if clouds is None:
        return max(rows.shape[0], 1) if rows.dim() == 3 else 1
    if not isinstance(clouds, Clouds):
        raise TypeError(f"`{name}` is of type {type(clouds).__name__}; make it with Clouds.from_counts or from_ends")
    if rows.dim() == 3:
        raise ValueError(f"`{name}` is for stacked rows, but this is a dense batch of shape {list(rows.shape)}")
    return clouds.count


def check_same_count(count: int, query_count: int) -> None:
    if count != query_count:
        raise ValueError(f"there are {count} clouds, but the queries make {query_count}; see `query_clouds`")
