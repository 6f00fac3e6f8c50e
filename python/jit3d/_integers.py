"""Whole-number arguments, which ctypes would wrap round without a word, and the size ranges of plans."""

import operator
from typing import SupportsIndex

from ._abi import Sizes

INT32_MAX = 2**31 - 1
_LEAST_SIZE_CLASS = 256


def integer(name: str, value: SupportsIndex, least: int = 0, most: int = INT32_MAX) -> int:
    """The argument `name` as an int. It may be a NumPy integer, or a tensor that holds one integer."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` is {value!r}, but must be an integer") from None
    if not least <= number <= most:
        raise ValueError(f"`{name}` is {number}, but must be from {least} to {most}")
    return number


def size_class(size: int) -> int:
    """The next power of two. The library picks one variant for all the sizes that share it."""
    return max(1 << (size - 1).bit_length(), _LEAST_SIZE_CLASS)


def sizes_of(size: int) -> Sizes:
    """Asks a plan for the variant of this size alone, so that it compiles no other."""
    return Sizes(min=size, max=size, expected=size)
