"""The rasterizer for one camera."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from .._declaration import declarations
from .._integers import INT32_MAX, integer
from ._call import Arrays, call, first_order
from ._camera import FOCAL_LENGTHS

_CAMERA_FLOATS = 20


class Rendering(NamedTuple):
    image: jax.Array
    """float32 [3, height, width]. NaN if the pairs overflowed or the camera is invalid, as are the gradients."""
    radii: jax.Array
    """int32 [N], in pixels: 0 for a Gaussian that was dropped."""
    stats: jax.Array
    """int32 [2]: the pairs needed, and 1 if they overflowed."""
    inverse_depth: jax.Array | None
    """float32 [height, width], if asked for."""


def rasterize(
    means: ArrayLike,
    scales: ArrayLike,
    quats: ArrayLike,
    opacities: ArrayLike,
    sh: ArrayLike,
    camera: ArrayLike,
    *,
    width: int,
    height: int,
    pair_capacity: int,
    sh_degree: int | None = None,
    background: ArrayLike | None = None,
    means2d: ArrayLike | None = None,
    inverse_depth: bool = False,
    antialiasing: bool = False,
    scale_modifier: float = 1.0,
    inria_gradients: bool = False,
    deterministic: bool = False,
) -> Rendering:
    """Renders activated Gaussians in Inria's convention. Arrays are float32, and all else is static under `jit`.

    The shapes are means [N, 3], scales [N, 3], quats [N, 4], opacities [N], sh [N, K, 3], camera [20] and
    background [3]. The values of means2d [N, 2] are not read: it receives the gradient of the centres on the screen.
    """
    means, sh = _floats("means", means, "N", 3), _floats("sh", sh, "N", "K", 3)
    count, coefficients = len(means), sh.shape[1]
    colour = None if background is None else _floats("background", background, 3)
    arguments = {
        "means": means,
        "scales": _floats("scales", scales, count, 3),
        "quats": _floats("quats", quats, count, 4),
        "opacities": _floats("opacities", opacities, count),
        "sh": _floats("sh", sh, count, "K", 3),
        "cameras": _floats("camera", camera, _CAMERA_FLOATS)[None],
        "means2d": None if means2d is None else _floats("means2d", means2d, count, 2)[None],
        "background": None if colour is None else jax.lax.stop_gradient(colour),
        "sh_degree": _degree(sh_degree, coefficients),
        "alpha": colour is not None,
        "inverse_depth": bool(inverse_depth),
        "width": integer("width", width, least=1),
        "height": integer("height", height, least=1),
        "pair_capacity": integer("pair_capacity", pair_capacity),
        "antialiasing": bool(antialiasing),
        "scale_modifier": _scale_modifier(scale_modifier),
        "inria_gradients": bool(inria_gradients),
        "radii": True,
        "pairs": True,
    }
    drawn = call(declarations()["splat"], arguments, bool(deterministic), _has_failed)
    image = drawn["image"][0] if colour is None else _over(drawn["image"][0], drawn["alpha_image"][0], colour)
    depths = drawn["inverse_depth_image"][0, 0] if inverse_depth else None
    return Rendering(image, drawn["radii"][0], drawn["pairs"].clip(max=INT32_MAX).astype(np.int32), depths)


def _has_failed(inputs: Arrays, results: Arrays) -> jax.Array:
    camera, has_overflowed = inputs["cameras"][0, :-1], results["pairs"][1] != 0
    return has_overflowed | ~jnp.isfinite(camera).all() | ~jnp.isfinite(1 / camera[FOCAL_LENGTHS]).all()


@jax.custom_jvp
def _over(image: jax.Array, alpha: jax.Array, background: jax.Array) -> jax.Array:
    """The image, which has the background in it already, with the derivative by that."""
    return image


def _over_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (image, alpha, _), (of_image, _, of_background) = primals, tangents
    if isinstance(of_background, SymbolicZero):
        return image, of_image
    through = (1 - first_order(alpha)) * of_background[:, None, None]
    return image, through if isinstance(of_image, SymbolicZero) else of_image + through


_over.defjvp(_over_jvp, symbolic_zeros=True)


def _floats(name: str, array: Any, *shape: int | str) -> jax.Array:
    """In `shape`, a name stands for any extent."""
    if not isinstance(array, jax.Array | np.ndarray):
        raise TypeError(f"`{name}` is of type {type(array).__name__}, but must be an array")
    if array.dtype != np.float32:
        raise TypeError(f"`{name}` has dtype {array.dtype}, but must be float32")
    pairs = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or any(extent != wanted for extent, wanted in pairs if not isinstance(wanted, str)):
        raise ValueError(f"`{name}` has shape {list(array.shape)}, but must be [{', '.join(map(str, shape))}]")
    return jnp.asarray(array)


def _degree(sh_degree: int | None, coefficients: int) -> int:
    highest = math.isqrt(coefficients) - 1
    if sh_degree is not None:
        return integer("sh_degree", sh_degree, most=min(highest, 3))
    if coefficients not in (1, 4, 9, 16):
        raise ValueError(f"`sh` has {coefficients} coefficients; without `sh_degree` it must have 1, 4, 9 or 16")
    return highest


def _scale_modifier(value: float) -> float:
    if isinstance(value, jax.Array) or not 0 <= value <= np.finfo(np.float32).max:
        raise ValueError(f"`scale_modifier` is {value}, but must be a finite Python number, and not negative")
    return float(value)
