"""Trains a scene by gsplat's usual recipe, and prints its time and held-out PSNR as JSON. It knows nothing of jit3d.

    python bench/gsplat_loop.py DATASET STEPS [DOWNSCALE]

DATASET has images/ and a binary COLMAP model of pinhole cameras in sparse/0/. It needs gsplat, fused-ssim and Pillow.
The photos stay on the device, and every eighth is held out. Only the steps are timed, after two on a spare scene.
"""

import json
import math
import statistics
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch
from fused_ssim import fused_ssim
from gsplat import DefaultStrategy, rasterization
from gsplat.utils import normalized_quat_to_rotmat
from PIL import Image

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RATES = {"means": 1.6e-4, "scales": 5e-3, "quats": 1e-3, "opacities": 5e-2, "sh0": 2.5e-3, "shN": 1.25e-4}

Scene = torch.nn.ParameterDict


class Photo(NamedTuple):
    pixels: torch.Tensor  # uint8 [1, H, W, 3]
    world_to_camera: torch.Tensor
    intrinsics: torch.Tensor


def unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def records(path: Path) -> Iterator[BinaryIO]:
    """The file, once for each record that the caller is to read."""
    with path.open("rb") as file:
        yield from [file] * unpack(file, "<Q")[0]


def load_photos(dataset: Path, downscale: int) -> list[Photo]:
    lenses, photos = {}, {}  # a lens is for an image of 1 x 1
    for file in records(dataset / "sparse/0/cameras.bin"):
        camera, model, width, height = unpack(file, "<IiQQ")
        if model > 1:
            sys.exit(f"camera {camera} is no pinhole; run `colmap image_undistorter` first")
        *focal, cx, cy = unpack(file, "<4d" if model else "<3d")
        lenses[camera] = torch.tensor([[focal[0], 0, cx], [0, focal[-1], cy], [0, 0, 1]])
        lenses[camera] /= torch.tensor([[width], [height], [1]])
    for file in records(dataset / "sparse/0/images.bin"):
        _, *pose, camera = unpack(file, "<I7dI")
        name = b"".join(iter(lambda: file.read(1), b"\0")).decode()  # noqa: B023
        file.seek(unpack(file, "<Q")[0] * struct.calcsize("<2dq"), 1)
        image, view = Image.open(dataset / "images" / name).convert("RGB").reduce(downscale), torch.eye(4)
        view[:3, :3], view[:3, 3] = normalized_quat_to_rotmat(torch.tensor(pose[:4])), torch.tensor(pose[4:])
        intrinsics = lenses[camera] * torch.tensor([[image.width], [image.height], [1]])
        photos[name] = Photo(*(each[None].to(DEVICE) for each in (torch.tensor(np.array(image)), view, intrinsics)))
    return [photos[name] for name in sorted(photos)]


def first_scene(dataset: Path) -> Scene:
    rows = []
    for file in records(dataset / "sparse/0/points3D.bin"):
        _, *position_and_colour, _, sightings = unpack(file, "<Q3d3BdQ")
        file.seek(sightings * struct.calcsize("<2I"), 1)
        rows.append(position_and_colour)
    means, colours = torch.tensor(rows, dtype=torch.float64, device=DEVICE).split(3, 1)
    nearest = torch.cat([torch.cdist(part, means).topk(4, largest=False).values[:, 1:] for part in means.split(128)])
    start = {
        "means": means,
        "scales": nearest.square().mean(1, keepdim=True).clamp(min=1e-14).sqrt().log().repeat(1, 3),
        "quats": torch.rand(len(means), 4),
        "opacities": torch.full((len(means),), 0.1).logit(),
        "sh0": (colours[:, None] / 255 - 0.5) * math.sqrt(4 * math.pi),
        "shN": torch.zeros(len(means), 15, 3),
    }
    return Scene({name: value.float().contiguous().to(DEVICE) for name, value in start.items()})


def render(scene: Scene, photo: Photo, degree: int) -> tuple[torch.Tensor, dict[str, Any]]:
    _, height, width, _ = photo.pixels.shape
    shapes = scene["means"], scene["quats"], scene["scales"].exp(), scene["opacities"].sigmoid()
    sh, camera = torch.cat([scene["sh0"], scene["shN"]], 1), (photo.world_to_camera, photo.intrinsics, width, height)
    image, _, info = rasterization(*shapes, sh, *camera, sh_degree=degree, packed=False)
    return image, info


def degree_at(step: int) -> int:
    return min(step // 1000, 3)


def train(scene: Scene, photos: list[Photo], steps: int) -> float:
    """Gives the seconds that the steps took."""
    positions = torch.cat([photo.world_to_camera for photo in photos]).inverse()[:, :3, 3]
    extent = 1.1 * (positions - positions.mean(0)).norm(dim=1).max().item()
    rates = RATES | {"means": RATES["means"] * extent}
    optimizers = {name: torch.optim.Adam([scene[name]], rates[name], eps=1e-15, fused=True) for name in scene}
    decay = torch.optim.lr_scheduler.ExponentialLR(optimizers["means"], 0.01 ** (1 / steps))
    strategy = DefaultStrategy()
    state = strategy.initialize_state(scene_scale=extent)
    order = [photos[i] for _ in range(0, steps, len(photos)) for i in torch.randperm(len(photos)).tolist()]
    start = time.perf_counter()
    for step, photo in enumerate(order[:steps]):
        image, info = render(scene, photo, degree_at(step))
        strategy.step_pre_backward(scene, optimizers, state, step, info)
        target = photo.pixels / 255
        ssim = fused_ssim(image.permute(0, 3, 1, 2), target.permute(0, 3, 1, 2), padding="valid")
        loss = 0.8 * torch.nn.functional.l1_loss(image, target) + 0.2 * (1 - ssim)
        loss.backward()
        for optimizer in optimizers.values():
            optimizer.step()
            optimizer.zero_grad()
        decay.step()
        if step < steps - 1:  # the scene that is scored has not just been split
            strategy.step_post_backward(scene, optimizers, state, step, info, packed=False)
    loss.item()  # waits for the device
    return time.perf_counter() - start


@torch.no_grad()
def psnr(scene: Scene, photo: Photo, degree: int) -> float:
    error = render(scene, photo, degree)[0].clamp(0, 1) - photo.pixels / 255
    return -10 * math.log10(error.square().mean().item())


def main(dataset: str, steps: str, downscale: str = "1") -> None:
    torch.manual_seed(0)
    photos = load_photos(Path(dataset), int(downscale))
    trained_on = [photo for index, photo in enumerate(photos) if index % 8]
    train(first_scene(Path(dataset)), trained_on, 2)
    scene = first_scene(Path(dataset))
    seconds = train(scene, trained_on, int(steps))
    score = statistics.mean(psnr(scene, photo, degree_at(int(steps) - 1)) for photo in photos[::8])
    print(json.dumps({"seconds": seconds, "psnr": score, "gaussians": len(scene["means"])}))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
