"""Fits Gaussians to views of a generated knot, adding them where the images need more and dropping faint ones.

python examples/fit_gaussians.py
JIT3D_BACKEND=host python examples/fit_gaussians.py --size 32 --steps 100     # without a GPU
"""

import argparse
import math

import torch

from jit3d.gsplat import rasterization

Gaussians = dict[str, torch.Tensor]

VIEWS = 12
FIRST_COUNT = 40
LEARNING_RATES = {"means": 0.02, "quats": 0.02, "log_scales": 0.03, "logit_opacities": 0.05, "colours": 0.03}
DENSIFICATIONS = 6  # in the first half of the steps
SPLIT_GRADIENT = 1e-3  # the mean pull on a centre, by half-images, above which its Gaussian is split
LEAST_OPACITY = 0.02


def gaussians_at(means: torch.Tensor, colours: torch.Tensor, scale: float, opacity: float) -> Gaussians:
    count = len(means)
    return {
        "means": means,
        "quats": torch.randn(count, 4),
        "log_scales": torch.full((count, 3), math.log(scale)),
        "logit_opacities": torch.full((count,), opacity).logit(),
        "colours": colours,
    }


def trefoil() -> Gaussians:
    turn = torch.linspace(0, 2 * math.pi, 400)[:, None]
    radius = 0.7 + 0.3 * torch.cos(3 * turn)
    means = torch.cat([radius * torch.cos(2 * turn), radius * torch.sin(2 * turn), 0.4 * torch.sin(3 * turn)], 1)
    return gaussians_at(means, 0.5 + 0.5 * torch.cos(4 * turn + torch.tensor([0, 2.1, 4.2])), 0.06, 0.9)


def orbit() -> torch.Tensor:
    """World-to-camera matrices, all facing the origin."""
    turns = torch.randn(VIEWS, 3, 3)
    viewmats = torch.eye(4).repeat(VIEWS, 1, 1)
    viewmats[:, :3, :3] = torch.matrix_exp(turns - turns.mT)
    viewmats[:, 2, 3] = 3.5
    return viewmats


def render(gaussians: Gaussians, viewmats: torch.Tensor, size: int) -> tuple[torch.Tensor, Gaussians]:
    intrinsics = torch.tensor([[1.3 * size, 0, size / 2], [0, 1.3 * size, size / 2], [0, 0, 1]])
    images, _, meta = rasterization(
        gaussians["means"],
        gaussians["quats"],
        gaussians["log_scales"].exp(),
        gaussians["logit_opacities"].sigmoid(),
        gaussians["colours"],
        viewmats,
        intrinsics.expand(len(viewmats), 3, 3),
        size,
        size,
        packed=False,
    )
    return images, meta


@torch.no_grad()
def densify(gaussians: Gaussians, pulls: torch.Tensor) -> Gaussians:
    """A Gaussian that the images pull hard on becomes two smaller ones."""
    is_kept, is_split = gaussians["logit_opacities"].sigmoid() > LEAST_OPACITY, pulls > SPLIT_GRADIENT
    halves = {name: torch.cat(2 * [values[is_kept & is_split]]) for name, values in gaussians.items()}
    halves["means"] += 0.5 * torch.randn_like(halves["means"]) * halves["log_scales"].mean(1, keepdim=True).exp()
    halves["log_scales"] -= math.log(1.4)
    return {name: torch.cat([values[is_kept & ~is_split], halves[name]]) for name, values in gaussians.items()}


def train(gaussians: Gaussians, viewmats: torch.Tensor, targets: torch.Tensor, steps: int) -> torch.Tensor:
    """Takes a view a step. Returns the mean pull on each Gaussian's centre."""
    size, count = targets.shape[1], len(gaussians["means"])
    groups = [{"params": [gaussians[name].requires_grad_()], "lr": rate} for name, rate in LEARNING_RATES.items()]
    optimizer = torch.optim.Adam(groups, eps=1e-15)
    pulls, sightings = torch.zeros(count), torch.zeros(count)
    for step in range(steps):
        view = step % VIEWS
        images, meta = render(gaussians, viewmats[view : view + 1], size)
        centres = meta["means2d"]
        centres.retain_grad()
        (images[0] - targets[view]).abs().mean().backward()
        assert centres.grad is not None
        pulls += centres.grad[0].norm(dim=1) * size / 2
        sightings += meta["radii"][0, :, 0] > 0
        for group, rate in zip(optimizer.param_groups, LEARNING_RATES.values(), strict=True):
            group["lr"] = rate * (1 - step / steps)
        optimizer.step()
        optimizer.zero_grad()
    return pulls / sightings.clamp(min=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=128, help="of the square images, in pixels")
    parser.add_argument("--steps", type=int, default=1200)
    arguments = parser.parse_args()
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)

    viewmats = orbit()
    targets, _ = render(trefoil(), viewmats, arguments.size)
    gaussians = gaussians_at(2 * torch.rand(FIRST_COUNT, 3) - 1, torch.rand(FIRST_COUNT, 3), 0.15, 0.3)

    @torch.no_grad()
    def report(step: int) -> None:
        loss = (render(gaussians, viewmats, arguments.size)[0] - targets).abs().mean()
        print(f"step {step:5}  gaussians {len(gaussians['means']):5}  loss {loss:.5f}")

    report(0)
    interval = arguments.steps // (2 * DENSIFICATIONS)
    for done in range(1, DENSIFICATIONS + 1):
        pulls = train(gaussians, viewmats, targets, interval)
        report(done * interval)
        gaussians = densify(gaussians, pulls)
    train(gaussians, viewmats, targets, arguments.steps - DENSIFICATIONS * interval)
    report(arguments.steps)


if __name__ == "__main__":
    main()
