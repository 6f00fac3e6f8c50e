"""In place of Inria's diff_gaussian_rasterization. docs/migration/rasterizers.md lists the differences."""

from typing import Any, NamedTuple

import torch

from . import ops
from ._autograd import may_need_gradient, needs_gradient, with_gradient_of
from ._cameras import perspective
from ._checks import device_of, integer
from ._declaration import Arguments
from ._runtime import check_devices
from ._splat import MAX_FEATURES, active_degree, extent, finished, floats, is_unchecked, magnitude
from ._tracing import can_read, data_dependent, is_traced
from .fitting import SparseGaussianAdam

__all__ = ["GaussianRasterizationSettings", "GaussianRasterizer", "SparseGaussianAdam"]

_NOT_A_PERSPECTIVE = 1  # a j3d_splat_misfit
_MOST_DEGREE = 3  # Inria ignores the harmonics above it


class GaussianRasterizationSettings(NamedTuple):
    """Both matrices are transposed, and `projmatrix` is the projection times the view.

    Giving `antialiasing`, true or false, selects the version that also returns the inverse depth. `kernel_size` and
    `subpixel_offset` are Mip-Splatting's. `exact_gradients=False` reproduces the errors in Inria's gradients.
    """

    image_height: int
    image_width: int
    tanfovx: float
    tanfovy: float
    bg: torch.Tensor
    scale_modifier: float
    viewmatrix: torch.Tensor
    projmatrix: torch.Tensor
    sh_degree: int
    campos: torch.Tensor
    prefiltered: bool
    debug: bool
    antialiasing: bool | None = None
    kernel_size: float | None = None
    subpixel_offset: torch.Tensor | None = None
    exact_gradients: bool = True


class GaussianRasterizer(torch.nn.Module):
    def __init__(self, raster_settings: GaussianRasterizationSettings) -> None:
        super().__init__()
        self.raster_settings = raster_settings

    def markVisible(self, positions: torch.Tensor) -> torch.Tensor:
        """Which of [N, 3] positions are more than 0.2 in front of the camera."""
        device = device_of("positions", positions)
        means = floats("positions", positions, ("N", 3), device).detach()
        camera = _Camera(self.raster_settings, device).pack(
            {"gaussians": means.shape[0]}, is_detached=True, strict=False
        )
        return ops.splat_visible(means=means, cameras=camera.camera).squeeze(0).bool()

    @data_dependent
    def forward(
        self,
        means3D: torch.Tensor,
        means2D: torch.Tensor | None,
        opacities: torch.Tensor,
        shs: torch.Tensor | None = None,
        colors_precomp: torch.Tensor | None = None,
        scales: torch.Tensor | None = None,
        rotations: torch.Tensor | None = None,
        cov3D_precomp: torch.Tensor | None = None,
        *,
        dc: torch.Tensor | None = None,
    ) -> tuple[torch.Tensor, ...]:
        """Returns the colour [3, H, W], the radii [N] and, if the settings have `antialiasing`, 1 / depth [1, H, W].

        `means2D` only receives a gradient. With `dc` [N, 1, 3], `shs` holds the remaining coefficients.
        """
        settings = self.raster_settings
        device = device_of("means3D", means3D)
        means = floats("means3D", means3D, ("N", 3), device)
        count = means.shape[0]
        if means2D is not None:
            means2D = floats("means2D", means2D, (count, 3), device)
        colours, features, degree = _colours(shs, dc, colors_precomp, settings.sh_degree, count, device)
        camera = _Camera(settings, device)
        background = _unbatched("bg", settings.bg, (features or 3,), device)
        is_flat = getattr(opacities, "ndim", None) == 1
        opacities = _unbatched("opacities", opacities, (count,) if is_flat else (count, 1), device)
        scene: Arguments = {
            "means": means,
            "padded_means2d": means2D,
            "opacities": opacities[:, None] if is_flat else opacities,
            **_shapes(scales, rotations, cov3D_precomp, count, device),
            **colours,
        }
        learns_either = may_need_gradient(background, *camera.tensors)
        learns_background = learns_either and may_need_gradient(background)
        learns_camera = learns_either and may_need_gradient(*camera.tensors)
        problem: Arguments = {
            "features": features,
            "sh_degree": degree,
            "alpha": learns_background,
            "inverse_depth": settings.antialiasing is not None,
            "backward": needs_gradient(*scene.values()) or learns_either,
        }
        packed, misfit = camera.pack(problem | {"gaussians": count}, is_detached=learns_camera, strict=True)
        if learns_camera:
            packed = with_gradient_of(packed, camera.formula())
        has_offset = _has_offset(settings.subpixel_offset, camera, device)
        if has_offset is not None:
            packed = packed.masked_fill(has_offset, torch.nan)
        is_mip, unchecked = settings.kernel_size is not None, is_unchecked(means)
        try:
            drawn = ops.splat(
                **problem,
                **scene,
                cameras=packed,
                background=background.detach() if learns_background else background,
                width=camera.width,
                height=camera.height,
                tan_x=camera.tangents[0],
                tan_y=camera.tangents[1],
                antialiasing=is_mip if settings.antialiasing is None else bool(settings.antialiasing),
                scale_modifier=magnitude("scale_modifier", settings.scale_modifier),
                low_pass=None if settings.kernel_size is None else magnitude("kernel_size", settings.kernel_size),
                inria_gradients=not (is_mip or settings.exact_gradients),
                inria_shapes=True,
                radii=True,
                pairs=unchecked,
                strict=True,
            )
        except ValueError:
            if not unchecked:
                _explain_camera(int(misfit), has_offset)
            raise
        if settings.debug and can_read(means):
            check_devices()
        image, _, _, inverse_depth = finished(drawn, background[:, None, None] if learns_background else None)
        return (image, drawn.radii) if inverse_depth is None else (image, drawn.radii, inverse_depth)


def _explain_camera(misfit: int, has_offset: torch.Tensor | None) -> None:
    """The library knows only that the camera was NaN."""
    if misfit == _NOT_A_PERSPECTIVE:
        raise ValueError("`projmatrix` must be a perspective projection times `viewmatrix`, both transposed") from None
    if has_offset:
        raise NotImplementedError("`subpixel_offset` must be all zero: pixels are sampled at their centres") from None


def _unbatched(name: str, tensor: torch.Tensor, shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """Callers also pass these as batches of one."""
    is_batch = getattr(tensor, "ndim", None) == len(shape) + 1 and tensor.shape == (1, *shape)
    return floats(name, tensor[0] if is_batch else tensor, shape, device)


def _shapes(
    scales: torch.Tensor | None,
    rotations: torch.Tensor | None,
    covariances: torch.Tensor | None,
    count: int,
    device: torch.device,
) -> dict[str, torch.Tensor]:
    if covariances is not None and scales is None and rotations is None:
        return {"covariances": floats("cov3D_precomp", covariances, (count, 6), device)}
    if covariances is None and scales is not None and rotations is not None:
        return {
            "scales": floats("scales", scales, (count, 3), device),
            "quats": floats("rotations", rotations, (count, 4), device),
        }
    raise ValueError("give either `scales` and `rotations`, or `cov3D_precomp`")


def _colours(
    shs: torch.Tensor | None,
    dc: torch.Tensor | None,
    ready: torch.Tensor | None,
    degree: int,
    count: int,
    device: torch.device,
) -> tuple[dict[str, torch.Tensor], int, int]:
    """The inputs, and the problem's `features` and `sh_degree`."""
    if ready is not None and shs is None and dc is None:
        ready = floats("colors_precomp", ready, (count, "channels"), device)
        if not 1 <= ready.shape[1] <= MAX_FEATURES:
            raise ValueError(f"`colors_precomp` has {ready.shape[1]} channels, but must have 1 to {MAX_FEATURES}")
        return {"colors": ready}, ready.shape[1], 0
    if ready is not None or shs is None:
        raise ValueError("give either `shs`, with or without `dc`, or `colors_precomp`")
    shs = floats("shs", shs, (count, "K", 3), device)
    degree = min(integer("sh_degree", degree, 0, 2**31 - 1), _MOST_DEGREE)
    degree = active_degree(degree, "shs", shs.shape[1] + (0 if dc is None else 1))
    if dc is None:
        return {"sh": shs}, 0, degree
    dc = floats("dc", dc, (count, 1, 3), device)
    return {"sh": dc, "sh_rest": shs} if shs.shape[1] else {"sh": dc}, 0, degree


def _has_offset(offset: torch.Tensor | None, camera: "_Camera", device: torch.device) -> torch.Tensor | None:
    if offset is None:
        return None
    offset = floats("subpixel_offset", offset, (camera.height, camera.width, 2), device)
    if needs_gradient(offset):
        raise NotImplementedError("`subpixel_offset` has no gradient: detach it")
    return offset.any()


class _Camera:
    """The settings' camera. Its tensors are read again on every call."""

    def __init__(self, settings: GaussianRasterizationSettings, device: torch.device) -> None:
        self._settings = settings
        self.width = extent("image_width", settings.image_width)
        self.height = extent("image_height", settings.image_height)
        self.tangents = _tangent("tanfovx", settings.tanfovx), _tangent("tanfovy", settings.tanfovy)
        self.tensors = (
            _unbatched("viewmatrix", settings.viewmatrix, (4, 4), device),
            _unbatched("projmatrix", settings.projmatrix, (4, 4), device),
            _unbatched("campos", settings.campos, (3,), device),
        )

    def pack(self, problem: Arguments, is_detached: bool, strict: bool) -> "ops.SplatCameraResults":
        """With the rendering's problem, so that it needs no plan of its own."""
        view, projection, position = self.tensors
        if is_detached:
            view, position = view.detach(), position.detach()
            # Should one that needs no gradient yet come to need it, a traced graph then raises.
            projection = projection.detach() if projection.requires_grad else projection
        is_view_dense, is_projection_dense = view.is_contiguous(), projection.is_contiguous()
        return ops.splat_camera(  # trainers pass transposed views, which so need no copy
            **problem,
            view=view if is_view_dense else view.T,
            projection=projection if is_projection_dense else projection.T,
            position=position,
            view_is_transposed=is_view_dense,
            projection_is_transposed=is_projection_dense,
            width=self.width,
            height=self.height,
            tan_half_fov=self.tangents,
            strict=strict,
            misfit=True,
        )

    def formula(self) -> torch.Tensor:
        view, projection, position = self.tensors
        settings = self._settings
        is_fixed = not projection.requires_grad or (
            not is_traced() and _follows(settings.projmatrix, settings.viewmatrix)
        )
        return perspective(
            view,
            None if is_fixed else projection,
            position,
            self.width,
            self.height,
        )


def _tangent(name: str, value: Any) -> float:
    """The projection takes the gradient of a field of view."""
    return magnitude(name, value.detach() if isinstance(value, torch.Tensor) else value)


def _follows(projection: torch.Tensor, view: torch.Tensor) -> bool:
    """Whether the view is all that the projection gets gradients for. The lens is then fixed, and costs no time."""
    if projection.grad_fn is None:
        return False
    pending: list[tuple[Any, int]] = [(projection.grad_fn, projection.output_nr)]
    seen = {(view.grad_fn, view.output_nr)}
    while pending:
        node, _ = edge = pending.pop()
        if node is not None and edge not in seen:
            if getattr(node, "variable", view) is not view:  # a leaf
                return False
            seen.add(edge)
            pending += node.next_functions
    return True
