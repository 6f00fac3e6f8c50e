"""Tells whether a sparse tensor's sites have changed, without reading them."""

from typing import TYPE_CHECKING

import torch

from ..._tracing import is_traced

if TYPE_CHECKING:
    from .core import SparseConvTensor

_CHANGED = -1  # no tensor's version


def versioned(indices: torch.Tensor) -> torch.Tensor:
    """The tensor itself, or a copy if it was made under inference_mode, where torch counts no edits."""
    if is_traced() or not indices.is_inference():
        return indices
    with torch.inference_mode(False):
        return indices.clone()


class Stamp:
    """Indices and their grid, as they were when it was made. It sees edits in place only if they are `versioned`.

    One that a tracer made sees none. The operators then notice an edit, and outside the trace it matches nothing.
    """

    def __init__(self, indices: torch.Tensor, spatial_shape: list[int], batch_size: int) -> None:
        self.indices, self.spatial_shape, self.batch_size = indices, spatial_shape.copy(), batch_size
        self._version = self._address = None
        if not is_traced():
            self._version = None if indices.is_inference() else indices._version
            self._address = indices.data_ptr()  # assigning to `.data` changes this alone

    def is_intact(self) -> bool:
        indices = self.indices
        return (
            self._address is None
            or is_traced()
            or ((self._version is None or indices._version == self._version) and indices.data_ptr() == self._address)
        )

    def matches(self, tensor: "SparseConvTensor", traced: bool) -> bool:
        """Every layer asks this, so it spares itself the call of `is_intact`."""
        indices = tensor.indices
        return (
            indices is self.indices
            and (
                traced
                or (
                    (self._version is None or indices._version == self._version) and indices.data_ptr() == self._address
                )
            )
            and tensor._spatial_shape == self.spatial_shape
            and tensor.batch_size == self.batch_size
        )

    def __getstate__(self) -> tuple[torch.Tensor, list[int], int, bool]:
        """A copy of a tensor has its own version and address."""
        return self.indices, self.spatial_shape, self.batch_size, self.is_intact()

    def __setstate__(self, state: tuple[torch.Tensor, list[int], int, bool]) -> None:
        indices, spatial_shape, batch_size, is_intact = state
        Stamp.__init__(self, versioned(indices), spatial_shape, batch_size)
        if not is_intact:
            self._version = _CHANGED
