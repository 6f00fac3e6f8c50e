"""`jit3d.fps.fps`, in a form that scripted code can call."""

from torch import Tensor

from ... import fps as sampling
from ..._tracing import left_to_python


@left_to_python
def _fps(
    src: Tensor,
    batch: Tensor | None,
    ratio: float | Tensor | None,
    random_start: bool,
    batch_size: int | None,
    ptr: list[int] | Tensor | None,
) -> Tensor:
    return sampling.fps(src, batch, ratio, random_start, batch_size, ptr)


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: float | Tensor | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: list[int] | Tensor | None = None,
) -> Tensor:
    """Int64 rows of src [N, ...], ceil(ratio * size) of each cloud; by default, half."""
    return _fps(src, batch, ratio, random_start, batch_size, ptr)
