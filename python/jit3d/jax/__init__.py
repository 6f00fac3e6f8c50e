"""The Gaussian rasterizer, and in `ops` the other operators, for JAX, through XLA's FFI. It does not import torch."""

from ._camera import pack_camera
from ._splat import LayeredRendering, Rendering, rasterize

__all__ = ["LayeredRendering", "Rendering", "pack_camera", "rasterize"]
