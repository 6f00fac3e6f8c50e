"""Times gsplat on the splat/ workloads of `jit3d bench`, and prints a JSON line each.

    pip install gsplat
    python bench/splat_peer.py DATA splat/playbot-front/fwd splat/grid12-inside/fwd+bwd

splat/VIEW/fwd and splat/VIEW/fwd+bwd, where VIEW is playbot-front, playbot-close, grid12-overview or grid12-inside:
the median wall time per call in batches of 10, in the faster of gsplat's packed and unpacked modes.
extra_mib is the most memory that one call allocates, its image and gradients included.

The image's mean colour is checked, and that gradients are finite and not all zero. The exit status is 1 if a workload
fails or its check does.
"""

import argparse
import contextlib
import functools
import gzip
import importlib
import json
import math
import re
import statistics
import struct
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

Report = dict[str, object]

DEVICE = "cuda"
NEAR_PLANE = 0.2
MEAN_COLOURS = {
    "playbot-front": (0.15399, 0.15729, 0.14283),
    "playbot-close": (0.29840, 0.27665, 0.24575),
    "grid12-overview": (0.26164, 0.26183, 0.23572),
    "grid12-inside": (0.28708, 0.28341, 0.24943),
}
COLOUR_TOLERANCE = 1e-4  # gsplat bounds a Gaussian's extent and limits alpha in its own way
WORKLOAD = re.compile(rf"splat/(?P<view>{'|'.join(MEAN_COLOURS)})/(?P<passes>fwd|fwd\+bwd)")
SPZ_HEADER = struct.Struct("<4sIIBBxx")


class Gaussians(NamedTuple):
    """Activated, and in the order that gsplat takes them."""

    means: torch.Tensor
    quats: torch.Tensor  # w, x, y, z
    scales: torch.Tensor
    opacities: torch.Tensor
    sh: torch.Tensor


@dataclass(frozen=True)
class Camera:
    world_to_camera: torch.Tensor  # a batch of one, like the intrinsics
    intrinsics: torch.Tensor
    width: int
    height: int


# ---- Scenes and cameras ----


def find_file(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / "splat" / "data" / name):
        if path.exists():
            return path
    raise FileNotFoundError(f"there is no {name} in {folder}")


def decode_positions(triples: np.ndarray, fraction_bits: int) -> np.ndarray:
    """From signed 24-bit fixed point."""
    low, middle, high = triples.reshape(-1, 3).T
    return np.asarray((low + middle * 2.0**8 + high.view(np.int8) * 2.0**16) / 2**fraction_bits).reshape(-1, 3)


def decode_rotations(words: np.ndarray) -> np.ndarray:
    """A word says which of x, y, z and w it omits, then has a sign and 9 bits for each of the others."""
    fields = words[:, None] >> np.array([20, 10, 0])
    stored = np.where(fields & 512, -1, 1) * (fields & 511) / (511 * math.sqrt(2))
    omitted = np.arange(4) == (words >> 30)[:, None]
    xyzw = np.empty(omitted.shape)
    xyzw[~omitted] = stored.ravel()
    xyzw[omitted] = np.sqrt(np.maximum(0, 1 - np.square(stored).sum(1)))
    return np.roll(xyzw, 1, axis=1)


def read_spz(path: Path) -> Gaussians:
    content = gzip.decompress(path.read_bytes())
    magic, version, count, degree, fraction_bits = SPZ_HEADER.unpack_from(content)
    if (magic, version) != (b"NGSP", 3):
        raise ValueError(f"{path} is not a version 3 .spz file")
    ends = count * np.cumsum([9, 1, 3, 3, 4, 3 * ((degree + 1) ** 2 - 1)])
    body = np.frombuffer(content, np.uint8, ends[-1], SPZ_HEADER.size)
    positions, opacities, colours, log_scales, rotations, higher_sh = np.split(body, ends[:-1])
    sh_bands = ((colours / 255 - 0.5) / 0.15, higher_sh / 128 - 1)
    arrays = (
        decode_positions(positions, fraction_bits),
        decode_rotations(rotations.view("<u4")),
        np.exp(log_scales.reshape(count, 3) / 16 - 10),
        opacities / 255,
        np.concatenate([band.reshape(count, -1, 3) for band in sh_bands], axis=1),
    )
    return Gaussians(*(torch.tensor(array, dtype=torch.float32, device=DEVICE) for array in arrays))


def grid_of_twelve(tile: Gaussians) -> Gaussians:
    """Four by three copies of a scene of degree 2, raised to degree 3."""
    tile = tile._replace(sh=torch.cat([tile.sh, 0.5 * tile.sh[:, 1:8]], 1))
    offsets = tile.means.new_tensor([(x, 0, z) for z in (-2, 0, 2) for x in (-3, -1, 1, 3)])
    copies = [tile._replace(means=tile.means + offset) for offset in offsets]
    return Gaussians(*map(torch.cat, zip(*copies, strict=True)))


@functools.cache
def load_scene(folder: Path, name: str) -> Gaussians:
    if name == "grid12":
        return grid_of_twelve(load_scene(folder, "playbot"))
    return read_spz(find_file(folder, "playbot_250k.spz"))


def load_camera(folder: Path, view: str) -> Camera:
    entries = json.loads(find_file(folder, "cameras.json").read_text())
    entry = {f"{entry['scene']}-{entry['name']}": entry for entry in entries}[view]
    packed = torch.tensor(entry["camera"], dtype=torch.float32)
    world_to_camera = torch.eye(4)
    world_to_camera[:3, :3] = packed[:9].view(3, 3)
    world_to_camera[:3, 3] = packed[9:12]
    fx, fy, cx, cy = packed[12:16].tolist()
    intrinsics = torch.tensor([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return Camera(world_to_camera[None].to(DEVICE), intrinsics[None].to(DEVICE), entry["width"], entry["height"])


# ---- Timing ----


def wall_microseconds(call: Callable[[], object], batches: int = 7, calls: int = 10) -> float:
    times = []
    for _ in range(batches):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times) * 1e6


def peak_extra_mebibytes(call: Callable[[], object]) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return float(torch.cuda.max_memory_allocated() - before) / 2**20


# ---- The peer ----


@dataclass(frozen=True)
class Result:
    packed: bool
    us: float
    extra_mib: float
    mean_colour: list[float]
    checked: bool


def is_right(mean_colour: list[float], expected: tuple[float, ...], gradients: list[torch.Tensor]) -> bool:
    has_colour = all(abs(a - b) < COLOUR_TOLERANCE for a, b in zip(mean_colour, expected, strict=True))
    return has_colour and all(gradient.isfinite().all() and gradient.any() for gradient in gradients)


def measure_mode(
    scene: Gaussians, camera: Camera, expected: tuple[float, ...], backward: bool, packed: bool, module: str = "gsplat"
) -> Result:
    rasterization = importlib.import_module(module).rasterization
    leaves = [tensor.detach().requires_grad_(backward) for tensor in scene]
    arguments = (*leaves, camera.world_to_camera, camera.intrinsics, camera.width, camera.height)
    degree = math.isqrt(scene.sh.shape[1]) - 1
    torch.manual_seed(0)
    grad_image = torch.rand(1, camera.height, camera.width, 3, device=DEVICE) * 2 - 1

    def call() -> tuple[torch.Tensor, ...]:
        image = rasterization(*arguments, near_plane=NEAR_PLANE, sh_degree=degree, packed=packed)[0]
        # Unlike backward(), this spends no kernels on adding to earlier gradients.
        return (image, *torch.autograd.grad(image, leaves, grad_image)) if backward else (image,)

    with torch.set_grad_enabled(backward):
        image, *gradients = call()
        mean_colour = image.detach().double().mean((0, 1, 2)).tolist()
        checked = is_right(mean_colour, expected, gradients)
        extra_mib = peak_extra_mebibytes(call)
        return Result(packed, wall_microseconds(call), extra_mib, mean_colour, checked)


def measure(folder: Path, workload: str) -> Report:
    parts = WORKLOAD.fullmatch(workload)
    if not parts:
        raise ValueError("no such workload: see --help")
    view, backward = parts["view"], parts["passes"] == "fwd+bwd"
    scene, camera = load_scene(folder, view.partition("-")[0]), load_camera(folder, view)
    results = [measure_mode(scene, camera, MEAN_COLOURS[view], backward, packed) for packed in (False, True)]
    faster, slower = sorted(results, key=lambda result: result.us)
    return {
        "us": round(faster.us, 2),
        "checked": faster.checked,
        "packed": faster.packed,
        "extra_mib": round(faster.extra_mib, 1),
        "mean_colour": [round(channel, 5) for channel in faster.mean_colour],
        "other_mode_us": round(slower.us, 2),
        "other_mode_extra_mib": round(slower.extra_mib, 1),
        "device": torch.cuda.get_device_name(),
    }


def measure_or_explain(folder: Path, workload: str) -> Report:
    try:
        with contextlib.redirect_stdout(sys.stderr):  # gsplat prints when it compiles
            return measure(folder, workload)
    except Exception as error:
        traceback.print_exception(error)
        return {"checked": False, "error": f"{type(error).__name__}: {error}"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that `jit3d bench --data` takes")
    parser.add_argument("workloads", nargs="+", metavar="workload")
    arguments = parser.parse_args()
    all_checked = True
    for workload in arguments.workloads:
        report = measure_or_explain(arguments.data, workload)
        print(json.dumps({"workload": workload, "peer": "gsplat", **report}), flush=True)
        all_checked &= bool(report["checked"])
    return 0 if all_checked else 1


if __name__ == "__main__":
    sys.exit(main())
