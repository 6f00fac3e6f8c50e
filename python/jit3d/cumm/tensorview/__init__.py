"""Enough of cumm's tensor to carry points into the voxelizers of `spconv.utils`, and voxels out."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from . import gemm

__all__ = ["Tensor", "from_numpy", "gemm"]


class Tensor:
    def __init__(self, data: torch.Tensor) -> None:
        self.data = data

    @property
    def shape(self) -> list[int]:
        return list(self.data.shape)

    @property
    def ndim(self) -> int:
        return self.data.ndim

    def dim(self, axis: int) -> int:
        return self.data.shape[axis]

    def cpu(self) -> "Tensor":
        return Tensor(self.data.cpu())

    def cuda(self) -> "Tensor":
        return Tensor(self.data.cuda())

    def clone(self) -> "Tensor":
        return Tensor(self.data.clone())

    def numpy(self) -> NDArray[Any]:
        """A copy."""
        return self.data.to("cpu", copy=True).numpy()

    def numpy_view(self) -> NDArray[Any]:
        return self.data.numpy()


def from_numpy(array: NDArray[Any]) -> Tensor:
    """Shares the array's memory, unless it is read-only or not contiguous."""
    return Tensor(torch.from_numpy(np.require(array, requirements=("C", "W"))))
