"""The rasterizer under JAX's transformations, against a dense renderer in jax.numpy and against Inria's recordings."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

jax = pytest.importorskip("jax")

import jax.numpy as jnp  # noqa: E402

from jit3d.jax import pack_camera, rasterize  # noqa: E402

WIDTH, HEIGHT, COUNT = 45, 34, 40
INTRINSICS = np.array([[50, 0, 21], [0, 55, 18], [0, 0, 1]], np.float32)
UPSTREAM = np.random.default_rng(1).normal(size=(3, HEIGHT, WIDTH)).astype(np.float32)
EVERY_INPUT = tuple(range(6))
ON_HOST = os.environ.get("JIT3D_BACKEND") == "host"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not ON_HOST and jax.default_backend() != "gpu", reason="JAX does not have the GPU"),
]

render = functools.partial(rasterize, width=WIDTH, height=HEIGHT, pair_capacity=1000)


def pose(angle):
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, 0, sin, 0.1], [0, 1, 0, -0.2], [-sin, 0, cos, 4]], np.float32)


@pytest.fixture(scope="module")
def scene():
    """Faint and near the axis, so that no limit of the rasterizer's applies."""
    random = np.random.default_rng(0)
    quats = random.normal(size=(COUNT, 4))
    arrays = (
        random.uniform(-0.8, 0.8, (COUNT, 3)),
        random.uniform(0.05, 0.3, (COUNT, 3)),
        quats / np.linalg.norm(quats, axis=1, keepdims=True),
        random.uniform(0.05, 0.2, COUNT),
        random.normal(0, 0.5, (COUNT, 4, 3)),
        pack_camera(pose(0.3), INTRINSICS),
    )
    return tuple(jnp.asarray(array, jnp.float32) for array in arrays)


def dense_image(means, scales, quats, opacities, sh, camera):
    """Every Gaussian at every pixel, for harmonics of degree 1."""
    rotation, (focal, centre) = camera[:9].reshape(3, 3), camera[12:16].reshape(2, 2)
    seen = means @ rotation.T + camera[9:12]
    slope, z = seen[:, :2] / seen[:, 2:], seen[:, 2]
    cross = jnp.cross(quats[:, None, 1:], jnp.eye(3)).mT
    axes = (jnp.eye(3) + 2 * quats[:, :1, None] * cross + 2 * cross @ cross) * scales[:, None]
    jacobian = (jnp.eye(2, 3) - slope[:, :, None] * jnp.eye(3)[2]) * focal[:, None] / z[:, None, None]
    footprint = jacobian @ rotation @ axes
    conic = jnp.linalg.inv(footprint @ footprint.mT + 0.3 * jnp.eye(2))
    gap = jnp.stack(jnp.meshgrid(jnp.arange(WIDTH), jnp.arange(HEIGHT)), -1)[:, :, None] + 0.5 - focal * slope - centre
    alpha = opacities * jnp.exp(-jnp.einsum("hwni,nij,hwnj->hwn", gap, conic, gap) / 2)
    ray = means - camera[16:19]
    ray = (ray / jnp.linalg.norm(ray, axis=1, keepdims=True))[:, [1, 2, 0]] * jnp.array([-1, 1, -1])
    colours = jnp.maximum(0.5 + 0.2820947918 * sh[:, 0] + 0.4886025119 * jnp.einsum("nk,nkc->nc", ray, sh[:, 1:]), 0)
    order = jnp.argsort(z)
    alpha = jnp.where(alpha < 1 / 255, 0, alpha)[..., order]
    return jnp.einsum("hwn,nc->chw", alpha * jnp.cumprod(1 - alpha, -1) / (1 - alpha), colours[order])


def loss(*scene, **options):
    return (render(*scene, **options).image * UPSTREAM).sum()


def assert_close(actual, expected, tolerance=1e-4):
    """By the relative L2 error of each array."""
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.shape == theirs.shape and np.linalg.norm(theirs) > 0
        assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)


@pytest.fixture(scope="module")
def expected(scene):
    """The image, and the gradients of `loss`. From the CPU, whose products are full float32."""

    @jax.jit
    def image_and_gradients(*scene):
        image, pull_back = jax.vjp(dense_image, *scene)
        return image, pull_back(UPSTREAM)

    return jax.device_get(image_and_gradients(*jax.device_put(scene, jax.devices("cpu")[0])))


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_the_image_and_every_gradient(scene, expected, wrap):
    image, radii, stats, inverse_depth = wrap(render)(*scene)
    assert_close(image, expected[0])
    assert radii.shape == (COUNT,) and (radii > 0).all() and inverse_depth is None
    assert stats.dtype == radii.dtype == np.int32 and stats[0] >= COUNT and stats[1] == 0
    assert_close(wrap(jax.grad(loss, EVERY_INPUT))(*scene), expected[1])


def test_alpha_and_depth_are_blended_as_colours_are(scene):
    def as_colours(means, scales, quats, opacities, sh, camera):
        depths = (means @ camera[6:9] + camera[11])[:, None]
        colours = jnp.concatenate([jnp.ones_like(depths), depths, depths], 1)
        sh = jnp.zeros_like(sh).at[:, 0].set((colours - 0.5) / 0.2820947918)
        return dense_image(means, scales, quats, opacities, sh, camera)[:2]

    def planes(*scene):
        rendering = render(*scene, alpha=True, depth=True)
        return jnp.stack([rendering.alpha, rendering.depth])

    got, pull_back = jax.vjp(planes, *scene)
    wanted, pull_back_exactly = jax.vjp(as_colours, *jax.device_put(scene, jax.devices("cpu")[0]))
    assert_close((got, pull_back(UPSTREAM[:2])[:4]), (wanted, pull_back_exactly(UPSTREAM[:2])[:4]))


@pytest.mark.parametrize(("model", "across"), [("ortho", 0.2), ("fisheye", np.arctan2(0.2, 0.5))])
def test_a_camera_model_places_a_gaussian(model, across):
    def centre(means, means2d):
        ball = jnp.full((1, 3), 0.025), jnp.array([[1.0, 0, 0, 0]]), jnp.ones(1) / 2, jnp.ones((1, 1, 3))
        camera = pack_camera(np.eye(4), np.array([[30, 0, 21], [0, 30, 18], [0, 0, 1]]))
        alpha = render(means, *ball, camera, means2d=means2d, camera_model=model, alpha=True).alpha
        return (alpha * (jnp.arange(WIDTH) + 0.5)).sum() / alpha.sum()

    place, (of_mean, of_pixel) = jax.value_and_grad(centre, (0, 1))(jnp.array([[0.2, 0, 0.5]]), jnp.zeros((1, 2)))
    assert place == pytest.approx(21 + 30 * across, abs=0.02)
    slopes = (30, 0, 0) if model == "ortho" else np.array([0.5, 0, -0.2]) * 30 / 0.29
    np.testing.assert_allclose(of_mean[0] / of_pixel[0, 0], slopes, rtol=0.01, atol=0.01)


def test_grad_outside_jit_of_one_input_and_under_remat(scene, expected):
    assert_close(jax.grad(jax.jit(loss), 3)(*scene), expected[1][3])
    assert_close(jax.jit(jax.grad(jax.checkpoint(loss), 4))(*scene), expected[1][4])


def test_one_jitted_function_differentiated_by_one_input_after_another(scene, expected):
    jitted = jax.jit(loss)
    for index in 0, 4, 0:
        assert_close(jax.grad(jitted, index)(*scene), expected[1][index])
        assert_close(jax.grad(jax.checkpoint(jitted), index)(*scene), expected[1][index])
    assert_close(
        jax.grad(lambda sh: jax.vmap(lambda sh: jitted(*scene[:4], sh, scene[5]))(sh[None])[0])(scene[4]),
        expected[1][4],
    )


def test_vmap_over_cameras(scene):
    cameras = jax.vmap(pack_camera, (0, None))(np.stack([pose(angle) for angle in (-0.4, 0, 0.5)]), INTRINSICS)
    step = jax.jit(jax.value_and_grad(lambda means, camera: loss(means, *scene[1:5], camera)))
    each = jax.tree.map(lambda *parts: np.stack(parts), *(step(scene[0], camera) for camera in cameras))
    assert_close(jax.vmap(step, (None, 0))(scene[0], cameras), each)

    def total(means):
        return jax.vmap(lambda camera: loss(means, *scene[1:5], camera))(cameras).sum()

    assert_close(jax.jit(jax.grad(total))(scene[0]), each[1].sum(0))


def test_a_scanned_descent_lowers_the_loss(scene, expected):
    def error(sh):
        return jnp.square(render(*scene[:4], sh, scene[5]).image - expected[0]).sum()

    def descend(sh, _):
        value, gradient = jax.value_and_grad(error)(sh)
        return sh - gradient, value

    errors = jax.lax.scan(descend, jnp.zeros_like(scene[4]), length=10)[1]
    assert errors[-1] < errors[0] / 5


def is_nan(arrays):
    return all(np.isnan(array).all() for array in jax.tree.leaves(arrays))


def test_overflow_gives_nan_and_the_capacity_needed(scene, expected):
    needed = int(render(*scene).stats[0])
    assert_close(render(*scene, pair_capacity=needed).image, expected[0])
    image, _, stats, inverse_depth = render(*scene, pair_capacity=needed - 1, inverse_depth=True)
    assert stats.tolist() == [needed, 1] and is_nan([image, inverse_depth])

    def short_of_pairs(scene, extras):  # linear, so that the gradient of the image is finite
        return loss(*scene, **extras, pair_capacity=needed - 1)

    extras = {"background": jnp.ones(3), "means2d": jnp.zeros((COUNT, 2))}
    assert is_nan(jax.jit(jax.value_and_grad(short_of_pairs, (0, 1)))(scene, extras))


def test_a_camera_that_is_not_finite_or_has_no_focal_length_gives_nan(scene):
    step = jax.jit(jax.value_and_grad(loss, EVERY_INPUT))
    for entry in range(19):
        camera = np.array(scene[5])
        camera[entry] = [np.nan, np.inf, -np.inf][entry % 3]
        assert is_nan(step(*scene[:5], camera)), entry
    assert is_nan(step(*scene[:5], scene[5].at[13].set(0)))


def test_a_good_step_passes_debug_nans(scene, expected):
    with jax.debug_nans():
        assert_close(jax.grad(loss)(*scene[:5], pack_camera(pose(0.3), INTRINSICS)), expected[1][0])


def test_the_gradient_of_the_intrinsics(scene, expected):
    def through_the_lens(intrinsics, *gaussians):
        return loss(*gaussians, pack_camera(pose(0.3), intrinsics))

    step, entries = jax.jit(jax.value_and_grad(through_the_lens)), ([0, 1, 0, 1], [0, 1, 2, 2])
    assert_close(np.asarray(step(INTRINSICS, *scene[:5])[1])[entries], expected[1][5][12:16])

    # Differences need Gaussians so wide that no pixel crosses the least alpha.
    wide = scene[0], scene[1] + 2, scene[2], scene[3] / 2, scene[4]
    nudges = np.zeros((4, 3, 3), np.float32)
    nudges[(range(4), *entries)] = 0.5
    differences = [step(INTRINSICS + nudge, *wide)[0] - step(INTRINSICS - nudge, *wide)[0] for nudge in nudges]
    assert_close(np.asarray(step(INTRINSICS, *wide)[1])[entries], np.array(differences), 1e-3)


def test_the_gradient_of_the_background(scene, expected):
    """The image is linear in it, so differences are exact."""
    background = jnp.array([0.2, 0.5, 0.9])
    step = jax.jit(jax.value_and_grad(lambda background: loss(*scene, background=background)))
    value, gradient = step(background)
    assert_close(gradient, np.array([step(background + unit)[0] - value for unit in jnp.eye(3)]))
    together = jax.grad(lambda scene, background: loss(*scene, background=background), (0, 1))(scene, background)
    assert_close(together, (jax.grad(loss, EVERY_INPUT)(*scene, background=background), gradient))


def test_forward_mode_and_second_derivatives_raise(scene):
    def by(name):
        arrays = dict(zip(("means", "scales", "quats", "opacities", "sh", "camera"), scene, strict=True))
        arrays |= {"background": jnp.ones(3), "means2d": jnp.zeros((COUNT, 2))}
        return (lambda array: loss(**arrays | {name: array})), arrays[name]

    for function, array in map(by, ["means", "camera", "means2d"]):
        with pytest.raises(TypeError, match="forward-mode"):
            jax.jvp(function, [array], [array])
        for outer in jax.jacfwd, jax.jacrev:
            with pytest.raises(NotImplementedError, match="no second derivative"):
                outer(jax.grad(function))(array)
    image, pull_back = jax.vjp(lambda means: render(means, *scene[1:]).image, scene[0])
    with pytest.raises(NotImplementedError, match="no second derivative"):
        jax.jvp(pull_back, [image], [image])
    with pytest.raises(NotImplementedError, match="no second derivative"):
        jax.grad(lambda means: jax.grad(lambda colour: loss(means, *scene[1:], background=colour))(jnp.ones(3)).sum())(
            scene[0]
        )


def test_the_tangent_of_a_background_is_right(scene):
    def image(colour):
        return render(*scene, background=colour).image

    black, white = jnp.zeros(3), jnp.ones(3)
    np.testing.assert_allclose(jax.jvp(image, [black], [white])[1], image(white) - image(black), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "entry", "value"),
    [
        ("intrinsics", (0, 1), 0.1),
        ("intrinsics", (1, 0), 0.1),
        ("intrinsics", (2, 0), 0.01),
        ("intrinsics", (2, 2), 2),
        ("intrinsics", (0, 2), np.inf),
        ("world_to_camera", (3, 2), 1),
        ("world_to_camera", (3, 3), 2),
        ("world_to_camera", (1, 3), np.nan),
    ],
)
def test_a_matrix_that_the_camera_cannot_hold(name, entry, value):
    matrices = {"world_to_camera": np.vstack([pose(0.3), [0, 0, 0, 1]]), "intrinsics": INTRINSICS.copy()}
    matrices[name][entry] = value
    with pytest.raises(ValueError, match=f"`{name}` is"):
        pack_camera(**matrices)
    assert is_nan(jax.jit(pack_camera)(**matrices))
    assert is_nan(pack_camera(**jax.device_put(matrices)))


def test_the_position_of_a_camera_that_also_scales():
    camera_to_world = np.linalg.inv(np.vstack([pose(0.3) @ np.diag([2, 3, 0.5, 1]), [0, 0, 0, 1]]))
    camera = pack_camera(jnp.linalg.inv(camera_to_world.astype(np.float32)), INTRINSICS)
    assert_close(camera[16:19], camera_to_world[:3, 3])


def test_descent_through_pack_camera_finds_the_pose(scene, expected):
    def error(shift):
        camera = pack_camera(jnp.eye(4).at[:3].set(pose(0.3)).at[:2, 3].add(shift), INTRINSICS)
        return jnp.square(render(*scene[:5], camera).image - expected[0]).sum()

    step, shift = jax.jit(jax.grad(error)), np.array([0.05, -0.04], np.float32)
    for _ in range(12):
        shift -= 1e-3 * np.asarray(step(shift))
    assert abs(shift).max() < 2e-3


def test_no_gaussians_give_the_background(scene):
    nothing, background = [array[:0] for array in scene[:5]], np.array([0.1, 0.2, 0.3], np.float32)
    image, radii, stats, _ = jax.jit(render)(*nothing, scene[5], background=background)
    assert (image == background[:, None, None]).all() and radii.shape == (0,) and stats.tolist() == [0, 0]
    of_means, of_camera = jax.grad(loss, (0, 5))(*nothing, scene[5])
    assert of_means.shape == (0, 3) and not of_camera.any()


@pytest.mark.parametrize("modifier", [0.5, 0.0])
def test_the_scale_modifier_and_unused_coefficients(scene, modifier):
    means, scales, quats, opacities, sh, camera = scene
    longer = jnp.pad(sh, ((0, 0), (0, 12), (0, 0)), constant_values=1)
    image = render(means, scales, quats, opacities, longer, camera, scale_modifier=modifier, sh_degree=1).image
    assert_close(image, render(means, scales * modifier, *scene[2:]).image)


def test_deterministic_gradients_repeat(scene, expected):
    gradients = jax.jit(jax.grad(functools.partial(loss, deterministic=True), EVERY_INPUT))
    first, second = gradients(*scene), gradients(*scene)
    assert_close(first, expected[1])
    assert all(np.array_equal(*pair) for pair in zip(first, second, strict=True))


@pytest.mark.parametrize("case", ["sh0_front", "sh1_antialias", "sh3_inside_invdepth"])
def test_the_recorded_cases(shared, case):
    golden = dict(np.load(shared / f"splat/golden/{case}.npz"))
    has_depth = "invdepth" in golden

    def golden_loss(inputs):
        rendering = rasterize(
            **inputs,
            **{name: golden[name] for name in ("camera", "background")},
            **{
                name: golden[name].item() for name in ("width", "height", "sh_degree", "antialiasing", "scale_modifier")
            },
            pair_capacity=50_000,
            inverse_depth=has_depth,
            inria_gradients=True,
        )
        of_depth = (rendering.inverse_depth * golden["upstream_invdepth"]).sum() if has_depth else 0
        return (rendering.image * golden["upstream_image"]).sum() + of_depth, rendering

    inputs = {name: golden[name] for name in ("means", "scales", "quats", "opacities", "sh")}
    inputs["means2d"] = np.zeros_like(golden["grad_means2d"])
    gradients, rendering = jax.jit(jax.grad(golden_loss, has_aux=True))(inputs)
    np.testing.assert_array_equal(rendering.radii, golden["radii"])
    for image, name in [(rendering.image, "image"), (rendering.inverse_depth, "invdepth")][: 1 + has_depth]:
        error = np.abs(np.asarray(image) - golden[name])
        assert np.sqrt(np.mean(error**2)) <= 2e-5 and np.mean(error <= 1e-4) >= 0.999
    assert_close(gradients, {name: golden[f"grad_{name}"] for name in inputs}, 1e-3)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"means": [[0.0, 0, 0]]}, TypeError, "`means` is of type list"),
        ({"scales": np.ones((COUNT, 3))}, TypeError, "`scales` has dtype float64"),
        ({"opacities": np.ones((COUNT, 1), np.float32)}, ValueError, "`opacities` has shape"),
        ({"sh": np.ones((COUNT, 5, 3), np.float32)}, ValueError, "`sh` has 5 coefficients"),
        ({"camera": np.ones(16, np.float32)}, ValueError, "`camera` has shape"),
        ({"sh_degree": 2}, ValueError, "`sh_degree` is 2"),
        ({"camera_model": "wide"}, ValueError, "`camera_model`"),
        ({"camera_model": "ortho", "convention": "inria"}, ValueError, "needs gsplat's convention"),
        ({"width": 40_000}, ValueError, "`width`"),
        ({"pair_capacity": 2**31}, ValueError, "`pair_capacity`"),
        ({"scale_modifier": -1}, ValueError, "`scale_modifier`"),
    ],
)
def test_bad_input_is_named(scene, change, error, message):
    arguments = dict(zip(("means", "scales", "quats", "opacities", "sh", "camera"), scene, strict=True))
    with pytest.raises(error, match=message):
        render(**arguments | change)


def test_a_program_without_its_plan_fails_clearly(scene):
    render(*scene)
    call = jax.ffi.ffi_call("jit3d", jax.ShapeDtypeStruct((1,), np.float32))
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="jit3d has no plan for this call"):
        call(scene[0], call="splat", context=np.int32(7)).block_until_ready()


@pytest.mark.skipif(not ON_HOST, reason="the other tests take this path on a GPU")
def test_the_handler_asks_xla_for_a_stream(scene):
    """The one step of the GPU's path that the CPU can take, which XLA then refuses."""
    render(*scene)
    call = jax.ffi.ffi_call("jit3d", jax.ShapeDtypeStruct((1,), np.float32))
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="GPU context"):
        call(scene[0], on_gpu=np.int32(1)).block_until_ready()


@pytest.mark.skipif(not ON_HOST, reason="emulated devices add nothing on a GPU")
def test_several_devices(python):
    tests = Path(__file__).with_name("jax_devices.py")
    python("-m", "pytest", "--noconftest", tests, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=4)


def test_it_needs_no_torch_and_says_so_without_a_gpu():
    program = """
import sys, numpy, jit3d, jit3d.jax
assert "torch" not in sys.modules
try:
    arrays = [numpy.ones(shape, "f") for shape in [(1, 3), (1, 3), (1, 4), 1, (1, 1, 3), 20]]
    jit3d.jax.rasterize(*arrays, width=8, height=8, pair_capacity=9)
except jit3d.Error as error:
    print(error)
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JIT3D_BACKEND": "cuda"}
    assert "JIT3D_BACKEND=host" in subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
