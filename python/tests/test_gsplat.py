"""jit3d.gsplat.rasterization."""

import gc
import inspect
import subprocess
import sys
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from jit3d import fitting, ops
from jit3d.gsplat import rasterization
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
    uniform,
)

VALUES = "means2d", "depths", "conics", "opacities"
both_layouts = pytest.mark.parametrize("packed", [False, True], ids=["unpacked", "packed"])


@pytest.fixture
def scene(device: torch.device) -> Tensors:
    return random_scene(device, cameras=2)


def render(scene: Tensors, function: Any = rasterization, **changes: Any) -> Any:
    return function(**{**scene, "width": WIDTH, "height": HEIGHT, "sh_degree": 1, **changes})


def visible(values: torch.Tensor, meta: dict[str, Any]) -> torch.Tensor:
    """The rows that a packed `meta` has, from either layout."""
    return values if meta["gaussian_ids"] is not None else values[meta["radii"][..., 0] > 0]


def in_front(values: torch.Tensor) -> torch.Tensor:
    """The same rows, from the exact renderer."""
    return values[:, 3:].flatten(0, 1)


def assert_same(scene: Tensors, got: list[torch.Tensor], wanted: list[torch.Tensor]) -> None:
    for ours, exact in zip(got, wanted, strict=True):
        assert_near(ours, exact)
    assert_near(gradients_of(loss_of(*got), scene), gradients_of(loss_of(*wanted), scene))


# ---- Images and gradients ----


@pytest.mark.parametrize("case", GOLDEN_CASES)
def test_golden(shared: Path, device: torch.device, case: str) -> None:
    """These are Inria's results. gsplat's conventions give 70 to 83 dB from them, and gradients a percent apart."""
    scene, golden = golden_scene(shared, case, device)
    width, height = int(golden["width"]), int(golden["height"])
    image, _, meta = render(
        scene,
        width=width,
        height=height,
        scales=scene["scales"] * golden["scale_modifier"],
        sh_degree=int(golden["sh_degree"]),
        backgrounds=golden["background"][None],
        rasterize_mode="antialiased" if golden["antialiasing"] else "classic",
        near_plane=0.2,
        max_alpha=0.99,
        packed=False,
    )
    image = image[0].permute(2, 0, 1)
    assert -10 * (image - golden["image"]).square().mean().log10() >= 70
    meta["means2d"].retain_grad()
    (image * golden["upstream_image"]).sum().backward()
    assert_near(scene["colors"].grad, golden["grad_sh"], 1e-2)
    if "invdepth" not in golden:  # which gsplat lacks, and every other gradient depends on
        assert_near(scene["means"].grad, golden["corrected_grad_means"], 1e-2)
        assert_near(scene["scales"].grad, golden["corrected_grad_scales"], 1e-2)
        assert_near(scene["opacities"].grad, golden["grad_opacities"], 1e-2)
        assert_near(meta["means2d"].grad[0] * image.new_tensor([width, height]) / 2, golden["grad_means2d"], 1e-2)


@both_layouts
def test_images_and_every_gradient(scene: Tensors, packed: bool) -> None:
    scene["backgrounds"] = uniform(7, 2, 3).to(scene["means"].device).requires_grad_()
    image, alphas, _ = render(scene, packed=packed)
    exact = render_exactly(scene)
    wanted = exact["image"] + (1 - exact["alpha"]) * scene["backgrounds"][:, None, None]
    assert_same(scene, [image, alphas], [wanted, exact["alpha"]])
    assert_same(scene, [alphas], [exact["alpha"]])


@both_layouts
def test_intrinsics_get_a_gradient(scene: Tensors, packed: bool) -> None:
    scene["lens"], intrinsics = learnable_lens(scene.pop("Ks"))
    whole = {name: tensor for name, tensor in scene.items() if name != "lens"} | {"Ks": intrinsics}
    (image, _, meta), exact = render(whole, packed=packed), render_exactly(whole)
    assert_same(scene, [image], [exact["image"]])
    assert_same(scene, [visible(meta["means2d"], meta)], [in_front(exact["means2d"])])


@pytest.mark.parametrize("name", ["conics", "opacities", "depths"])
def test_a_gradient_that_would_be_missing_cannot_be_retained(scene: Tensors, name: str) -> None:
    image, _, meta = render(scene, render_mode="RGB+D")
    meta[name].retain_grad()
    with pytest.raises(NotImplementedError, match=name):
        image.sum().backward()


@pytest.mark.parametrize("name", ["viewmats", "Ks"])
def test_a_camera_that_is_not_finite_raises_at_once(scene: Tensors, name: str) -> None:
    scene[name].data[1, 0, 0] = torch.nan
    with pytest.raises(ValueError, match="camera 1"):
        render(scene)


@pytest.mark.parametrize(
    ("name", "entry", "value"),
    [
        ("viewmats", (3, 2), 3),
        ("viewmats", (3, 0), torch.nan),
        ("viewmats", (3, 3), torch.nan),
        ("Ks", (0, 1), 5),
        ("Ks", (1, 0), torch.nan),
        ("Ks", (2, 0), 16),
        ("Ks", (2, 2), torch.inf),
    ],
)
def test_a_matrix_that_is_no_pinhole_camera_raises(
    scene: Tensors, name: str, entry: tuple[int, int], value: float
) -> None:
    scene[name].data[1][entry] = value
    with pytest.raises(ValueError, match=rf"`{name}\[1\]`"):
        render(scene)


def test_rounding_in_the_unread_entries_changes_nothing(scene: Tensors) -> None:
    wanted = render(scene)[0]
    scene["viewmats"].data[:, 3, :3] = 1e-6
    scene["Ks"].data[:, 0, 1] = 1e-3
    scene["Ks"].data[:, 2, 2] = 0.5  # as halving the whole matrix leaves it
    assert torch.equal(render(scene)[0], wanted)


@pytest.mark.parametrize("mode", ["D", "ED", "RGB+D", "RGB+ED"])
def test_depth(scene: Tensors, mode: str) -> None:
    exact = render_exactly(scene)
    depth = exact["depth"] / exact["alpha"].clamp(min=1e-10) if mode.endswith("ED") else exact["depth"]
    wanted = torch.cat((exact["image"], depth), -1) if "RGB" in mode else depth
    assert_same(scene, [render(scene, render_mode=mode)[0]], [wanted])


@pytest.mark.parametrize("shape", [(40, 3), (2, 40, 3)], ids=["shared", "per_camera"])
def test_ready_colours(scene: Tensors, shape: tuple[int, ...]) -> None:
    scene["colors"] = uniform(8, *shape).to(scene["means"].device).requires_grad_()
    scene["backgrounds"] = scene["means"].new_tensor([0.1, 0.7, 0.4]).requires_grad_()
    exact = render_exactly(scene)
    wanted = exact["image"] + (1 - exact["alpha"]) * scene["backgrounds"]
    assert_same(scene, [render(scene, sh_degree=None)[0]], [wanted])


@pytest.mark.parametrize("eps2d", [0.0, 0.7])
def test_antialiased_covariances(scene: Tensors, eps2d: float) -> None:
    covars = covariances_of(scene)
    image = render(scene, quats=None, scales=None, covars=covars, eps2d=eps2d, rasterize_mode="antialiased")[0]
    assert_same(scene, [image], [render_exactly(scene, eps2d, antialiased=True)["image"]])


def test_an_eps2d_too_small_for_float32_is_zero(scene: Tensors) -> None:
    tiny, zero, usual = (render(scene, eps2d=eps2d)[0] for eps2d in (1e-50, 0, 0.3))
    assert torch.equal(tiny, zero) and not torch.equal(tiny, usual)


@pytest.mark.parametrize("negated", ["viewmats", "Ks"])
def test_a_negated_axis_mirrors_the_image(scene: Tensors, negated: str) -> None:
    scene["Ks"][:, 1, 2] = HEIGHT / 2
    mirrored = scene[negated].detach().clone()
    mirrored[:, 1, 1 if negated == "Ks" else slice(None)] *= -1
    assert_near(render(scene, **{negated: mirrored})[0].flip(1), render(scene)[0])


def test_planes_and_radius_clip(scene: Tensors) -> None:
    whole = render(scene, packed=False)[2]
    kept = render(scene, packed=False, near_plane=3.5, far_plane=4.5, radius_clip=6)[2]["radii"][..., 0] > 0
    assert kept.any() and torch.equal(kept, ((whole["depths"] - 4).abs() <= 0.5) & (whole["radii"].amax(-1) > 6))
    assert not render(scene, far_plane=0)[1].any()
    scene["means"].data[5] = scene["viewmats"][0].inverse()[:3] @ scene["means"].new_tensor([0, 0, 0.005, 1])
    assert [bool(render(scene, packed=False, near_plane=near)[2]["radii"][0, 5, 0]) for near in (0, 0.01)] == [1, 0]


@both_layouts
@pytest.mark.parametrize("count", [0, 3], ids=["none", "none_visible"])
def test_nothing_to_draw(device: torch.device, count: int, packed: bool) -> None:
    scene = random_scene(device, count, cameras=2)
    image, alphas, meta = render(scene, packed=packed)
    assert not image.any() and not alphas.any() and meta["means2d"].shape == ((0, 2) if packed else (2, count, 2))
    assert not any(gradient.any() for gradient in gradients_of(loss_of(image, meta["depths"]), scene).values())


def test_sparse_gradients(scene: Tensors) -> None:
    wanted = gradients_of(loss_of(render(scene)[0]), scene)
    loss_of(render(scene, sparse_grad=True)[0]).backward()
    for name in "means", "quats", "scales":
        gradient: Any = scene[name].grad
        assert gradient.coalesce().indices().tolist() == [list(range(3, 40))]
        assert_near(gradient.to_dense(), wanted[name])


# ---- meta ----


@both_layouts
def test_meta(scene: Tensors, packed: bool) -> None:
    meta = render(scene, packed=packed, rasterize_mode="antialiased")[2]
    exact = render_exactly(scene, antialiased=True)
    for name in VALUES:
        assert_near(visible(meta[name], meta), in_front(exact[name]), 1e-5, name)
    assert meta["radii"].dtype == torch.int32 and meta["radii"].shape == ((74, 2) if packed else (2, 40, 2))
    assert (meta["width"], meta["height"], meta["n_cameras"]) == (WIDTH, HEIGHT, 2)
    if packed:
        assert meta["camera_ids"].tolist() == [0] * 37 + [1] * 37
        assert meta["gaussian_ids"].tolist() == 2 * list(range(3, 40))
    else:
        assert not any(meta[name][:, :3].any() for name in VALUES)


@both_layouts
def test_one_radius_is_three_deviations_along_the_major_axis(scene: Tensors, packed: bool) -> None:
    meta, conics = render(scene, packed=packed, one_radius=True)[2], in_front(render_exactly(scene)["conics"])
    least = torch.linalg.eigvalsh(conics[:, [0, 1, 1, 2]].view(-1, 2, 2))[:, 0]
    assert meta["radii"].shape == ((74,) if packed else (2, 40))
    assert meta["radii"][meta["radii"] > 0].tolist() == (3 * least.rsqrt()).ceil().tolist()


@both_layouts
@pytest.mark.parametrize("one_radius", [False, True])
def test_tiles_per_gauss(scene: Tensors, packed: bool, one_radius: bool) -> None:
    meta = render(scene, packed=packed, one_radius=one_radius, tile_size=5)[2]
    radii = meta["radii"][..., None] if one_radius else meta["radii"]
    grid = radii.new_tensor([meta["tile_width"], meta["tile_height"]])
    first, end = ((meta["means2d"] - radii) / 5).floor(), ((meta["means2d"] + radii) / 5).ceil()
    assert meta["tiles_per_gauss"].tolist() == (end.minimum(grid) - first.clamp(min=0)).prod(-1).tolist()


@both_layouts
def test_losses_on_meta(scene: Tensors, packed: bool) -> None:
    image, _, meta = render(scene, packed=packed)
    exact = render_exactly(scene)
    for name in "means2d", "depths", "opacities":
        got, wanted = visible(meta[name], meta), in_front(exact[name])
        assert_same(scene, [got], [wanted])
        assert_same(scene, [image, got], [exact["image"], wanted])


def test_losses_without_a_gradient_raise(scene: Tensors) -> None:
    for name in "conics", "opacities":
        with pytest.raises(NotImplementedError, match=name):
            render(scene, rasterize_mode="antialiased")[2][name].sum().backward()


@both_layouts
def test_centre_gradients(scene: Tensors, packed: bool) -> None:
    """The absolute gradient of two pixels is the sum of the magnitudes of theirs."""
    image, _, meta = render(scene, packed=packed, absgrad=True)
    means2d, pixels = meta["means2d"], [(slice(None), 12, 17), (slice(None), 15, 22)]
    means2d.retain_grad()
    torch.stack([image[pixel] for pixel in pixels]).sum().backward()

    exact = render_exactly(scene)
    each = [torch.autograd.grad(exact["image"][at].sum(), exact["means2d"], retain_graph=True)[0] for at in pixels]
    assert_near(visible(means2d.grad, meta), in_front(each[0] + each[1]))
    assert_near(visible(means2d.absgrad, meta), in_front(each[0].abs() + each[1].abs()))


@pytest.mark.parametrize("options", [{"packed": False}, {"packed": True, "sparse_grad": True}])
def test_a_second_derivative_raises(scene: Tensors, options: dict[str, bool]) -> None:
    loss = render(scene, **options)[0].sum()
    gradients = torch.autograd.grad(loss, (scene["opacities"], scene["means"]), create_graph=True)
    assert_near(gradients[1].to_dense(), torch.autograd.grad(loss, scene["means"], retain_graph=True)[0].to_dense())
    with pytest.raises(NotImplementedError, match="differentiate twice"):
        (loss + gradients[0].square().sum()).backward()


def test_a_step_leaves_no_cycle(scene: Tensors) -> None:
    gc.disable()
    try:
        image, alphas, meta = render(scene, absgrad=True)
        meta["means2d"].retain_grad()
        image.sum().backward()
        results = [weakref.ref(tensor) for tensor in (image, meta["means2d"], meta["radii"])]
        del image, alphas, meta
        assert [result() for result in results] == [None] * 3
    finally:
        gc.enable()


# ---- Living with torch ----


def test_without_gradients(scene: Tensors) -> None:
    with torch.no_grad():
        image, _, meta = render(scene, absgrad=True)
    assert torch.equal(image, render(scene)[0]) and not image.requires_grad and not meta["means2d"].requires_grad


def test_only_the_colours_are_trained(scene: Tensors) -> None:
    frozen = {name: tensor if name == "colors" else tensor.detach() for name, tensor in scene.items()}
    assert_same(frozen, [render(frozen)[0]], [render_exactly(frozen)["image"]])


def test_in_place_edits_and_layouts(scene: Tensors) -> None:
    transposed = {name: tensor.mT.contiguous().mT for name, tensor in scene.items() if tensor.dim() > 1}
    image, alphas, _ = render({**scene, **transposed})
    exact = render_exactly(scene)
    assert_same(scene, [image.clamp_(0, 0.3), alphas.mul_(2)], [exact["image"].clamp(0, 0.3), 2 * exact["alpha"]])


def test_autocast_and_compile(scene: Tensors, device: torch.device) -> None:
    def model(colours: torch.Tensor) -> Any:
        return render(scene, colors=colours * 2)[0].square()

    colours = scene["colors"].bfloat16()
    with torch.autocast(device.type, torch.bfloat16):
        got = torch.compile(model, backend="aot_eager")(colours)
    wanted = model(colours.float())
    assert torch.equal(got, wanted)
    assert_near(gradients_of(loss_of(got), scene)["means"], gradients_of(loss_of(wanted), scene)["means"])


@pytest.mark.usefixtures("deterministic")
def test_deterministic(scene: Tensors) -> None:
    first, second = (gradients_of(loss_of(render(scene)[0]), scene) for _ in range(2))
    assert all(first[name].any() and torch.equal(first[name], second[name]) for name in first)


def test_the_example_fits_its_images() -> None:
    example = Path(__file__).parents[2] / "examples" / "fit_gaussians.py"
    output = subprocess.check_output([sys.executable, example, "--size", "32", "--steps", "100"], text=True)
    first, *_, last = (line.split() for line in output.splitlines())
    assert int(last[3]) > int(first[3]) and float(last[5]) < 0.4 * float(first[5]), output


# ---- Harmonics and batches ----


def shaded(scene: Tensors, degree: int) -> Tensors:
    """With each camera's colours ready, from the operator that has harmonics alone."""
    directions = scene["means"] - scene["viewmats"].inverse()[:, None, :3, 3]
    coefficients = scene["colors"].expand(len(directions), -1, -1, -1)
    return scene | {"colors": (fitting.harmonics(degree, directions, coefficients) + 0.5).clamp(min=0)}


@pytest.mark.slow
def test_harmonics_of_degree_4(scene: Tensors) -> None:
    scene["colors"] = uniform(7, 40, 25, 3).to(scene["means"].device).requires_grad_()
    assert_same(scene, [render(scene, sh_degree=4)[0]], [render_exactly(shaded(scene, 4))["image"]])


@both_layouts
def test_harmonics_for_each_camera(scene: Tensors, packed: bool) -> None:
    scene["colors"] = uniform(7, 2, 40, 4, 3).to(scene["means"].device).requires_grad_()
    image, _, meta = render(scene, packed=packed)
    exact = render_exactly(shaded(scene, 1))
    assert_same(scene, [image, visible(meta["means2d"], meta)], [exact["image"], in_front(exact["means2d"])])


def joined(scene: Tensors) -> torch.Tensor:
    return torch.cat(scene["colors"].split([1, 3], 1), 1)


@both_layouts
@pytest.mark.parametrize("degree", [0, 1])
def test_harmonics_that_were_joined_for_the_step(device: torch.device, degree: int, packed: bool) -> None:
    scene = random_scene(device, count=200)
    scene["means"].detach()[0] = torch.nan
    images = [render(scene, colors=sh, sh_degree=degree, packed=packed)[0] for sh in (joined(scene), scene["colors"])]
    assert torch.equal(*images)
    assert_near(*(gradients_of(loss_of(image), scene) for image in images), 1e-5)


def test_joined_harmonics_are_freed_before_their_gradient_is_made(
    device: torch.device, monkeypatch: pytest.MonkeyPatch
) -> None:
    scene, spread, were_freed = random_scene(device), ops.splat_harmonics_gradient, []
    sh = joined(scene)
    image, storage = render(scene, colors=sh)[0], StorageWeakRef(sh.untyped_storage())
    del sh

    def watched(**arguments: Any) -> torch.Tensor:
        were_freed.append(storage.expired())
        return spread(**arguments)

    monkeypatch.setattr(ops, "splat_harmonics_gradient", watched)
    for keeps in True, False:
        image.sum().backward(retain_graph=keeps)
    assert were_freed == [False, True]


@pytest.mark.skipif(torch.__version__ < "2.8", reason="torch does not tell of its hooks")
def test_joined_harmonics_may_change_where_torch_allows_it(device: torch.device) -> None:
    scene = random_scene(device)
    expected = gradients_of(loss_of(render(scene)[0]), scene)
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        sh = joined(scene)
        image = render(scene, colors=sh)[0]
        sh.mul_(2)
        assert_near(gradients_of(loss_of(image), scene), expected, 1e-5)


def test_a_second_derivative_through_joined_harmonics_raises(device: torch.device) -> None:
    scene = random_scene(device)
    image = render(scene, colors=joined(scene))[0]
    for of, by in ("means", "colors"), ("colors", "means"):
        (gradient,) = torch.autograd.grad(image.sum(), scene[of], create_graph=True)
        with pytest.raises(NotImplementedError, match="twice"):
            torch.autograd.grad(gradient.sum(), scene[by], allow_unused=True)


def test_harmonics_in_half_precision(scene: Tensors) -> None:
    halves = scene["colors"].detach().half().requires_grad_()
    scene["colors"].data.copy_(halves.detach())
    got, wanted = render(scene, colors=halves)[0], render(scene)[0]
    assert torch.equal(got, wanted)
    assert_near(torch.autograd.grad(loss_of(got), halves)[0], gradients_of(loss_of(wanted), scene)["colors"], 1e-3)


@both_layouts
@pytest.mark.parametrize("colours", [(40, 4, 3), (2, 40, 4, 3), (40, 3), (2, 40, 3)], ids=str)
def test_a_batch_is_its_scenes_one_by_one(scene: Tensors, packed: bool, colours: tuple[int, ...]) -> None:
    device, options = scene["means"].device, {"packed": packed, "sh_degree": 1 if colours[-2] == 4 else None}
    scene |= {"colors": uniform(7, *colours).to(device), "backgrounds": uniform(8, 2, 3).to(device)}
    batch = {name: torch.stack([each, each, each])[:, None].detach() for name, each in scene.items()}
    for name in "means", "scales", "opacities", "colors", "backgrounds":
        batch[name] *= uniform(9, *batch[name].shape, low=0.8).to(device)
    batch["viewmats"][1, ..., 0, 3] += 0.3
    batch = {name: tensor.requires_grad_() for name, tensor in batch.items()}
    image, alpha, meta = render(batch, **options)
    images, alphas, metas = zip(
        *[render({name: tensor[i, 0] for name, tensor in batch.items()}, **options) for i in range(3)], strict=True
    )

    def joined(values: Sequence[torch.Tensor], packed: bool = packed) -> torch.Tensor:
        return torch.cat(values) if packed else torch.stack(values)[:, None]

    whole = {name: joined([each[name] for each in metas]) for name in ("radii", *VALUES)}
    assert_near(meta, whole, 0)
    assert meta["n_batches"] == 3 and meta["n_cameras"] == 2
    if packed:
        assert_near(meta, {name: joined([each[name] for each in metas]) for name in ("camera_ids", "gaussian_ids")}, 0)
        assert meta["batch_ids"].tolist() == [i for i, each in enumerate(metas) for _ in each["batch_ids"]]
    got, wanted = [image, alpha], [joined(images, False), joined(alphas, False)]
    assert_same(batch, [*got, meta["depths"]], [*wanted, whole["depths"]])
    of_centres = torch.autograd.grad(loss_of(*wanted), [each["means2d"] for each in metas])
    assert_near(torch.autograd.grad(loss_of(*got), meta["means2d"])[0], joined(of_centres))


# ---- Bad input ----


def test_a_bad_camera_of_a_batch_is_named(scene: Tensors) -> None:
    batch = {name: torch.stack([tensor] * 3).detach() for name, tensor in scene.items()}
    batch["viewmats"][2, 1, 3, 0] = 1
    with pytest.raises(ValueError, match=r"`viewmats\[2, 1\]` ends in"):
        render(batch)


@pytest.mark.parametrize("name", ["means", "quats", "scales", "opacities", "colors", "viewmats", "Ks", "backgrounds"])
def test_bad_tensors_are_named(scene: Tensors, name: str) -> None:
    good = scene.get(name, scene["means"][:2])
    for bad in good.double(), good[..., None, None], good.to("meta"), good.tolist():
        with pytest.raises((TypeError, ValueError), match=f"`{name}`"):
            render(scene, **{name: bad})


def test_bad_options_are_named(scene: Tensors) -> None:
    given = scene["means"]
    unsupported: dict[str, object] = {
        "camera_model": "ftheta",
        "render_mode": "RGB-d",
        "global_z_order": False,
    }
    unsupported |= dict.fromkeys(("distributed", "with_ut", "with_eval3d", "return_normals"), True)
    unsupported |= dict.fromkeys(("rays", "lidar_coeffs", "external_distortion_coeffs", "ut_params"), given)
    unsupported |= dict.fromkeys(("extra_signals", "extra_signals_sh_degree", "renderer_config"), given)
    distortions = dict.fromkeys(("radial_coeffs", "tangential_coeffs", "thin_prism_coeffs", "ftheta_coeffs"), given)
    shutter = {"rolling_shutter": 0, "viewmats_rs": given}
    for name, bad in {**unsupported, **distortions, **shutter, "colors": scene["colors"][..., :2]}.items():
        with pytest.raises(NotImplementedError, match=f"`{name}`"):
            render(scene, **{name: bad})
    numbers = dict.fromkeys(("width", "height", "near_plane", "far_plane", "radius_clip", "eps2d", "tile_size"), -1)
    for name, bad in {**numbers, "sh_degree": 2, "max_alpha": 1, "render_mode": "N", "rasterize_mode": "mip"}.items():
        with pytest.raises(ValueError, match=f"`{name}`"):
            render(scene, **{name: bad})
    with pytest.raises(ValueError, match="`camera_model`"):
        render(scene, camera_model="orthographic")
    with pytest.raises(ValueError, match="`sparse_grad`"):
        render(scene, sparse_grad=True, packed=False)
    with pytest.raises(ValueError, match="`absgrad`"):
        render(scene, colors=given.repeat(1, 43), sh_degree=None, absgrad=True)


# ---- With gsplat itself ----


def test_the_signature_is_gsplats(scene: Tensors) -> None:
    theirs = inspect.signature(pytest.importorskip("gsplat").rasterization).parameters
    ours = inspect.signature(rasterization).parameters
    assert list(ours)[: len(theirs)] == list(theirs)
    assert [name for name in theirs if ours[name].default != theirs[name].default] == ["rolling_shutter"]
    assert render(scene, rolling_shutter=theirs["rolling_shutter"].default)[0].any()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["ortho", "fisheye"])
def test_camera_models_follow_gsplats_reference(scene: Tensors, model: str) -> None:
    project = getattr(pytest.importorskip("gsplat.cuda._torch_impl"), f"_{model}_proj")
    scene["viewmats"].data[:, 2, 3] -= 2.2  # out to 60 degrees
    scene["Ks"][:, 0, 0], scene["Ks"][:, 1, 1] = 11.5, 9
    scene["lens"], intrinsics = learnable_lens(scene.pop("Ks"))
    whole = {name: tensor for name, tensor in scene.items() if name != "lens"} | {"Ks": intrinsics}
    image, _, meta = render(whole, camera_model=model, render_mode="RGB+D")
    exact = render_exactly(whole, project=lambda *arguments: project(*arguments, WIDTH, HEIGHT))
    assert_near(meta["conics"], in_front(exact["conics"]))
    assert_same(scene, [image], [torch.cat((exact["image"], exact["depth"]), -1)])
    assert_same(scene, [meta["means2d"]], [in_front(exact["means2d"])])


@both_layouts
@pytest.mark.parametrize("absgrad", [False, True], ids=["signed", "absgrad"])
def test_default_strategy_trains(scene: Tensors, packed: bool, absgrad: bool) -> None:
    strategy = pytest.importorskip("gsplat").DefaultStrategy(
        refine_start_iter=0, refine_every=8, refine_scale2d_stop_iter=10, grow_grad2d=1e-3, absgrad=absgrad
    )
    torch.manual_seed(0)
    scene["viewmats"].requires_grad_(False)
    target = render(scene)[0].detach()
    start = {name: scene[name].detach()[:12] for name in ("means", "quats", "scales", "opacities", "colors")}
    start.update(scales=start["scales"].log(), opacities=start["opacities"].logit())
    params = {name: torch.nn.Parameter(tensor.clone()) for name, tensor in start.items()}
    optimizers = {name: torch.optim.Adam([tensor], lr=0.03) for name, tensor in params.items()}
    strategy.check_sanity(params, optimizers)
    state, losses = strategy.initialize_state(), []
    for step in range(30):
        activated = {"scales": params["scales"].exp(), "opacities": params["opacities"].sigmoid()}
        image, _, meta = render({**scene, **params, **activated}, packed=packed, absgrad=absgrad)
        strategy.step_pre_backward(params, optimizers, state, step, meta)
        loss = (image - target).abs().mean()
        loss.backward()
        for optimizer in optimizers.values():
            optimizer.step()
            optimizer.zero_grad()
        strategy.step_post_backward(params, optimizers, state, step, meta, packed=packed)
        losses.append(loss.item())
    assert len(params["means"]) > 12 and losses[-1] < 0.6 * losses[0]


@pytest.mark.gpu
@both_layouts
@pytest.mark.parametrize("mode", ["classic", "antialiased"])
def test_gsplat_agrees(device: torch.device, packed: bool, mode: str) -> None:
    """Some Gaussians are off the screen, past the Jacobian's limit or at the limit on alpha."""
    gsplat = pytest.importorskip("gsplat")
    if pytest.importorskip("gsplat.cuda._backend")._C is None:
        pytest.skip("needs gsplat's CUDA extension")
    scene = random_scene(device, count=3000, cameras=2)
    with torch.no_grad():
        scene["Ks"][:, :2] *= 8
        scene["means"][:, :2] *= 3
        scene["scales"][100:] *= 0.3
        scene["quats"] *= 2
        scene["opacities"][::7] = 1
    if not packed:  # there gsplat 1.5.3 takes no background
        scene["backgrounds"] = uniform(7, 2, 3).to(device).requires_grad_()
    options = {"width": 8 * WIDTH, "height": 8 * HEIGHT, "render_mode": "RGB+D", "absgrad": True}

    ours, theirs = (
        render(scene, function, packed=packed, rasterize_mode=mode, **options)
        for function in (rasterization, gsplat.rasterization)
    )
    # On a few pixels, rounding decides whether a sample is blended. Those stay out of the loss.
    agrees = (ours[0] - theirs[0]).abs().amax(-1, keepdim=True) <= 1e-4
    assert agrees.float().mean() >= 0.999

    def results(image: torch.Tensor, alphas: torch.Tensor, meta: dict[str, Any]) -> tuple[Tensors, Tensors]:
        gradients = gradients_of(loss_of(image * agrees, alphas * agrees), {**scene, "means2d": meta["means2d"]})
        gradients.update(means2d=visible(gradients["means2d"], meta), absgrad=visible(meta["means2d"].absgrad, meta))
        values = {name: visible(meta[name], meta).float() for name in (*VALUES, "radii")}
        ids = {name: meta[name].float() for name in ("camera_ids", "gaussian_ids") if packed}
        return {"image": image, "alphas": alphas, **values, **ids}, gradients

    (values, gradients), (their_values, their_gradients) = results(*ours), results(*theirs)
    assert (values.pop("radii") - their_values.pop("radii")).abs().max() <= 1  # a radius may round either way
    assert_near(values, their_values, 1e-4)
    assert_near(gradients, their_gradients, 1e-3)
