"""The projected Gaussians of gsplat's `meta`, and their place in autograd's graph.

gsplat projects and blends in two steps, with `means2d` between them, where its strategies read the gradient. Our
backward call does both at once. So blending's gradient passes through `means2d` only to be seen, and again through a
hidden twin. What `means2d` has received beyond its twin comes from the caller's own loss, and goes on to the means.
"""

import weakref
from typing import Any

import torch

from .. import ops
from .._autograd import (
    Gradients,
    ReverseOnly,
    Saved,
    first_order,
    has_saving_hooks,
    needs_gradient,
    quick_apply,
    with_gradient_of,
)
from .._declaration import GRADIENT, Arguments
from .._operator import operators
from .._tracing import is_captured, is_traced

Shape = tuple[int, ...]
Values = dict[str, torch.Tensor]
Rendered = tuple["ops.SplatResults", Values, torch.Tensor | None]

_NAMES = {"means2d": "means2d", "depths": "depths", "conics": "conics", "opacities": "drawn_opacities"}  # and ours
_ALL: Arguments = dict.fromkeys([*_NAMES.values(), "tiles"], True)
_IMAGES = "image", "alpha_image", "depth_image"
_SPARSE = "means", "scales", "quats", "covariances"
_SPREAD_PARAMETERS = operators["splat_harmonics_gradient"].declaration.parameters.keys()
_splat, _describe = operators["splat"], operators["splat_describe"]


def _listed(
    described: Arguments, radii: torch.Tensor, views: Shape, packed: bool
) -> tuple[Values, torch.Tensor | None]:
    """The values for [*views, N] splats, or else for the visible ones, and those as view * N + Gaussian."""
    values = {theirs: described[ours] for theirs, ours in _NAMES.items()}
    major_radii = described.get("major_radii")
    values.update(radii=radii if major_radii is None else major_radii, tiles_per_gauss=described["tiles"])
    if not packed:
        return values if len(views) == 1 else {name: each.unflatten(0, views) for name, each in values.items()}, None
    splats = radii[..., 0].flatten().nonzero()[:, 0]
    return {name: value.flatten(0, 1).index_select(0, splats) for name, value in values.items()}, splats


def _as_listed(value: torch.Tensor, splats: torch.Tensor | None, like: torch.Tensor) -> torch.Tensor:
    if splats is not None:
        return value.flatten(0, 1).index_select(0, splats)
    return value if value.dim() == like.dim() else value.reshape_as(like)


def render_eagerly(
    scene: Arguments, options: Arguments, footprints: Arguments, views: Shape, packed: bool, sparse_grad: bool
) -> Rendered:
    """The rendering comes first, but its place in the graph is after `means2d`."""
    arguments = scene | options | {"radii": True, "pairs": is_captured(scene["means"]), "strict": True}
    drawn = _splat.run(arguments, with_scalars=options["backward"])
    described = _describe.run(arguments | _ALL | footprints | {"radii": drawn["radii"]})
    values, splats = _listed(described, drawn["radii"], views, packed)
    if options["backward"]:
        if sparse_grad and splats is not None:
            rows = splats % scene["means"].shape[0]
            scene = scene | {name: _SparseGradient.apply(scene[name], rows) for name in _SPARSE if name in scene}  # type: ignore[no-untyped-call]
        if _has_passing_harmonics(scene) and not has_saving_hooks():  # which lose track of a slice
            sh = scene["sh"]
            constant = _attach_constant(options, sh, scene["means"], scene["cameras"])
            scene = scene | {"sh": constant, "sh_rest": sh.detach()[:, 1:]}
        shapes = [scene[name] for name in _SPARSE[1:] if name in scene]
        twin, *outputs = _attach_projection(
            options, values, splats, drawn["radii"], scene["means"], scene["cameras"], scene["opacities"], *shapes
        )
        values.update(zip(_NAMES, outputs, strict=True))
        arguments.update(scene, means2d=values["means2d"], abs_means2d=None)
        wanted = _splat.wanted(scene)
        names = [name for name in _IMAGES if name in drawn]
        images = _attach_blending(
            arguments, drawn, values, splats, names, tuple(wanted), values["means2d"], twin, *wanted.values()
        )
        drawn.update(zip(names, images, strict=True))
    return _splat.named(drawn), values, splats


def _has_passing_harmonics(scene: Arguments) -> bool:
    """Whether one camera sees harmonics that were computed for this step, as when a trainer joins its two tensors."""
    sh = scene.get("sh")
    return sh is not None and not sh.is_leaf and sh.dim() == 3 and sh.shape[1] > 1 and len(scene["cameras"]) == 1


def render_in_trace(
    scene: Arguments, options: Arguments, footprints: Arguments, views: Shape, packed: bool
) -> Rendered:
    """A graph shows no gradient on its way, so `means2d` passes on only that of the caller's own loss."""
    drawn = ops.splat(**scene, **options, radii=True, pairs=True, strict=True)
    is_compiled = torch.compiler.is_dynamo_compiling()  # which would raise for a missing gradient even if it is unused
    inputs = {name: tensor.detach() if is_compiled else tensor for name, tensor in scene.items()}
    described = ops.splat_describe(**inputs, **options, **_ALL, **footprints, radii=drawn.radii)._asdict()
    if options["backward"]:
        is_kept = drawn.radii[..., 0] > 0
        formulas = _project(options["camera_model"], is_kept, scene["means"], scene["cameras"], scene["opacities"])
        names = ["means2d", "depths"] + ["drawn_opacities"] * (not options["antialiasing"])
        for name, formula in zip(names, formulas, strict=False):
            described[name] = with_gradient_of(described[name].detach(), formula)
    values, splats = _listed(described, drawn.radii, views, packed)
    if is_compiled and needs_gradient(*scene.values()):
        for name in ["conics"] + ["opacities"] * options["antialiasing"]:
            del values[name]
    return drawn, values, splats


class _Blend(ReverseOnly):
    """The rendering. It also hands the centres' gradient to `means2d` and its twin, and sets `means2d.absgrad`."""

    @staticmethod
    def forward(
        ctx: Any,
        arguments: Arguments,
        drawn: Arguments,
        values: Values,
        splats: torch.Tensor | None,
        names: list[str],
        wanted: tuple[str, ...],
        *inputs: torch.Tensor,
    ) -> Any:
        ctx.names, ctx.wanted, ctx.splats, ctx.means2d = names, wanted, splats, values["means2d"]
        bypassed = ("conics", "opacities", "depths") if arguments["depth"] else ("conics", "opacities")
        ctx.bypassed = {name: weakref.ref(values[name]) for name in bypassed}
        receivers = ("means2d", "abs_means2d") if arguments["absolute_gradient"] else ("means2d",)
        _splat.remember(ctx, arguments, drawn, wanted + receivers)
        return tuple(drawn[name] for name in names)

    @staticmethod
    @first_order
    def backward(ctx: Any, saved: Saved, *upstream: torch.Tensor | None) -> Gradients:
        for name, reference in ctx.bypassed.items():
            if (value := reference()) is not None and (value.retains_grad or value._backward_hooks):
                raise NotImplementedError(
                    f'the images\' gradient does not pass through `meta["{name}"]`: watch `means2d`'
                )
        gradients = _splat.pull_back(ctx, saved, dict(zip(ctx.names, upstream, strict=True)), is_traced())
        signed, *absolute = (
            _as_listed(gradients[name], ctx.splats, ctx.means2d)
            for name in ("grad_means2d", "grad_abs_means2d")
            if name in gradients
        )
        if absolute:
            ctx.means2d.absgrad = absolute[0]
        return *[None] * 6, signed, signed, *[gradients[GRADIENT + name] for name in ctx.wanted]


class _Project(ReverseOnly):
    """Takes the caller's own losses on the values back to the scene. The shapes are inputs so that `conics` raises."""

    @staticmethod
    def forward(
        ctx: Any, options: Arguments, values: Values, splats: Any, radii: torch.Tensor, *scene: torch.Tensor
    ) -> Any:
        ctx.set_materialize_grads(False)
        ctx.splats, ctx.is_antialiased, ctx.camera_model = splats, options["antialiasing"], options["camera_model"]
        ctx.save_for_backward(radii, *scene[:3])
        return torch.empty_like(values["means2d"]), *(values[name] for name in _NAMES)

    @staticmethod
    def backward(ctx: Any, of_twin: Any, of_means2d: Any, *others: Any) -> Gradients:
        if of_twin is not None:
            of_means2d = None if of_means2d.data_ptr() == of_twin.data_ptr() else of_means2d - of_twin
        if of_means2d is None and all(each is None for each in others):  # as in most steps
            return (None,) * len(ctx.needs_input_grad)
        return _Project.pull_back(ctx, of_means2d, *others)

    @staticmethod
    @first_order
    def pull_back(
        ctx: Any, saved: Saved, of_means2d: Any, of_depths: Any, of_conics: Any, of_opacities: Any
    ) -> Gradients:
        if of_conics is not None:
            raise NotImplementedError('`meta["conics"]` has no gradient: detach it')
        if of_opacities is not None and ctx.is_antialiased:
            raise NotImplementedError('`meta["opacities"]` has no gradient with antialiasing: detach it')
        radii, *scene = saved
        with torch.enable_grad():
            leaves = [tensor.detach().requires_grad_() for tensor in scene]
            formulas = _project(ctx.camera_model, radii[..., 0] > 0, *leaves)
            pairs = zip(formulas, (of_means2d, of_depths, of_opacities), strict=True)
            loss = torch.stack(
                [(_as_listed(value, ctx.splats, of) * of).sum() for value, of in pairs if of is not None]
            ).sum()
        results: list[torch.Tensor | None] = [None] * len(ctx.needs_input_grad)
        results[4:7] = torch.autograd.grad(loss, leaves, allow_unused=True)
        return tuple(results)


class _Constant(ReverseOnly):
    """The constant harmonic, whose gradient gives that of the others.

    They are most of a scene's bytes. As a step of its own, this lets autograd free them before their gradient is made.
    """

    @staticmethod
    def forward(ctx: Any, options: Arguments, sh: torch.Tensor, *sight: torch.Tensor) -> torch.Tensor:
        ctx.set_materialize_grads(False)
        ctx.options = {name: options[name] for name in options.keys() & _SPREAD_PARAMETERS}
        ctx.options["coefficients"] = sh.shape[1]
        ctx.save_for_backward(*sight)
        return sh.detach()[:, :1]

    @staticmethod
    @first_order
    def backward(ctx: Any, saved: Saved, of_constant: torch.Tensor | None) -> Gradients:
        if of_constant is None:
            return None, None, None, None
        means, cameras = saved
        of_sh = ops.splat_harmonics_gradient(**ctx.options, means=means, cameras=cameras, grad_constant=of_constant)
        return None, of_sh, None, None


_attach_blending, _attach_projection, _attach_constant = map(quick_apply, (_Blend, _Project, _Constant))


def _at_unit_focal_length(camera_model: str, points: torch.Tensor) -> torch.Tensor:
    across, depths = points[..., :2], points[..., 2:]
    if camera_model == "fisheye":
        radii = (across.square().sum(-1, keepdim=True) + (1e-6 * depths).square()).sqrt()  # never 0, even on the axis
        return across * torch.atan2(radii, depths) / radii
    return across if camera_model == "ortho" else across / depths


def _project(camera_model: str, is_kept: torch.Tensor, *scene: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The centres, the depths and the opacities of [C, N] splats. Those that were dropped are constants."""
    means, cameras, opacities = scene
    if means.dim() == 3:
        means, opacities = (each.repeat_interleave(len(cameras) // len(each), 0) for each in (means, opacities))
    means, camera = means.where(is_kept[..., None], 0), cameras[:, None]
    points = (camera[..., :9].unflatten(-1, (3, 3)) * means[:, :, None]).sum(-1) + camera[..., 9:12]
    points = points.where(is_kept[..., None], 1)
    centres = _at_unit_focal_length(camera_model, points) * camera[..., 12:14] + camera[..., 14:16]
    return centres.where(is_kept[..., None], 0), points[..., 2], opacities.where(is_kept, 0)


class _SparseGradient(ReverseOnly):
    """The identity, with a gradient that keeps only some rows."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        ctx.rows = rows
        return tensor.view_as(tensor)

    @staticmethod
    @first_order
    def backward(ctx: Any, saved: Saved, gradient: torch.Tensor) -> Gradients:
        rows = ctx.rows.unique()
        values = gradient[rows]
        return torch.sparse_coo_tensor(
            rows[None], values, gradient.shape, check_invariants=False, is_coalesced=True
        ), None
