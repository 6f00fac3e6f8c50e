"""jit3d.diff_gaussian_rasterization."""

import copy
import pickle
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from jit3d.diff_gaussian_rasterization import GaussianRasterizationSettings, GaussianRasterizer
from splat_scenes import (
    GOLDEN_CASES,
    HEIGHT,
    WIDTH,
    Tensors,
    assert_near,
    covariances_of,
    golden_scene,
    gradients_of,
    learnable_lens,
    loss_of,
    random_scene,
    render_exactly,
    through_pinholes,
    uniform,
)


@pytest.fixture
def scene(device: torch.device) -> Tensors:
    """So faint that nothing shows beyond Inria's three deviations."""
    return random_scene(device, most_opacity=0.3)


def settings_for(scene: Tensors, size: tuple[int, int] = (WIDTH, HEIGHT), **changes: Any) -> Any:
    (fx, _, cx), (_, fy, cy), _ = scene["Ks"][0].tolist()
    view, (width, height) = scene["viewmats"][0], size
    lens = [[2 * fx / width, 0, 2 * cx / width - 1, 0], [0, 2 * fy / height, 2 * cy / height - 1, 0]]
    projection = torch.tensor([*lens, [0, 0, 1.0001, -0.01], [0, 0, 1, 0]])
    return GaussianRasterizationSettings(
        image_height=height,
        image_width=width,
        tanfovx=width / (2 * fx),
        tanfovy=height / (2 * fy),
        bg=view.new_zeros(3),
        scale_modifier=1.0,
        viewmatrix=view.T,
        projmatrix=(projection @ view.cpu()).T.to(view.device),  # cuBLAS may refuse deterministic mode
        sh_degree=1,
        campos=view.cpu().inverse()[:3, 3].to(view.device),
        prefiltered=False,
        debug=False,
    )._replace(**changes)


def arguments_for(scene: Tensors, **changes: Any) -> dict[str, Any]:
    return {
        "means3D": scene["means"],
        "means2D": torch.zeros_like(scene["means"], requires_grad=True),
        "opacities": scene["opacities"][:, None],
        "shs": scene["colors"],
        "scales": scene["scales"],
        "rotations": scene["quats"],
        **changes,
    }


def render(scene: Tensors, settings: Any = None, **changes: Any) -> Any:
    return GaussianRasterizer(settings or settings_for(scene))(**arguments_for(scene, **changes))


def step(scene: Tensors, settings: Any = None, **changes: Any) -> Tensors:
    image = render(scene, settings, **changes)[0]
    return {"image": image, **gradients_of(loss_of(image), scene)}


def channels_first(images: torch.Tensor) -> torch.Tensor:
    return images[0].permute(2, 0, 1)


def assert_exact(scene: Tensors, got: list[torch.Tensor], wanted: list[torch.Tensor]) -> None:
    for image, exact in zip(got, wanted, strict=True):
        assert_near(image, channels_first(exact))
    assert_near(gradients_of(loss_of(*got), scene), gradients_of(loss_of(*map(channels_first, wanted)), scene))


def unit_quats(scene: Tensors) -> torch.Tensor:
    return torch.nn.functional.normalize(scene["quats"])


# ---- Results ----


@pytest.mark.parametrize("exact", [False, True], ids=["inria", "exact"])
@pytest.mark.parametrize("case", GOLDEN_CASES)
def test_golden(shared: Path, device: torch.device, case: str, exact: bool) -> None:
    scene, golden = golden_scene(shared, case, device)
    settings = settings_for(
        scene,
        (int(golden["width"]), int(golden["height"])),
        bg=golden["background"],
        scale_modifier=float(golden["scale_modifier"]),
        sh_degree=int(golden["sh_degree"]),
        antialiasing=bool(golden["antialiasing"]),
        exact_gradients=exact,
    )
    means2d = torch.zeros_like(scene["means"], requires_grad=True)
    image, radii, inverse_depth = render(scene, settings, means2D=means2d)
    images = {"image": image, "invdepth": inverse_depth[0]} if "invdepth" in golden else {"image": image}

    assert radii.dtype == torch.int32 and torch.equal(radii, golden["radii"])
    for name, got in images.items():
        errors = (got - golden[name]).abs()
        assert errors.square().mean().sqrt() <= 2e-5 and (errors <= 1e-4).float().mean() >= 0.999
    torch.stack([(got * golden[f"upstream_{name}"]).sum() for name, got in images.items()]).sum().backward()
    # The corrected gradients were recorded with Inria's slope through a limited alpha.
    rows = golden["opacities"].flatten() <= (0.99 if exact else 1)
    for name in "means", "scales", "quats", "opacities", "sh":
        wanted = golden.get(f"corrected_grad_{name}" if exact else "", golden[f"grad_{name}"])
        assert_near(golden[name].grad[rows], wanted[rows], 1e-3, name)
    assert_near(means2d.grad[rows], torch.nn.functional.pad(golden["grad_means2d"][rows], (0, 1)), 1e-3)


def test_two_results_and_camera_gradients_with_an_off_centre_lens(scene: Tensors) -> None:
    background = scene["means"].new_tensor([0.2, 0.5, 0.9])
    image, radii = render(scene, settings_for(scene, bg=background, debug=True), rotations=unit_quats(scene))
    exact = render_exactly(scene)
    assert_exact(scene, [image], [exact["image"] + (1 - exact["alpha"]) * background])
    assert not radii[:3].any() and radii[3:].all()


def test_the_background_gets_a_gradient(scene: Tensors) -> None:
    scene["bg"] = scene["means"].new_tensor([0.2, 0.5, 0.9]).requires_grad_()
    image, _ = render(scene, settings_for(scene, bg=scene["bg"]), rotations=unit_quats(scene))
    exact = render_exactly(scene)
    assert_exact(scene, [image], [exact["image"] + (1 - exact["alpha"]) * scene["bg"]])


@pytest.mark.parametrize("moves", [False, True], ids=["fixed pose", "learnt pose"])
def test_a_learnt_lens_gets_its_gradient(scene: Tensors, moves: bool) -> None:
    stretch = scene["means"].new_tensor([1.2, 0.9, 1.1, 1])[:, None]
    scene["viewmats"] = (scene["viewmats"] * stretch).detach().requires_grad_(moves)
    scene["lens"], scene["Ks"] = learnable_lens(scene["Ks"])
    fx, fy, cx, cy = scene["lens"][0].cpu()
    projection = torch.tensor([[0, 0, -1, 0], [0, 0, -1, 0], [0, 0, 2, -0.02], [0, 0, 2, 0]])
    projection[0, 0], projection[1, 1] = 4 * fx / WIDTH, 4 * fy / HEIGHT  # doubled, which changes no pixel
    projection[0, 2], projection[1, 2] = 4 * cx / WIDTH - 2, 4 * cy / HEIGHT - 2
    full = (projection @ scene["viewmats"][0].cpu()).T.to(stretch.device)
    settings = settings_for(scene, projmatrix=full, tanfovx=WIDTH / (2 * fx), tanfovy=HEIGHT / (2 * fy))
    image, _ = render(scene, settings, rotations=unit_quats(scene))
    exact = render_exactly(scene)["image"]
    del scene["Ks"]
    assert_exact(scene, [image], [exact])


def test_a_limited_alpha_passes_a_gradient_only_as_in_the_original(device: torch.device) -> None:
    scene = {name: tensor[3:] if len(tensor) == 4 else tensor for name, tensor in random_scene(device, 4).items()}
    opacity = scene["means"].new_ones(1).requires_grad_()
    for changes, passes in ({}, False), ({"exact_gradients": False}, True):
        image, _ = render(scene, settings_for(scene, **changes), opacities=opacity, scales=1000 * scene["scales"])
        assert bool(torch.autograd.grad(image.sum(), opacity)[0]) == passes


def test_a_fixed_lens_costs_nothing(scene: Tensors, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delattr("jit3d._cameras.cofactors")
    scene["viewmats"] = view = scene["viewmats"].detach().requires_grad_()
    settings = settings_for(scene)
    lens = (view[0].cpu().T.inverse() @ settings.projmatrix.cpu()).detach()
    full = (settings.viewmatrix.cpu() @ lens).to(view.device)  # as Inria's trainer makes it
    image, _ = render(scene, settings._replace(projmatrix=full), rotations=unit_quats(scene))
    assert_exact(scene, [image], [render_exactly(scene)["image"]])


def test_settings_without_a_gradient_refuse_one(scene: Tensors) -> None:
    for name, shape in ("scale_modifier", ()), ("kernel_size", ()), ("subpixel_offset", (HEIGHT, WIDTH, 2)):
        with pytest.raises(NotImplementedError, match=f"`{name}` has no gradient"):
            render(scene, settings_for(scene, **{name: scene["means"].new_zeros(shape).requires_grad_()}))


def test_three_results(scene: Tensors) -> None:
    settings = settings_for(scene, antialiasing=True)
    image, _, inverse_depth = render(scene, settings, rotations=unit_quats(scene))
    exact = render_exactly(scene, antialiased=True)
    assert_exact(scene, [image, inverse_depth], [exact["image"], exact["inverse_depth"]])
    assert_exact(scene, [inverse_depth], [exact["inverse_depth"]])


@pytest.mark.parametrize("kernel_size", [0.1, 0.0])
def test_mip_splatting(scene: Tensors, kernel_size: float) -> None:
    offset = scene["means"].new_zeros(HEIGHT, WIDTH, 2)
    settings = settings_for(scene, kernel_size=kernel_size, subpixel_offset=offset)
    image, _ = render(scene, settings, rotations=unit_quats(scene))
    assert_exact(scene, [image], [render_exactly(scene, kernel_size, antialiased=True)["image"]])
    offset[3, 4, 1] = 0.25
    with pytest.raises(NotImplementedError, match="subpixel_offset"):
        render(scene, settings)


def test_ready_colours_and_covariances(scene: Tensors) -> None:
    scene["colors"] = scene["colors"][:, 0].detach().requires_grad_()
    upper = covariances_of(scene).flatten(1)[:, [0, 1, 2, 4, 5, 8]]
    image, _ = render(scene, shs=None, colors_precomp=scene["colors"], scales=None, rotations=None, cov3D_precomp=upper)
    assert_exact(scene, [image], [render_exactly(scene)["image"]])


def test_a_scaled_view(scene: Tensors) -> None:
    stretch = scene["means"].new_tensor([1.2, 0.9, 1.1, 1])[:, None]
    scene["viewmats"] = (scene["viewmats"] * stretch).detach().requires_grad_()
    assert_exact(scene, [render(scene, rotations=unit_quats(scene))[0]], [render_exactly(scene)["image"]])


def test_separate_first_coefficient(scene: Tensors) -> None:
    assert_near(step(scene, dc=scene["colors"][:, :1], shs=scene["colors"][:, 1:]), step(scene))


@pytest.mark.parametrize("modifier", [0.0, 0.5])
def test_scale_modifier(scene: Tensors, modifier: float) -> None:
    image, _ = render(scene, settings_for(scene, scale_modifier=modifier))
    assert_near(image, render(scene, scales=modifier * scene["scales"])[0])


def test_opacities_as_gsplats_wrapper_passes_them(scene: Tensors) -> None:
    assert_near(render(scene, opacities=scene["opacities"].reshape(1, -1, 1))[0], render(scene)[0])


def test_no_gaussians(device: torch.device) -> None:
    scene = random_scene(device, count=0)
    got = step(scene, settings_for(scene, bg=torch.full((3,), 0.5, device=device)))
    assert (got["image"] == 0.5).all() and got["colors"].shape == (0, 4, 3) and not got["viewmats"].any()


def test_mark_visible(scene: Tensors) -> None:
    visible = GaussianRasterizer(settings_for(scene)).markVisible(scene["means"].T.contiguous().T)
    assert visible.tolist() == [False] * 3 + [True] * 37


# ---- Living with torch ----


def test_the_pair_capacity_grows_and_shrinks(device: torch.device) -> None:
    size = 300, 220  # of its own, so that no capacity is remembered for it
    scene = random_scene(device, count=260)  # fewer would get room for their worst case
    settings = settings_for(scene, size)
    first = step(scene, settings, scales=40 * scene["scales"])
    assert (first["image"].sum(0) > 0).float().mean() > 0.5
    assert_near(step(scene, settings, scales=40 * scene["scales"]), first)
    for _ in range(2):
        render(scene, settings)
    assert_near(step(scene, settings, scales=40 * scene["scales"]), first)


def test_images_may_be_changed_in_place(scene: Tensors) -> None:
    wanted = gradients_of(loss_of(render(scene)[0].clamp(0, 0.2) * 3), scene)
    assert_near(gradients_of(loss_of(render(scene)[0].clamp_(0, 0.2).mul_(3)), scene), wanted)


def test_inputs_changed_before_backward_are_noticed(scene: Tensors) -> None:
    image, _ = render(scene)
    with torch.no_grad():
        scene["scales"] *= 2
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        image.sum().backward()


def test_a_camera_changed_through_data_takes_effect(scene: Tensors) -> None:
    settings = settings_for(scene)
    before = render(scene, settings)[0]
    moved = {**scene, "viewmats": scene["viewmats"].detach().clone()}
    moved["viewmats"][0, 0, 3] += 0.5
    for name in "viewmatrix", "projmatrix", "campos":
        getattr(settings, name).data.copy_(getattr(settings_for(moved), name))
    assert_near(render(scene, settings)[0], render(moved)[0])
    assert not torch.allclose(before, render(scene, settings)[0])


def test_layouts(scene: Tensors) -> None:
    settings = settings_for(scene)
    batched = {name: getattr(settings, name).contiguous()[None] for name in ("viewmatrix", "projmatrix", "campos")}
    got = step(
        scene,
        settings._replace(**batched),
        means3D=scene["means"].T.contiguous().T,
        means2D=None,
        opacities=scene["opacities"].repeat_interleave(2)[::2],
        shs=torch.nn.functional.pad(scene["colors"], (0, 0, 1, 0))[:, 1:],
        rotations=torch.nn.functional.pad(scene["quats"].flatten(), (1, 0))[1:].view(-1, 4),
    )
    assert_near(got, step(scene))
    one_scale = scene["scales"][:1].expand(40, 3)
    assert_near(step(scene, scales=one_scale), step(scene, scales=one_scale.contiguous()))


@pytest.mark.parametrize("stride", [1, 2, 4])
def test_a_spaced_camera_position(scene: Tensors, stride: int) -> None:
    settings = settings_for(scene)
    spaced = settings.campos.new_full((3, stride), torch.nan)
    spaced[:, 0] = settings.campos
    assert_near(step(scene, settings._replace(campos=spaced[:, 0])), step(scene))


def test_inference_mode(scene: Tensors) -> None:
    size = WIDTH + 1, HEIGHT  # of its own, so that whatever is kept for it is made in that mode
    with torch.inference_mode():
        image, _ = render(scene, settings_for(scene, size))
    assert not image.requires_grad and torch.equal(image, step(scene, settings_for(scene, size))["image"])


def test_autocast(scene: Tensors, device: torch.device) -> None:
    settings, colours = settings_for(scene), scene["colors"].bfloat16()
    with torch.autocast(device.type, torch.bfloat16):
        image, _ = render(scene, settings, shs=colours)
    wanted, _ = render(scene, settings, shs=colours.float())
    assert torch.equal(image, wanted)
    assert_near(gradients_of(loss_of(image), scene)["means"], gradients_of(loss_of(wanted), scene)["means"])


@pytest.mark.usefixtures("deterministic")
def test_deterministic(scene: Tensors) -> None:
    first, second = step(scene), step(scene)
    assert all(first[name].any() and torch.equal(first[name], second[name]) for name in first)


def test_compile(scene: Tensors) -> None:
    rasterizer, arguments = GaussianRasterizer(settings_for(scene)), arguments_for(scene)

    def model(means: torch.Tensor) -> Any:
        return rasterizer(**{**arguments, "means3D": means * 0.9})[0].square()

    got, wanted = torch.compile(model, backend="aot_eager")(scene["means"]), model(scene["means"])
    assert_near(gradients_of(loss_of(got), scene), gradients_of(loss_of(wanted), scene))


@pytest.mark.parametrize("unpack", [torch.Tensor.contiguous, lambda t: t.mT.contiguous().mT if t.dim() > 1 else t])
def test_hooks_may_change_a_saved_layout(scene: Tensors, unpack: Callable[[torch.Tensor], torch.Tensor]) -> None:
    spaced = torch.nn.functional.pad(scene["scales"], (0, 2))[:, :3]
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, unpack):
        got = step(scene, scales=spaced)
    assert_near(got, step(scene))


def test_checkpointing_and_offloading(scene: Tensors) -> None:
    wanted = gradients_of(loss_of(render(scene)[0]), scene)
    image = checkpoint(lambda: render(scene)[0], use_reentrant=False)
    render(random_scene(image.device, count=1500))  # changes the remembered capacity
    assert_near(gradients_of(loss_of(image), scene), wanted)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        image = render(scene)[0]
    assert_near(gradients_of(loss_of(image), scene), wanted)


def test_copying_and_pickling(scene: Tensors) -> None:
    scene["viewmats"].requires_grad_(False)
    rasterizer, arguments = GaussianRasterizer(settings_for(scene)), arguments_for(scene)
    wanted = rasterizer(**arguments)[0]
    for twin in copy.deepcopy(rasterizer), pickle.loads(pickle.dumps(rasterizer)):
        assert torch.equal(twin(**arguments)[0], wanted)


@pytest.mark.gpu
def test_a_step_on_a_side_stream_never_waits_for_all_its_work(scene: Tensors) -> None:
    scene["viewmats"].requires_grad_(False)
    settings = settings_for(scene, kernel_size=0.3, subpixel_offset=scene["means"].new_zeros(HEIGHT, WIDTH, 2))
    upstream = uniform(0, 3, HEIGHT, WIDTH).cuda()
    wanted = torch.autograd.grad(render(scene, settings)[0], scene["means"], upstream)[0]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda._sleep(50_000_000)  # work on any other stream would overtake the copy below
        means = scene["means"].detach().clone().requires_grad_()
        torch.cuda.set_sync_debug_mode("warn")
        try:
            image = render(scene, settings, means3D=means)[0]
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert_near(torch.autograd.grad(image, means, upstream)[0], wanted)
    assert not any("called a synchronizing" in str(warning.message) for warning in caught)


@pytest.mark.gpu
def test_a_small_scene_does_not_wait_for_a_busy_gpu(device: torch.device) -> None:
    scene = random_scene(device, count=100)
    settings = settings_for(scene)
    wanted = step(scene, settings)
    busy = torch.cuda.Event()
    torch.cuda._sleep(2_000_000_000)
    busy.record()
    images = [render(scene, settings)[0] for _ in range(3)]
    assert not busy.query()
    assert all(torch.equal(image, wanted["image"]) for image in images)
    assert_near(gradients_of(loss_of(images[0]), scene), gradients_of(loss_of(render(scene, settings)[0]), scene))


# ---- Bad input ----


@pytest.mark.parametrize("name", ["means3D", "means2D", "opacities", "shs", "scales", "rotations"])
def test_bad_tensors_are_named(scene: Tensors, name: str) -> None:
    good = arguments_for(scene)[name]
    for bad in good.double(), good.half(), good[..., None], good.to("meta"), good.tolist():
        with pytest.raises((TypeError, ValueError), match=f"`{name}`"):
            render(scene, **{name: bad})


def test_a_loose_field_of_view_sizes_the_splats_and_moves_none(scene: Tensors) -> None:
    def stretched(points: torch.Tensor, covariances: torch.Tensor, intrinsics: torch.Tensor) -> Any:
        centres, footprints = through_pinholes(points, covariances, intrinsics)
        stretch = footprints.new_tensor([1 / 1.1, 1])
        return centres, footprints * stretch * stretch[:, None]

    settings = settings_for(scene)
    image = render(scene, settings._replace(tanfovx=1.1 * settings.tanfovx))[0]
    exact = render_exactly(scene, project=stretched)["image"][0].movedim(-1, 0)
    assert_near(image, exact)
    leaves = {name: scene[name] for name in ("means", "scales", "opacities")}
    assert_near(gradients_of(loss_of(image), leaves), gradients_of(loss_of(exact), leaves))


@pytest.mark.slow
def test_harmonics_above_degree_3_are_ignored(scene: Tensors) -> None:
    scene["colors"] = uniform(7, 40, 25, 3).to(scene["means"].device).requires_grad_()
    third, fourth = (render(scene, settings_for(scene, sh_degree=degree))[0] for degree in (3, 4))
    assert torch.equal(third, fourth)
    assert not gradients_of(loss_of(fourth), scene)["colors"][:, 16:].any()


def test_bad_settings_are_named(scene: Tensors) -> None:
    good = settings_for(scene)
    for name, bad in [
        ("image_width", 0),
        ("image_height", 2**32 + 5),
        ("image_height", 20.0),
        ("tanfovx", -good.tanfovx),
        ("tanfovy", None),
        ("bg", good.bg[:2]),
        ("scale_modifier", -1),
        ("viewmatrix", good.viewmatrix[:3]),
        ("viewmatrix", good.viewmatrix.T),
        ("projmatrix", good.projmatrix.T),
        ("projmatrix", good.viewmatrix),
        ("projmatrix", 0 * good.projmatrix),
        ("sh_degree", 2),
        ("sh_degree", 4),
        ("campos", good.campos.double()),
        ("kernel_size", float("nan")),
        ("subpixel_offset", good.bg),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"`{name}`"):
            render(scene, good._replace(**{name: bad}))


@pytest.mark.parametrize("name", ["viewmatrix", "projmatrix", "campos"])
def test_a_camera_that_is_not_finite_raises_at_once(scene: Tensors, name: str) -> None:
    settings = settings_for(scene)
    for place in 0, 2 if name == "campos" else 5:
        bad = getattr(settings, name).detach().contiguous().clone()
        bad.view(-1)[place] = torch.nan
        with pytest.raises(ValueError, match=r"not finite|`projmatrix`"):
            render(scene, settings._replace(**{name: bad}))
    render(scene, settings)


def test_alternatives_exclude_each_other(scene: Tensors) -> None:
    for changes in {"shs": None}, {"colors_precomp": scene["means"]}:
        with pytest.raises(ValueError, match="colors_precomp"):
            render(scene, **changes)
    for changes in {"scales": None}, {"cov3D_precomp": scene["means"].repeat(1, 2)}:
        with pytest.raises(ValueError, match="cov3D_precomp"):
            render(scene, **changes)
