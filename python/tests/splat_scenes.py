"""Scenes for the rasterizer's tests, and a float64 renderer that takes every Gaussian at every pixel."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

Tensors = dict[str, torch.Tensor]
Projected = tuple[torch.Tensor, torch.Tensor]

WIDTH, HEIGHT = 37, 29
GOLDEN_CASES = "sh0_front", "sh1_antialias", "sh3_inside_invdepth"


def uniform(seed: int, *shape: int, low: float = -1, high: float = 1) -> torch.Tensor:
    return low + (high - low) * torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def random_scene(device: torch.device, count: int = 40, cameras: int = 1, most_opacity: float = 0.8) -> Tensors:
    """By gsplat's names, with harmonics of degree 1. The first three Gaussians are behind the cameras."""
    turns = uniform(0, cameras, 3, 3) * 0.1
    viewmats = torch.eye(4).repeat(cameras, 1, 1)
    viewmats[:, :3, :3] = torch.matrix_exp(turns - turns.mT)
    viewmats[:, :3, 3] = uniform(1, cameras, 3) * 0.1 + torch.tensor([0, 0, 4])
    means = uniform(2, count, 3)
    means[:3, 2] -= 7
    scene = {
        "means": means,
        "quats": torch.nn.functional.normalize(uniform(3, count, 4)),
        "scales": uniform(4, count, 3, low=0.03, high=0.3),
        "opacities": uniform(5, count, low=0.1, high=most_opacity),
        "colors": uniform(6, count, 4, 3),
        "viewmats": viewmats,
        "Ks": torch.tensor([[40, 0, WIDTH / 2 + 1.5], [0, 36, HEIGHT / 2 - 1], [0, 0, 1]]).repeat(cameras, 1, 1),
    }
    return {name: tensor.to(device).requires_grad_(name != "Ks") for name, tensor in scene.items()}


def golden_scene(shared: Path, case: str, device: torch.device) -> tuple[Tensors, Tensors]:
    """A recorded scene by gsplat's names, and everything in its file."""
    with np.load(shared / "splat" / "golden" / f"{case}.npz") as file:
        golden = {name: torch.from_numpy(file[name]).to(device) for name in file}
    camera = golden["camera"]
    viewmat, intrinsics = torch.eye(4, device=device), torch.eye(3, device=device)
    viewmat[:3, :3], viewmat[:3, 3] = camera[:9].view(3, 3), camera[9:12]
    intrinsics[0, 0], intrinsics[1, 1], intrinsics[:2, 2] = camera[12], camera[13], camera[14:16]
    scene = {name: golden[name].requires_grad_() for name in ("means", "quats", "scales", "opacities")}
    return {**scene, "colors": golden["sh"].requires_grad_(), "viewmats": viewmat[None], "Ks": intrinsics[None]}, golden


def learnable_lens(intrinsics: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A leaf of each camera's fx, fy, cx and cy, and the same intrinsics made from it."""
    places = slice(None), [0, 1, 0, 1], [0, 1, 2, 2]
    lens, made = intrinsics[places].requires_grad_(), intrinsics.clone()
    made[places] = lens
    return lens, made


def covariances_of(scene: Tensors) -> torch.Tensor:
    w, x, y, z = torch.nn.functional.normalize(scene["quats"]).T
    skew = torch.stack([0 * w, -z, y, z, 0 * w, -x, -y, x, 0 * w], 1).view(-1, 3, 3)
    rotations = torch.eye(3, device=w.device) + 2 * w[:, None, None] * skew + 2 * skew @ skew
    axes = rotations * scene["scales"][:, None]
    return axes @ axes.mT


def through_pinholes(points: torch.Tensor, covariances: torch.Tensor, intrinsics: torch.Tensor) -> Projected:
    """From the cameras' frames to their screens."""
    depths = points[..., 2:]
    centres = (points @ intrinsics.mT)[..., :2] / depths
    jacobians = (intrinsics[:, None, :2] - centres[..., None] * intrinsics[:, None, 2:]) / depths[..., None]
    return centres, jacobians @ covariances @ jacobians.mT


def render_exactly(
    scene: Tensors,
    low_pass: float = 0.3,
    antialiased: bool = False,
    project: Callable[..., Projected] = through_pinholes,
) -> Tensors:
    """Images without a background, and gsplat's `meta`. It is right while no limit on alpha or the Jacobian binds."""
    scene = {name: tensor.double() for name, tensor in scene.items()}
    means, viewmats, intrinsics, colours = scene["means"], scene["viewmats"], scene["Ks"], scene["colors"]
    rotations, place = viewmats[:, None, :3, :3], means.device
    points = (rotations @ means[:, :, None])[..., 0] + viewmats[:, None, :3, 3]
    depths = points[..., 2]
    centres, sharp = project(points, rotations @ covariances_of(scene) @ rotations.mT, intrinsics)
    means2d = centres.clone()  # its gradient leaves out the Jacobian's part
    blurred = sharp + low_pass * torch.eye(2, device=place)
    opacities = scene["opacities"] * ((sharp.det() / blurred.det()).sqrt() if antialiased else torch.ones_like(depths))
    if colours.shape[1:] == (4, 3):
        x, y, z = torch.nn.functional.normalize(means - viewmats.inverse()[:, None, :3, 3], dim=-1).unbind(-1)
        harmonics = torch.stack([torch.full_like(x, 3**-0.5), -y, z, -x], -1) * math.sqrt(0.75 / math.pi)
        colours = (0.5 + (harmonics[..., None] * colours).sum(-2)).clamp(min=0)

    pixels = torch.cartesian_prod(torch.arange(HEIGHT), torch.arange(WIDTH)).flip(1).to(place) + 0.5
    offsets = pixels - means2d[:, :, None]
    alphas = opacities[..., None] * torch.exp(-0.5 * (offsets @ blurred.inverse() * offsets).sum(-1))
    alphas = alphas * (depths[..., None] > 0.2)
    assert (255 * alphas - 1).abs().min() > 1e-5, "rounding decides whether a sample is blended: change the scene"
    alphas = alphas * (alphas >= 1 / 255)
    is_behind = (depths[:, :, None] > depths[:, None]).double()
    light = torch.exp(is_behind @ torch.log1p(-alphas))
    weights = alphas * light * (light * (1 - alphas) >= 1e-4)

    def blend(values: torch.Tensor) -> torch.Tensor:
        return (weights.mT @ values).view(len(viewmats), HEIGHT, WIDTH, -1)

    return {
        "image": blend(colours),
        "alpha": blend(torch.ones_like(depths)[..., None]),
        "depth": blend(depths[..., None]),
        "inverse_depth": blend(1 / depths[..., None]),
        "means2d": means2d,
        "depths": depths,
        "conics": blurred.inverse().flatten(2)[..., [0, 1, 3]],
        "opacities": opacities,
    }


def loss_of(*outputs: torch.Tensor) -> torch.Tensor:
    """Weighs every value differently."""
    terms = [(output * uniform(10 + i, *output.shape).to(output.device)).sum() for i, output in enumerate(outputs)]
    return torch.stack(terms).sum()


def gradients_of(loss: torch.Tensor, scene: Tensors) -> Tensors:
    """Zero where the loss does not depend on a tensor. The last row of a view matrix is no input."""
    leaves = {name: tensor for name, tensor in scene.items() if tensor.requires_grad}
    found = torch.autograd.grad(loss, list(leaves.values()), retain_graph=True, materialize_grads=True)
    return {name: of[:, :3] if name == "viewmats" else of for name, of in zip(leaves, found, strict=True)}


def assert_near(got: Any, wanted: Any, tolerance: float = 1e-4, name: str = "") -> None:
    """By relative L2 error, for tensors or dictionaries of them."""
    if isinstance(wanted, dict):
        for key in wanted:
            assert_near(got[key], wanted[key], tolerance, key)
        return
    assert got.shape == wanted.shape, name
    error, norm = (got.double() - wanted).norm().item(), wanted.double().norm().item()
    assert error <= tolerance * norm, f"{name} is off by {error:.3g} of {norm:.3g}"
