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
_GSPLAT_NEAR_PLANE = 0.01


class Rendering(NamedTuple):
    image: jax.Array
    """float32 [3, height, width]. NaN if the pairs overflowed or the camera is invalid, as are the gradients."""
    radii: jax.Array
    """int32 [N], or [N, 2] in gsplat's convention, in pixels: 0 for a Gaussian that was dropped."""
    stats: jax.Array
    """int32 [2]: the pairs needed, and 1 if they overflowed."""
    inverse_depth: jax.Array | None
    """float32 [height, width], if asked for."""


class LayeredRendering(NamedTuple):
    """A `Rendering`, and then the images that `alpha` and `depth` ask for: each float32 [height, width]."""

    image: jax.Array
    radii: jax.Array
    stats: jax.Array
    inverse_depth: jax.Array | None
    alpha: jax.Array | None
    depth: jax.Array | None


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
    alpha: bool = False,
    depth: bool = False,
    inverse_depth: bool = False,
    camera_model: str = "pinhole",
    convention: str | None = None,
    antialiasing: bool = False,
    scale_modifier: float = 1.0,
    inria_gradients: bool = False,
    deterministic: bool = False,
) -> Rendering | LayeredRendering:
    """Renders activated Gaussians. Arrays are float32, and all else is static under `jit`.

    The convention is "inria" unless the camera model, "ortho" or "fisheye", needs "gsplat".

    The shapes are means [N, 3], scales [N, 3], quats [N, 4], opacities [N], sh [N, K, 3], camera [20] and
    background [3]. The values of means2d [N, 2] are not read: it receives the gradient of the centres on the screen.
    """
    means, sh = _floats("means", means, "N", 3), _floats("sh", sh, "N", "K", 3)
    count, coefficients = len(means), sh.shape[1]
    colour = None if background is None else _floats("background", background, 3)
    if convention is None:
        convention = "inria" if camera_model == "pinhole" else "gsplat"
    arguments = {
        "convention": convention,
        "camera_model": camera_model,
        "near_plane": _GSPLAT_NEAR_PLANE if convention == "gsplat" else None,
        "means": means,
        "scales": _floats("scales", scales, count, 3),
        "quats": _floats("quats", quats, count, 4),
        "opacities": _floats("opacities", opacities, count),
        "sh": _floats("sh", sh, count, "K", 3),
        "cameras": _floats("camera", camera, _CAMERA_FLOATS)[None],
        "means2d": None if means2d is None else _floats("means2d", means2d, count, 2)[None],
        "background": None if colour is None else jax.lax.stop_gradient(colour),
        "sh_degree": _degree(sh_degree, coefficients),
        "alpha": bool(alpha) or colour is not None,
        "depth": bool(depth),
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
    asked = {"inverse_depth": inverse_depth, "alpha": alpha, "depth": depth}
    planes = [drawn[f"{name}_image"][0, 0] if is_asked else None for name, is_asked in asked.items()]
    rendering = Rendering(image, drawn["radii"][0], drawn["pairs"].clip(max=INT32_MAX).astype(np.int32), planes[0])
    return LayeredRendering(*rendering, planes[1], planes[2]) if alpha or depth else rendering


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
        return integer("sh_degree", sh_degree, most=min(highest, 4))
    if coefficients not in (1, 4, 9, 16, 25):
        raise ValueError(f"`sh` has {coefficients} coefficients; without `sh_degree` it must have 1, 4, 9, 16 or 25")
    return highest


def _scale_modifier(value: float) -> float:
    if isinstance(value, jax.Array) or not 0 <= value <= np.finfo(np.float32).max:
        raise ValueError(f"`scale_modifier` is {value}, but must be a finite Python number, and not negative")
    return float(value)
