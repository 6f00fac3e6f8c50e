"""gsplat's `rasterization`."""

import math
from itertools import product
from typing import Any

import torch

from .. import ops
from .._autograd import may_need_gradient, needs_gradient, with_gradient_of
from .._cameras import pinholes
from .._checks import device_of, integer
from .._declaration import Arguments
from .._splat import MAX_FEATURES, active_degree, extent, finished, floats, magnitude
from .._tracing import data_dependent, is_captured, is_traced
from ._meta import Shape, render_eagerly, render_in_trace

__all__ = ["rasterization"]

_RENDER_MODES = "RGB", "D", "ED", "RGB+D", "RGB+ED"
_CAMERA_MODELS = "pinhole", "ortho", "fisheye"
_MAX_ABSGRAD_CHANNELS = 128
_ROUNDING, _MOST_SKEW = 1e-4, 1e-3  # as templates/splat/camera.cu allows


@data_dependent
def rasterization(
    means: torch.Tensor,
    quats: torch.Tensor | None,
    scales: torch.Tensor | None,
    opacities: torch.Tensor,
    colors: torch.Tensor | None,
    viewmats: torch.Tensor,
    Ks: torch.Tensor,
    width: int,
    height: int,
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    eps2d: float = 0.3,
    sh_degree: int | None = None,
    packed: bool = True,
    tile_size: int | None = 16,
    backgrounds: torch.Tensor | None = None,
    render_mode: str = "RGB",
    sparse_grad: bool = False,
    absgrad: bool = False,
    rasterize_mode: str = "classic",
    channel_chunk: int = 32,
    distributed: bool = False,
    camera_model: str = "pinhole",
    segmented: bool = False,
    covars: torch.Tensor | None = None,
    with_ut: bool = False,
    with_eval3d: bool = False,
    radial_coeffs: None = None,
    tangential_coeffs: None = None,
    thin_prism_coeffs: None = None,
    ftheta_coeffs: None = None,
    rolling_shutter: object = None,
    viewmats_rs: None = None,
    *,
    return_normals: bool = False,
    global_z_order: bool = True,
    rays: None = None,
    lidar_coeffs: None = None,
    external_distortion_coeffs: None = None,
    ut_params: None = None,
    extra_signals: None = None,
    extra_signals_sh_degree: None = None,
    renderer_config: object = None,
    max_alpha: float = 0.999,
    one_radius: bool = False,
) -> tuple[torch.Tensor, torch.Tensor, dict[str, Any]]:
    """Renders N Gaussians for C cameras. Returns colours [C, H, W, D], alphas [C, H, W, 1] and `meta`.

    For a batch of scenes, every tensor has the batch's dimensions in front.
    The arguments are gsplat 1.5.3's, and by keyword 1.6's. `tile_size`, `channel_chunk` and `segmented` only schedule
    its work, so they change no pixel here. The last two are ours: gsplat 1.6 has a `max_alpha` of 0.99, and 1.4 has
    `one_radius` for each Gaussian in `meta`.
    """
    _refuse(
        distributed=distributed,
        camera_model=camera_model in ("ftheta", "lidar"),
        render_mode=render_mode in ("d", "Ed", "RGB-d", "RGB-Ed"),
        with_ut=with_ut,
        with_eval3d=with_eval3d,
        radial_coeffs=radial_coeffs is not None,
        tangential_coeffs=tangential_coeffs is not None,
        thin_prism_coeffs=thin_prism_coeffs is not None,
        ftheta_coeffs=ftheta_coeffs is not None,
        rolling_shutter=rolling_shutter is not None and getattr(rolling_shutter, "name", None) != "GLOBAL",
        viewmats_rs=viewmats_rs is not None,
        return_normals=return_normals,
        global_z_order=not global_z_order,
        rays=rays is not None,
        lidar_coeffs=lidar_coeffs is not None,
        external_distortion_coeffs=external_distortion_coeffs is not None,
        ut_params=ut_params is not None,
        extra_signals=extra_signals is not None,
        extra_signals_sh_degree=extra_signals_sh_degree is not None,
        renderer_config=renderer_config is not None and type(renderer_config).__name__ != "RendererConfig_MixedBatch",
    )
    _require_choice("camera_model", camera_model, _CAMERA_MODELS)
    _require_choice("render_mode", render_mode, _RENDER_MODES)
    _require_choice("rasterize_mode", rasterize_mode, ("classic", "antialiased"))
    if sparse_grad and not packed:
        raise ValueError("`sparse_grad` needs `packed`")
    width, height = extent("width", width), extent("height", height)
    tile_size = 16 if tile_size is None else extent("tile_size", tile_size)
    integer("channel_chunk", channel_chunk, 1, 2**31)

    device = device_of("means", means)
    batch = tuple(means.shape[:-2])
    means = floats("means", means, (*batch, "N", 3), device)
    viewmats = floats("viewmats", viewmats, (*batch, "C", 4, 4), device)
    count, cameras = means.shape[-2], viewmats.shape[-3]
    gaussians, views = (*batch, count), (*batch, cameras)
    intrinsics = floats("Ks", Ks, (*views, 3, 3), device)
    has_colour, has_depth = render_mode.startswith("RGB"), render_mode.endswith("D")
    colours, features, degree = (
        _colours(colors, sh_degree, views, count, device)
        if has_colour
        else ({"colors": means.new_zeros(*gaussians, 1)}, 1, 0)
    )
    if absgrad and features > _MAX_ABSGRAD_CHANNELS:
        raise ValueError(f"`absgrad` takes `colors` of at most {_MAX_ABSGRAD_CHANNELS} channels, not {features}")
    background = (
        None if backgrounds is None or not has_colour else _background(backgrounds, views, features or 3, device)
    )
    scene = {
        "means": means,
        "opacities": floats("opacities", opacities, gaussians, device),
        **_shapes(quats, scales, covars, gaussians, device),
        **colours,
    }
    is_per_camera = (scene["colors"].dim() if features else scene["sh"].dim() - 1) > means.dim()
    if batch or (is_per_camera and not features):
        if sparse_grad:
            raise NotImplementedError("`sparse_grad` takes one scene, with the same harmonics for every camera")
        scene = _as_batch(scene, views, is_per_camera)
        viewmats, intrinsics = viewmats.flatten(0, -3), intrinsics.flatten(0, -3)
    learns_background = background is not None and may_need_gradient(background)
    learns_cameras = may_need_gradient(viewmats, intrinsics)
    backward = needs_gradient(*scene.values()) or learns_background or learns_cameras
    traced = is_traced()
    if traced and backward and (absgrad or sparse_grad):
        raise NotImplementedError("a traced graph gives no `absgrad` or `sparse_grad`: call this eagerly")
    if packed and not traced and is_captured(means):
        raise RuntimeError(
            "a CUDA graph cannot capture `packed=True`, since the size of `meta` then depends on the data"
        )
    problem: Arguments = {
        "convention": "gsplat",
        "camera_model": camera_model,
        "features": features,
        "sh_degree": degree,
        "alpha": True,
        "depth": has_depth,
        "backward": backward,
        "absolute_gradient": backward and bool(absgrad),
    }
    matrices = (viewmats.detach(), intrinsics.detach()) if learns_cameras or traced else (viewmats, intrinsics)
    scene["cameras"] = ops.splat_pinholes(**problem, gaussians=count, viewmats=matrices[0], intrinsics=matrices[1])
    if learns_cameras:
        scene["cameras"] = with_gradient_of(scene["cameras"], pinholes(viewmats, intrinsics, degree > 0))
    options = {
        **problem,
        "width": width,
        "height": height,
        "channels_last": True,
        "scenes": scene["means"].shape[0] if scene["means"].dim() == 3 else 0,
        "colors_per_view": is_per_camera and features > 0,
        "background": None if background is None else background.detach(),
        "background_per_view": background is not None and background.dim() == 2,
        "antialiasing": rasterize_mode == "antialiased",
        "low_pass": magnitude("eps2d", eps2d),
        "near_plane": magnitude("near_plane", near_plane),
        "far_plane": magnitude("far_plane", far_plane, math.inf),
        "radius_clip": magnitude("radius_clip", radius_clip),
        "max_alpha": magnitude("max_alpha", max_alpha),
    }
    footprints = {"tile_size": tile_size, "major_radii": bool(one_radius)}
    if traced:
        drawn, values, splats = render_in_trace(scene, options, footprints, views, packed)
    else:
        try:
            drawn, values, splats = render_eagerly(scene, options, footprints, views, packed, sparse_grad)
        except ValueError:
            if not is_captured(means):
                _explain_cameras(viewmats, intrinsics, views)
            raise

    learnt = background[..., None, None, :] if background is not None and learns_background else None
    image, alphas, depths, _ = finished(drawn, learnt)
    if has_depth:
        depths = depths / alphas.clamp(min=1e-10) if render_mode.endswith("ED") else depths
        image = torch.cat((image, depths), -1) if has_colour else depths
    if batch:
        image, alphas = image.unflatten(0, views), alphas.unflatten(0, views)
    ids: dict[str, torch.Tensor | None] = {"batch_ids": None, "camera_ids": None, "gaussian_ids": None}
    if splats is not None:
        view_ids = splats // count
        batch_ids, camera_ids = (
            (view_ids // cameras, view_ids % cameras) if batch else (torch.zeros_like(splats), view_ids)
        )
        ids.update(batch_ids=batch_ids, camera_ids=camera_ids, gaussian_ids=splats % count)
    meta = {
        **ids,
        **values,
        "width": width,
        "height": height,
        "tile_size": tile_size,
        "tile_width": math.ceil(width / tile_size),
        "tile_height": math.ceil(height / tile_size),
        "n_batches": math.prod(batch),
        "n_cameras": cameras,
    }
    return image, alphas, meta


def _refuse(**is_asked_for: bool) -> None:
    for name, is_asked in is_asked_for.items():
        if is_asked:
            raise NotImplementedError(f"jit3d does not have what this value of gsplat's `{name}` asks for")


def _require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` is {value!r}, but must be one of {', '.join(choices)}")


def _shapes(
    quats: Any, scales: Any, covars: torch.Tensor | None, gaussians: Shape, device: torch.device
) -> dict[str, torch.Tensor]:
    if covars is None:
        return {
            "quats": floats("quats", quats, (*gaussians, 4), device),
            "scales": floats("scales", scales, (*gaussians, 3), device),
        }
    covars = floats("covars", covars, (*gaussians, 3, 3), device)
    return {"covariances": torch.cat([covars[..., row, row:] for row in range(3)], -1)}


def _colours(
    colors: Any, degree: int | None, views: Shape, count: int, device: torch.device
) -> tuple[dict[str, torch.Tensor], int, int]:
    """The input, and the problem's `features` and `sh_degree`."""
    own = ("D",) if degree is None else ("K", 3)
    is_per_camera = getattr(colors, "ndim", None) == len(views) + 1 + len(own)
    shape = (*(views if is_per_camera else views[:-1]), count, *own)
    if degree is None:
        colors = floats("colors", colors, shape, device)
        if not 1 <= colors.shape[-1] <= MAX_FEATURES:
            raise ValueError(f"`colors` has {colors.shape[-1]} channels, but must have 1 to {MAX_FEATURES}")
        return {"colors": colors}, colors.shape[-1], 0
    if getattr(colors, "ndim", None) == len(shape) and colors.shape[-1] != 3:
        raise NotImplementedError(f"`colors` has harmonics of {colors.shape[-1]} channels, but jit3d takes 3")
    if is_per_camera and colors.shape[-4] == 1:
        colors, shape = colors.squeeze(-4), (*views[:-1], count, *own)
    is_half = getattr(colors, "dtype", None) in (torch.float16, torch.bfloat16)
    colors = floats("colors", colors.float() if is_half else colors, shape, device)
    return {"sh": colors}, 0, active_degree(degree, "colors", colors.shape[-2])


def _background(backgrounds: torch.Tensor, views: Shape, channels: int, device: torch.device) -> torch.Tensor:
    if getattr(backgrounds, "ndim", None) == 1:
        return floats("backgrounds", backgrounds, (channels,), device)
    return floats("backgrounds", backgrounds, (*views, channels), device).flatten(0, -2)


def _as_batch(scene: dict[str, torch.Tensor], views: Shape, is_per_camera: bool) -> dict[str, torch.Tensor]:
    """With one dimension for the scenes. A camera with harmonics of its own gets a copy of its scene."""
    *batch, cameras = views

    def flattened(name: str, tensor: torch.Tensor) -> torch.Tensor:
        if is_per_camera and name in ("colors", "sh"):
            return tensor.flatten(0, len(batch))
        tensor = tensor[None].flatten(0, len(batch))
        return tensor.repeat_interleave(cameras, 0) if is_per_camera and "sh" in scene else tensor

    return {name: flattened(name, tensor) for name, tensor in scene.items()}


def _explain_cameras(viewmats: torch.Tensor, intrinsics: torch.Tensor, views: Shape) -> None:
    """The library knows only that a camera was NaN, which packing makes of one that is no pinhole."""
    for place, view, lens in zip(product(*map(range, views)), viewmats.tolist(), intrinsics.tolist(), strict=True):
        camera = ", ".join(map(str, place))
        *zeros, one = view[3]
        if not (math.isfinite(one) and all(abs(zero) <= _ROUNDING for zero in zeros)):
            message = f"`viewmats[{camera}]` ends in {view[3]}, but must end in [0, 0, 0, 1]: is it transposed?"
            raise ValueError(message) from None
        (fx, skew, _), (shear, _, _), (*zeros, one) = lens
        has_no_skew = abs(skew) + abs(shear) <= _MOST_SKEW * abs(fx) or math.isnan(fx)
        if not (math.isfinite(one) and has_no_skew and all(abs(zero) <= _ROUNDING for zero in zeros)):
            raise ValueError(f"`Ks[{camera}]` is {lens}, but must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]") from None
