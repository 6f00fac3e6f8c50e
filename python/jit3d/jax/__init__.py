"""The Gaussian rasterizer for JAX, through XLA's foreign function interface. It does not import torch."""

from ._camera import pack_camera
from ._splat import Rendering, rasterize

__all__ = ["Rendering", "pack_camera", "rasterize"]
