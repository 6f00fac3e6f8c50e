"""The little of cumm that spconv's callers touch."""

from . import tensorview

__all__ = ["tensorview"]
