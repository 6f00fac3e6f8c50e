"""In place of gsplat's `rasterization`. docs/migration/rasterizers.md lists the differences."""

from .rendering import rasterization

__all__ = ["rasterization"]
