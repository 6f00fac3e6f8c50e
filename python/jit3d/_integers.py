"""Whole-number arguments."""

import operator
from typing import SupportsIndex

INT32_MAX = 2**31 - 1


def integer(name: str, value: SupportsIndex, least: int = 0, most: int = INT32_MAX) -> int:
    """The argument `name` as an int. It may be a NumPy integer, or a tensor that holds one integer."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` is {value!r}, but must be an integer") from None
    if not least <= number <= most:
        raise ValueError(f"`{name}` is {number}, but must be from {least} to {most}")
    return number
