"""spconv's table from integers to numbers. It is kept as sorted tensors, so it works on any device."""

import torch

from ..._checks import INTEGERS, require


class HashTable:
    """It grows as needed: `max_size` is only the default length of `items` on a GPU."""

    def __init__(
        self, device: torch.device, key_dtype: torch.dtype, value_dtype: torch.dtype, max_size: int = -1
    ) -> None:
        if key_dtype not in INTEGERS:
            raise TypeError(f"`key_dtype` is {key_dtype}, but must be int32 or int64")
        self.key_dtype, self.value_dtype, self.max_size = key_dtype, value_dtype, max_size
        self._keys = torch.empty(0, dtype=key_dtype, device=device)
        self._values = torch.empty(0, dtype=value_dtype, device=device)
        self.is_cpu = self._keys.is_cpu

    def insert(self, keys: torch.Tensor, values: torch.Tensor | None = None) -> None:
        """A key keeps the first value that it was given, which is 0 without `values`."""
        self._check(keys, values)
        values = self._values.new_zeros(len(keys)) if values is None else values
        merged, order = torch.cat([self._keys, keys]).sort(stable=True)
        is_first = torch.ones_like(merged, dtype=torch.bool)
        is_first[1:] = merged[1:] != merged[:-1]
        self._keys, self._values = merged[is_first], torch.cat([self._values, values])[order[is_first]]

    def query(self, keys: torch.Tensor, values: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the values, in `values` if that is given, and which keys are missing."""
        self._check(keys, values)
        values = self._values.new_zeros(len(keys)) if values is None else values
        places, is_found = self._find(keys)
        values[is_found] = self._values[places]
        return values, ~is_found

    def insert_exist_keys(self, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Overwrites the values of keys that are there, and returns which keys are missing, as uint8."""
        self._check(keys, values)
        places, is_found = self._find(keys)
        self._values[places] = values[is_found]
        return (~is_found).to(torch.uint8)

    def assign_arange_(self) -> torch.Tensor:
        """Numbers the keys in the order of `items`, and returns their count."""
        if self.value_dtype not in INTEGERS:
            raise TypeError(f"`value_dtype` is {self.value_dtype}, but numbering needs int32 or int64")
        self._values = torch.arange(len(self._keys), dtype=self.value_dtype, device=self._keys.device)
        return self._count(len(self._keys))

    def items(self, max_size: int = -1) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The keys in ascending order, their values and their count. On a GPU they are cut or padded to a size."""
        count = len(self._keys)
        size = count if self.is_cpu else max(self.max_size, count) if max_size < 0 else max_size
        keys, values = (torch.nn.functional.pad(column, (0, size - count)) for column in (self._keys, self._values))
        return keys, values, self._count(min(count, size))

    def _count(self, count: int) -> torch.Tensor:
        return self._keys.new_full((1,), count, dtype=torch.int64 if self.is_cpu else self.key_dtype)

    def _check(self, keys: torch.Tensor, values: torch.Tensor | None) -> None:
        require("keys", keys, dtype=self.key_dtype, shape=(None,), device=self._keys.device)
        if values is not None:
            require("values", values, dtype=self.value_dtype, shape=(len(keys),), device=self._keys.device)

    def _find(self, keys: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The places of the keys that are there, and which those are."""
        first, end = (torch.searchsorted(self._keys, keys.contiguous(), right=right) for right in (False, True))
        is_found = first < end
        return first[is_found], is_found
