"""The operators that train Gaussians, against plain PyTorch in float64."""

from types import ModuleType

import pytest
import torch
from torch.nn.functional import conv2d
from torch.testing import assert_close

from jit3d import fitting, ops
from jit3d.diff_gaussian_rasterization import SparseGaussianAdam
from jit3d.extensions import fused_ssim, gsplat_training

pytestmark = pytest.mark.slow


def random(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def assert_near(ours, plain, tolerance=2e-5):
    """Relative to the largest element."""
    plain = plain.detach().cpu().double()
    assert_close(ours.detach().cpu().double(), plain, rtol=0, atol=tolerance * plain.abs().max().item())


def assert_same_with_gradients(ours, plain, inputs, device):
    leaves = [each.to(device).requires_grad_() for each in inputs]
    exact = [each.detach().double().requires_grad_() for each in inputs]
    result, expected = ours(*leaves), plain(*exact)
    assert_near(result, expected)
    upstream = random(9, *result.shape) + 0.5
    gradients = torch.autograd.grad(result, leaves, upstream.to(device))
    for gradient, wanted in zip(gradients, torch.autograd.grad(expected, exact, upstream.double()), strict=True):
        assert_near(gradient, wanted)


# ---- The loss ----


def plain_ssim_map(x, y, padding):
    weights = torch.exp(-torch.arange(-5.0, 6, dtype=torch.float64).square() / 4.5)
    window = (torch.outer(weights, weights) / weights.sum() ** 2).expand(x.shape[1], 1, 11, 11)
    m, n, xx, yy, xy = (
        conv2d(each, window, padding=padding, groups=x.shape[1]) for each in (x, y, x * x, y * y, x * y)
    )
    return (2 * m * n + 1e-4) * (2 * (xy - m * n) + 9e-4) / ((m * m + n * n + 1e-4) * (xx - m * m + yy - n * n + 9e-4))


def image_pair(*shape):
    target = random(0, *shape)
    return (target + random(1, *shape)) / 2, target


@pytest.mark.parametrize("padding", ["same", "valid"])
def test_loss_and_map(device, padding):
    image, target = image_pair(1, 2, 19, 121)
    assert_same_with_gradients(
        lambda x: fitting.image_loss(x, target.to(device), 0.3, padding),
        lambda x: 0.7 * (x - target).abs().mean() + 0.3 * (1 - plain_ssim_map(x, target.double(), padding).mean()),
        [image],
        device,
    )
    assert_same_with_gradients(
        lambda x: fitting.ssim_map(x, target.to(device), padding),
        lambda x: plain_ssim_map(x, target.double(), padding),
        [image],
        device,
    )


def test_ssim_of_interleaved_channels_and_bytes(device):
    rgba, photo = image_pair(2, 12, 14, 4)
    photo = (255 * photo[..., :3]).to(torch.uint8).permute(0, 3, 1, 2)
    assert_same_with_gradients(
        lambda x: fitting.ssim(x[..., :3].permute(0, 3, 1, 2), photo.to(device)),
        lambda x: plain_ssim_map(x[..., :3].permute(0, 3, 1, 2), photo.double() / 255, "same").mean(),
        [rgba],
        device,
    )


def test_loss_refuses(device):
    image = torch.zeros(1, 3, 10, 20, device=device)
    with pytest.raises(ValueError, match="needs 11 x 11"):
        fitting.ssim(image, image, "valid")
    with pytest.raises(ValueError, match="'same' or 'valid'"):
        fitting.ssim(image, image, "full")
    with pytest.raises(ValueError, match="`target` has shape"):
        fitting.image_loss(image, image[:, :1])
    with pytest.raises(NotImplementedError, match="no gradient for `target`"):
        fitting.image_loss(image, image.clone().requires_grad_()).backward()


# ---- Adam ----


def test_adam_follows_torch_over_several_launches(device):
    exact = [random(seed, 5 * seed + 1, 3).double() for seed in range(18)]
    rates = random(0, 18) / 10
    optimizer = torch.optim.Adam([{"params": p, "lr": lr} for p, lr in zip(exact, rates.tolist(), strict=True)])
    ours = [each.float().to(device) for each in exact]
    moments = [[torch.zeros_like(each) for each in ours] for _ in range(2)]
    count = torch.zeros((), dtype=torch.int32, device=device)
    for step in range(3):
        for each in exact:
            each.grad = random(step, *each.shape).double() - 0.5
        optimizer.step()
        gradients = [each.grad.float().to(device) for each in exact]
        fitting.adam_step(ours, gradients, *moments, lr=rates.to(device), step=count.add_(1))
    assert_near(torch.cat(ours), torch.cat(exact), 1e-6)


def test_adam_leaves_hidden_rows(device):
    start, gradient, mean, square = (random(seed, 33, 15, 3).to(device) for seed in range(4))
    visible = random(4, 33).to(device) < 0.5
    gradient[~visible] = torch.nan
    ours = [each.clone() for each in (start, mean, square)]
    fitting.adam_step(ours[:1], [gradient], ours[1:2], ours[2:], lr=0.1, step=0, eps=1e-15, visible=visible)
    new_mean, new_square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
    expected = start - 0.1 * new_mean / new_square.sqrt(), new_mean, new_square
    for result, old, new in zip(ours, (start, mean, square), expected, strict=True):
        assert torch.equal(result[~visible], old[~visible])
        assert_near(result[visible], new[visible], 1e-6)


@pytest.mark.parametrize("degree", [2, 4])
def test_adam_finds_the_rasterizers_gradient_of_the_harmonics(device, degree):
    means, scales, quats, constant = (random(seed, 40, width).to(device) for seed, width in enumerate((3, 3, 4, 3)))
    means[0], constant = torch.nan, (4 * constant[:, None] - 2).requires_grad_()  # one dropped, and some clamped
    rest, position = (random(4, 40, 24, 3).to(device) - 0.5).requires_grad_(), means.new_tensor([0.5, 0.5, -2])
    view = torch.eye(4, device=device)
    view[:3, 3] = -position
    lens = view.new_tensor([[32, 0, 8], [0, 32, 8], [0, 0, 1]])
    scene = {"means": means, "scales": scales / 10, "quats": quats, "opacities": scales[:, 0], "sh": constant}
    cameras = ops.splat_pinholes(convention="gsplat", viewmats=view[None], intrinsics=lens[None])
    rendered = ops.splat(
        convention="gsplat", sh_degree=degree, width=16, height=16, cameras=cameras, sh_rest=rest, **scene
    )
    rendered.image.square().sum().backward()

    exact, ours = rest.detach().clone(), {name: torch.zeros_like(rest) for name in ("exp_avg", "exp_avg_sq")}
    exact.grad, ours["parameters"] = rest.grad, exact.clone()
    torch.optim.Adam([exact], lr=0.1, eps=1e-3).step()
    given = {"means": means, "position": position, "grad_constant": constant.grad[:, 0]}
    ops.adam_harmonics(degree=degree, rate=0.1, epsilon=1e-3, step=1, **ours, **given)
    assert_near(ours["exp_avg"], rest.grad / 10)
    assert_near(ours["parameters"], exact)


def test_adam_refuses(device):
    lists = [[torch.zeros(6, 2, device=device)] for _ in range(4)]
    with pytest.raises(ValueError, match=r"`parameters\[0\]` has shape \[6, 2\]"):
        fitting.adam_step(*lists, lr=1, step=1, visible=torch.ones(4, dtype=torch.bool, device=device))
    with pytest.raises(ValueError, match="`rates` has 2 entries"):
        fitting.adam_step(*lists, lr=torch.ones(2, device=device), step=1)
    with pytest.raises(ValueError, match=r"`gradients\[0\]` has shape \[2, 6\]"):
        fitting.adam_step(lists[0], [lists[1][0].T], *lists[2:], lr=1, step=1)
    with pytest.raises(TypeError, match=r"`gradients\[0\]` is of type NoneType"):
        fitting.adam_step(lists[0], [None], *lists[2:], lr=1, step=1)


def test_autograd_sees_that_adam_changed_a_parameter(device):
    parameter, *rest = (torch.ones(3, device=device) for _ in range(4))
    loss = parameter.requires_grad_().square().sum()
    fitting.adam_step([parameter], *[[each] for each in rest], lr=1, step=1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


# ---- Each Gaussian alone ----


def plain_covariances(quats, scales):
    w, axis = torch.nn.functional.normalize(quats, dim=-1)[..., None, :].split([1, 3], -1)
    basis = torch.eye(3, dtype=quats.dtype).expand(*quats.shape[:-1], 3, 3)
    turned = torch.linalg.cross(axis, basis)
    axes = (basis + 2 * w * turned + 2 * torch.linalg.cross(axis, turned)) * scales[..., None]
    return axes.mT @ axes


def test_covariances(device):
    inputs, (rows, columns) = [random(0, 2, 9, 4) - 0.5, random(1, 2, 9, 3) + 0.3], torch.triu_indices(3, 3)
    assert_same_with_gradients(fitting.covariances, plain_covariances, inputs, device)
    assert_same_with_gradients(
        lambda *leaves: fitting.covariances(*leaves, inverse=True, triangle=True),
        lambda *leaves: plain_covariances(*leaves).inverse()[..., rows, columns],
        inputs,
        device,
    )


@pytest.mark.parametrize("degree", [1, 2, 3, 4])
def test_harmonics_are_gsplats(device, degree):
    plain = pytest.importorskip("gsplat.cuda._torch_impl")._spherical_harmonics
    mask = random(2, 2, 9) < 0.7
    assert_same_with_gradients(
        lambda *leaves: fitting.harmonics(degree, *leaves, mask.to(device)),
        lambda *leaves: plain(degree, *leaves) * mask[..., None],
        [random(0, 2, 9, 3) - 0.5, random(1, 2, 9, 25, 3)],
        device,
    )


def test_harmonics_need_their_terms(device):
    with pytest.raises(ValueError, match="has 4 terms, but degree 2 needs 9"):
        fitting.harmonics(2, torch.ones(1, 3, device=device), torch.ones(1, 4, 3, device=device))


def test_relocation_keeps_its_precision_at_the_extremes(device):
    opacities = torch.tensor([0.9, 0.5, 0.99, 1e-6, 1 - 2**-23, 1 - 2**-23, 0.3], device=device)
    copies = torch.tensor([2, 3, 51, 51, 51, 1, 1], device=device)
    shared, scales = fitting.relocation(opacities, torch.ones(7, 3, device=device), copies)
    assert_near(shared[:3], torch.tensor([0.683772, 0.206299, 0.086341]), 2e-6)
    assert_near(scales[:3, 0], torch.tensor([0.867938, 0.936882, 0.642124]), 2e-6)

    # The alternating sum is the integral of the copies' joint opacity along a line, which has no cancellation.
    old, line = opacities.cpu().double(), torch.linspace(-10, 10, 2001, dtype=torch.float64)[:, None]
    new = -(torch.log1p(-old) / copies.cpu()).expm1()
    widths = (1 - (1 - new * (-line.square()).exp()) ** copies.cpu()).sum(0) * 0.01 / torch.pi**0.5
    assert_close(shared.cpu().double(), new, rtol=2e-6, atol=0)
    assert_close(scales[:, 2].cpu().double(), old / widths, rtol=2e-6, atol=0)

    ends = torch.tensor([0.0, 1.0], device=device)
    assert all(each.isfinite().all() for each in fitting.relocation(ends, scales[:2], copies[2:4]))


def test_noise_is_the_covariance_times_a_normal_vector(device):
    logs, quats, logits = -random(0, 40, 3), random(1, 40, 4) - 0.5, -8 * random(2, 40)
    means = torch.zeros(3, 40, device=device).T
    torch.manual_seed(0)
    fitting.add_noise(means, logs.to(device), quats.to(device), logits.to(device), 3.0)
    torch.manual_seed(0)
    moves = plain_covariances(quats.double(), logs.double().exp()) @ torch.randn_like(means).cpu().double()[..., None]
    assert_near(means, 3 * moves[..., 0] * torch.sigmoid(100 * (0.005 - logits.double().sigmoid()))[:, None])


def test_drawn_noise_is_standard_normal_and_new_at_each_step(device):
    zeros, draws = torch.zeros(4000, 3, device=device), []
    for step in 1, 2:
        draws.append(zeros.clone())
        stored = {"log_scales": zeros, "quats": zeros.new_ones(4000, 4), "logit_opacities": zeros[:, 0]}
        count = torch.tensor(step, dtype=torch.int32, device=device)
        ops.mcmc_noise(means=draws[-1], **stored, strength=2, steepness=0, device_step=count)
    values = torch.cat(draws, 1).cpu()
    assert_close(values.T.cov(), torch.eye(6), rtol=0, atol=0.08)
    quantiles = torch.special.ndtr(values.flatten().sort().values)
    assert_close(quantiles, torch.linspace(0, 1, len(quantiles)), rtol=0, atol=0.0126)  # Kolmogorov's bound at 0.1%


@pytest.mark.parametrize("count", [2, 60])
def test_first_scales(device, count):
    points = random(0, count, 3)
    points[4:8], points[9:10] = points[0].clone(), 1e4
    squares = (points[:, None].double() - points).square().sum(-1).sort().values[:, 1:4].mean(1)
    assert_close(fitting.neighbour_spacing(points.to(device)).cpu().double(), squares, rtol=1e-6, atol=0)
    expected = (0.1 * squares.clamp(min=1e-7).sqrt()).log()[:, None].expand(-1, 3)
    assert_near(fitting.first_log_scales(points.to(device), 0.1), expected, 1e-6)


# ---- Under other projects' names ----


def test_fused_ssim(device):
    image, target = (each.to(device).requires_grad_() for each in image_pair(1, 1, 12, 13))
    plain = plain_ssim_map(image.cpu().double(), target.cpu().double(), "valid")
    assert_near(fused_ssim.FusedSSIMMap.apply(1e-4, 9e-4, image, target, "valid", True), plain)
    mean = fused_ssim.fused_ssim(image, target, padding="valid")
    assert_near(mean, plain.mean())
    mean.backward()
    assert target.grad is None
    assert_near(image.grad, torch.autograd.grad(plain.mean(), image)[0])
    assert not fused_ssim.fused_ssim(image, target, train=False).requires_grad
    with pytest.raises(NotImplementedError, match="fused_ssim3d"):
        fused_ssim.fused_ssim3d(image, target)


@pytest.mark.parametrize("channels", [3, 4])
def test_harmonics_of_gsplat_1_6(device, channels):
    module = ModuleType("gsplat")
    module.spherical_harmonics = lambda degrees_to_use, means, viewmats, coeffs: None
    gsplat_training.adapt(module)
    whole, constant = module.spherical_harmonics, gsplat_training.spherical_harmonics_l0
    viewmats, mask = torch.eye(4).repeat(2, 3, 1, 1), (random(0, 2, 3, 5) < 0.7).to(device)
    viewmats[..., :3, :3], viewmats[..., :3, 3] = torch.linalg.qr(random(1, 2, 3, 3, 3)).Q, random(2, 2, 3, 3)

    def plain(means, coeffs):
        centres = viewmats.double().inverse()[..., None, :3, 3]
        x, y, z = torch.nn.functional.normalize(means[:, None] - centres, dim=-1).unbind(-1)
        basis = torch.stack([torch.full_like(x, 3**-0.5), -y, z, -x], -1) * (3 / (4 * torch.pi)) ** 0.5
        return (basis[..., None] * coeffs).sum(-2) * mask.cpu()[..., None]

    def packed_and_split(means, coeffs):
        ids = mask.nonzero().unbind(1)
        rest = gsplat_training.spherical_harmonics_l1_plus(1, means, views, coeffs[ids[2], 1:], None, *ids, views)
        return constant(coeffs[ids[2], :1]) + rest

    views, inputs = viewmats.to(device), [random(3, 2, 5, 3), random(4, 5, 4, channels)]
    assert_same_with_gradients(lambda means, coeffs: whole(1, means, views, coeffs, mask), plain, inputs, device)
    assert_same_with_gradients(packed_and_split, lambda *leaves: plain(*leaves)[mask.cpu()], inputs, device)


def test_sparse_gaussian_adam(device):
    xyz, idle = (torch.nn.Parameter(torch.zeros(3, 4, device=device).T) for _ in range(2))
    optimizer = SparseGaussianAdam([{"params": [xyz], "name": "xyz"}, {"params": [idle]}], lr=0.0, eps=1e-15)
    optimizer.param_groups[0]["lr"] = 0.5
    xyz.sum().backward()
    visible = torch.tensor([True, False, False, True], device=device)
    optimizer.step(visible, 4)
    assert_near(xyz, visible[:, None].expand(4, 3) * (-0.5 * 0.1 / 0.001**0.5))
    assert list(optimizer.state[xyz]) == ["step", "exp_avg", "exp_avg_sq"]
    assert idle not in optimizer.state


TRAINER = """
import torch, jit3d
{imports}
from diff_gaussian_rasterization import SparseGaussianAdam
from fused_ssim import fused_ssim
from simple_knn._C import distCUDA2

torch.manual_seed(0)
torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
means = torch.rand(40, 3)
start = dict(means=means, scales=distCUDA2(means).sqrt().log()[:, None].repeat(1, 3), quats=torch.rand(40, 4))
start["opacities"] = torch.linspace(-9, 2, 40)
params = torch.nn.ParameterDict({{name: value.clone() for name, value in start.items()}})
optimizers = {{name: gsplat.SelectiveAdam([params[name]], 1e-15, (0.9, 0.999)) for name in params}}
sum(each.sum() for each in params.values()).backward()
for optimizer in optimizers.values():
    optimizer.step(torch.arange(40) < 30)
print(int((params["means"] != means).all(1).sum()))

strategy = gsplat.MCMCStrategy(refine_start_iter=0, refine_every=1)
strategy.step_post_backward(params, optimizers, strategy.initialize_state(), 1, {{}}, lr=1e-4)
print(len(params["means"]), bool(params["opacities"].sigmoid().min() > 0.0049), bool(params["means"].isfinite().all()))
print(*gsplat.quat_scale_to_covar_preci(start["quats"], means, triu=True)[1].shape)
print(*gsplat.spherical_harmonics(0, means, means[:, None]).shape)
"""


@pytest.mark.parametrize(
    "imports", ["jit3d.install_aliases(); import gsplat", "import gsplat; jit3d.install_aliases()"]
)
def test_trainers_need_no_extension(python, imports):
    pytest.importorskip("gsplat")
    assert python("-c", TRAINER.format(imports=imports)).splitlines()[-4:] == ["30", "42 True True", "40 6", "40 3"]
