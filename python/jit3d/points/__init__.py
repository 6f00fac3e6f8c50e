"""Operators on point clouds."""

from ._curves import curve_codes
from ._segments import Segments, group_ranks

__all__ = [
    "Segments",
    "curve_codes",
    "group_ranks",
]
