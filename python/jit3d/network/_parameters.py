"""Where the batch size and the grid come from: a model finds them in its arguments, and so must its network."""

from typing import Any, NamedTuple

import torch

from ._paths import Path, fetch


class Source(NamedTuple):
    """A number among the arguments, plus `offset`, and no less than `least`.

    It is the `value` of a leaf, its `length`, its `item` `at` an index, or the `largest` in the column `at` one.
    """

    path: Path
    reads: str
    at: int = 0
    offset: int = 0
    least: int = 0

    def read(self, arguments: tuple[Any, ...]) -> Any:
        leaf = fetch(arguments, self.path)
        if self.reads == "value":
            return int(leaf) if isinstance(leaf, torch.Tensor) else leaf
        if self.reads == "length":
            return len(leaf)
        if self.reads == "item":
            number = int(leaf[self.at])
        else:
            number = (int(column(leaf, self.at).max()) if len(leaf) else 0) + self.offset
        return max(number, self.least) if self.least else number


def column(tensor: torch.Tensor, index: int) -> torch.Tensor:
    """A vector is one column."""
    return tensor if tensor.dim() == 1 else tensor[:, index]
