"""The camera as the rasterizer takes it."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def pack_camera(world_to_camera: ArrayLike, intrinsics: ArrayLike) -> jax.Array:
    """The 20 floats of a rigid transform [4, 4] or [3, 4] and a pinhole matrix [3, 3] in pixels, without skew."""
    pose, lens = jnp.asarray(world_to_camera, jnp.float32), jnp.asarray(intrinsics, jnp.float32)
    if pose.shape not in ((4, 4), (3, 4)):
        raise ValueError(f"`world_to_camera` has shape {list(pose.shape)}, but must be [4, 4] or [3, 4]")
    if lens.shape != (3, 3):
        raise ValueError(f"`intrinsics` has shape {list(lens.shape)}, but must be [3, 3]")
    rotation, translation = pose[:3, :3], pose[:3, 3]
    position = -jnp.matmul(translation, rotation, precision="highest")
    return jnp.concatenate([rotation.ravel(), translation, lens.diagonal()[:2], lens[:2, 2], jnp.pad(position, (0, 1))])
