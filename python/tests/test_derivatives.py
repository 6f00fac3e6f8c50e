"""A derivative is right or raises. It is never taken for zero."""

import pytest
import torch
from torch.autograd import forward_ad, functional

import jit3d.spconv.pytorch as spconv
from entry_points import bev_operators, point_operators, rasterizers, sparse_operators
from jit3d.diff_gaussian_rasterization import GaussianRasterizationSettings, GaussianRasterizer
from jit3d.gsplat import rasterization
from jit3d.spconv.pytorch.utils import PointToVoxel
from spconv_support import random_tensor
from splat_scenes import HEIGHT, WIDTH, uniform

FAMILIES = pytest.mark.parametrize("family", [sparse_operators, bev_operators, rasterizers])


BACKGROUNDS = "Inria bg", "gsplat backgrounds"  # torch's own operators differentiate these


def slope_of(function, value):
    """After a linear loss, so that nothing but the operator ties the slope to `value`."""
    return torch.autograd.grad(function(value).sum(), value, create_graph=True)[0]


@FAMILIES
def test_second_derivatives_raise(device, family):
    for function, value in (entry for name, entry in family(device).items() if name not in BACKGROUNDS):
        with pytest.raises(NotImplementedError, match="differentiate twice"):
            functional.hvp(lambda x, f=function: f(x).square().sum(), value, torch.ones_like(value))


@pytest.mark.parametrize("name", BACKGROUNDS)
def test_the_second_derivative_by_a_background_is_right(device, name):
    function, value = rasterizers(device)[name]
    _, product = functional.hvp(lambda x: function(x).square().sum(), value, torch.ones_like(value))
    torch.testing.assert_close(product.sum(), 2 * (function(value + 1) - function(value)).square().sum())


def test_a_render_is_not_taken_for_linear(device):
    for name, (function, value) in rasterizers(device).items():
        if name in BACKGROUNDS:
            continue
        leaf = value.clone().requires_grad_()
        with pytest.raises(NotImplementedError, match="differentiate twice"):
            (slope_of(function, leaf).sum() + leaf.sum()).backward(inputs=[leaf])
            pytest.fail(name)


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_gradient_penalty_raises_for_the_other_operand(device, is_mixed):
    x, layer = random_tensor(device), spconv.SubMConv3d(8, 8, 3).to(device)
    with torch.autocast(device.type, torch.float16, enabled=is_mixed):
        loss = layer(x).features.sum()
    for first, second in (x.features, layer.weight), (layer.weight, x.features):
        (slope,) = torch.autograd.grad(loss, first, create_graph=True)
        assert torch.equal(slope, *torch.autograd.grad(loss, first, retain_graph=True))
        with pytest.raises(NotImplementedError, match="differentiate twice"):
            torch.autograd.grad(loss + slope.square().sum(), second, retain_graph=True)


@FAMILIES
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_tangents_raise(device, family, mode):
    for name, (function, value) in family(device).items():
        with forward_ad.dual_level(), mode(), pytest.raises(NotImplementedError, match="forward-mode"):
            function(forward_ad.make_dual(value, torch.ones_like(value)))
            pytest.fail(name)


def test_tangents_of_an_added_input_and_of_a_gradient_raise(device):
    x, layer = random_tensor(device), spconv.SubMConv3d(8, 8, 3).to(device)
    with forward_ad.dual_level():
        result, dual = layer(x).features, forward_ad.make_dual(*torch.ones(2, 90, 8, device=device))
        with pytest.raises(NotImplementedError, match="forward-mode"):
            torch.autograd.grad(result, x.features, dual)
        with torch.no_grad(), pytest.raises(NotImplementedError, match="forward-mode"):
            layer(x, x.replace_feature(dual))


@pytest.mark.parametrize("is_inria", [False, True])
def test_the_lens_gradient_holds_where_the_jacobian_is_limited(device, is_inria):
    """One Gaussian lies far off a corner, and is so wide that no threshold crosses the image."""
    means, quats = torch.tensor([[3.0, -3, 2]], device=device), torch.tensor([[1.0, 0, 0, 0]], device=device)
    scales, colours, view = 6 * torch.ones_like(means), torch.ones_like(means), torch.eye(4, device=device)
    opacities, black = means.new_tensor([0.8]), means.new_zeros(3)

    def light(lens):
        intrinsics = torch.eye(3, device=device)
        intrinsics[[0, 1, 0, 1], [0, 1, 2, 2]] = lens
        if not is_inria:
            image = rasterization(means, quats, scales, opacities, colours, view[None], intrinsics[None], WIDTH, HEIGHT)
            return image[0].double().sum()
        halves, projection = lens.new_tensor([WIDTH, HEIGHT]) / 2, view[[0, 1, 2, 2]]
        projection[:2, :3] = intrinsics[:2] / halves[:, None] - view[2, :3]
        camera = *(halves / lens[:2]), black, 1.0, view, projection.T, 0, black
        rasterizer = GaussianRasterizer(GaussianRasterizationSettings(HEIGHT, WIDTH, *camera, False, False))
        return rasterizer(means, None, opacities, None, colours, scales, quats)[0].double().sum()

    lens = means.new_tensor([40, 36, 20, 13])
    wanted = torch.stack([(light(lens + step) - light(lens - step)) / 0.5 for step in 0.25 * view])
    torch.testing.assert_close(functional.jacobian(light, lens).double(), wanted, rtol=2e-3, atol=0)


def test_a_batch_of_upstream_gradients_is_refused(device):
    x = random_tensor(device)
    dense = x.dense()
    with pytest.raises(NotImplementedError, match="one gradient at a time"):
        torch.autograd.grad(dense, x.features, dense.new_ones(2, *dense.shape), is_grads_batched=True)


def test_sampled_points_carry_their_tangents(device):
    function, points = point_operators(device)["pytorch3d"]
    with forward_ad.dual_level():
        samples, tangents = forward_ad.unpack_dual(function(forward_ad.make_dual(points, 2 * points)))
    assert torch.equal(tangents, 2 * samples)


@pytest.mark.parametrize("empty_mean", [False, True])
def test_voxels_pass_a_gradient_to_their_points(device, empty_mean):
    voxelize = PointToVoxel([1] * 3, [-1] * 3 + [1] * 3, 4, 6, 3, device)
    points = uniform(0, 30, 4, low=-1.2).to(device)
    plain, _, counts = voxelize(points, empty_mean=empty_mean)
    assert counts.min() < 3 == counts.max() and len(counts) == 6
    voxels = voxelize(points.requires_grad_(), empty_mean=empty_mean)[0]
    torch.testing.assert_close(voxels, plain)

    # The voxels are linear in the last column, which moves no point.
    upstream, basis = uniform(1, 6, 3).to(device), torch.eye(30, device=device)
    probes = [torch.cat((points.detach()[:, :3], column[:, None]), 1) for column in basis]
    wanted = torch.stack([(voxelize(probe, empty_mean=empty_mean)[0][..., 3] * upstream).sum() for probe in probes])
    torch.testing.assert_close(torch.autograd.grad(voxels[..., 3], points, upstream)[0][:, 3], wanted)
