"""The operators that train Gaussians, against plain PyTorch in float64."""

import pytest
import torch
from torch.nn.functional import conv2d
from torch.testing import assert_close

from jit3d import fitting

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


def test_adam_refuses(device):
    lists = [[torch.zeros(6, 2, device=device)] for _ in range(4)]
    with pytest.raises(ValueError, match=r"`parameters\[0\]` has shape \[6, 2\]"):
        fitting.adam_step(*lists, lr=1, step=1, visible=torch.ones(4, dtype=torch.bool, device=device))
    with pytest.raises(ValueError, match="`rates` has 2 entries"):
        fitting.adam_step(*lists, lr=torch.ones(2, device=device), step=1)
