"""Times whole exported networks from Python, and prints a JSON line for each.

    python bench/networks.py DATA [net/second net/res net/spunet] [--keep FOLDER]

net/second: VoxelBackBone8x and dense(), on a KITTI scan.
net/res: VoxelResBackBone8x and dense(), on two random points in each voxel of lidar125k.
net/spunet: SpUNetBase(6, 20), on a ScanNet room.

Each has twelve f16 frames of one sample, whose row counts differ. The first four are the examples of the export.

us: the median wall time of 24 frames, each with a synchronise, after a first pass. eager_us: that of the model itself.
mib: the peak of torch's memory for them, which is the arena and the outputs.
first_ms: from jit3d.load to the first result, in a new process with a warm cache and a CUDA context.
relative_error: the worst frame's, against the same weights in f32.
"""

import argparse
import copy
import gc
import json
import math
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import jit3d
from backbones import Batch, SpUNet, ToDense, VoxelBackbone, calibrate
from spconv_peers import DEVICE, TOLERANCES, relative_error

FRAMES, EXAMPLES, STEPS = 12, 4, 24

Array = np.typing.NDArray[Any]


class Workload(NamedTuple):
    model: Callable[[], torch.nn.Module]
    points: Callable[[Path, np.random.Generator], Array]
    voxel: tuple[float, float, float]
    origin: tuple[float, float, float] | None = None  # without one, the grid is fitted to each frame
    cells: tuple[int, int, int] | None = None


def find(folder: Path, name: str) -> Path:
    return folder / name if (folder / name).exists() else folder / "spconv" / "data" / name


def kitti(folder: Path, _: np.random.Generator) -> Array:
    return np.fromfile(find(folder, "kitti_000008.bin"), np.float32).reshape(-1, 4)


def lidar(folder: Path, random: np.random.Generator) -> Array:
    cells = np.load(find(folder, "lidar125k.npy"))[:, :0:-1].repeat(2, 0)
    positions = (cells + random.random(cells.shape)) * 0.1 + (-80, -80, -2)
    return np.hstack([positions, random.random((len(cells), 2))])


def scannet(folder: Path, _: np.random.Generator) -> Array:
    points = np.fromfile(find(folder, "scannet_scene0000_00.bin"), np.float32).reshape(-1, 6)
    return np.hstack([points[:, :3], points[:, 3:] / 127.5 - 1])


WORKLOADS = {
    "net/second": Workload(
        lambda: ToDense(VoxelBackbone(4, (40, 1600, 1408))), kitti, (0.05, 0.05, 0.1), (0, -40, -3), (1408, 1600, 40)
    ),
    "net/res": Workload(
        lambda: ToDense(VoxelBackbone(5, (40, 1504, 1504), residual=True)),
        lidar,
        (0.1, 0.1, 0.15),
        (-75.2, -75.2, -2),
        (1504, 1504, 40),
    ),
    "net/spunet": Workload(lambda: SpUNet(6, 20), scannet, (0.05, 0.05, 0.05)),
}


def make_frame(workload: Workload, scan: Array, random: np.random.Generator) -> Batch:
    """A share of the points, scaled and turned about z. Each voxel keeps its first, in the order of the scan."""
    points = scan[random.random(len(scan)) < random.uniform(0.55, 1)].astype(np.float64)
    angle, scale = random.uniform(-0.1, 0.1), random.uniform(0.95, 1.05)
    cosine, sine = math.cos(angle), math.sin(angle)
    points[:, :3] = points[:, :3] @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]) * scale
    cells = np.floor((points[:, :3] - (workload.origin or points[:, :3].min(0))) / workload.voxel).astype(np.int64)
    rows = np.sort(np.unique(cells, axis=0, return_index=True)[1])
    if workload.cells:
        rows = rows[((cells[rows] >= 0) & (cells[rows] < workload.cells)).all(1)]
    features, sites = torch.from_numpy(points[rows]).to(DEVICE, torch.float16), torch.from_numpy(cells[rows]).to(DEVICE)
    if not workload.cells:
        return {"feat": features, "grid_coord": sites, "offset": sites.new_tensor([len(rows)])}
    coords = torch.nn.functional.pad(sites.flip(1), (1, 0)).int()
    return {"voxel_features": features, "voxel_coords": coords, "batch_size": 1}


def make_frames(workload: Workload, data: Path) -> list[Batch]:
    random = np.random.default_rng(0)
    scan = workload.points(data, random)
    return [make_frame(workload, scan, random) for _ in range(FRAMES)]


def in_f32(frame: Batch) -> Batch:
    return {key: value.float() if "feat" in key else value for key, value in frame.items()}


def median_microseconds(run: Callable[[Batch], object], frames: list[Batch]) -> float:
    times = []
    for step in range(FRAMES + STEPS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        run(frames[step % FRAMES])
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return round(statistics.median(times[FRAMES:]) * 1e6, 1)


def first_milliseconds(name: str, data: Path, file: Path) -> float:
    frame, load = make_frames(WORKLOADS[name], data)[0], jit3d.load  # which start CUDA, and import the package
    torch.cuda.synchronize()
    start = time.perf_counter()
    network = load(file)
    network(frame)
    torch.cuda.synchronize()
    return round((time.perf_counter() - start) * 1e3, 1)


@torch.no_grad()
def measure(name: str, data: Path, folder: Path) -> dict[str, Any]:
    torch.manual_seed(0)
    frames, file = make_frames(WORKLOADS[name], data), folder / f"{name.removeprefix('net/')}.safetensors"
    model = calibrate(WORKLOADS[name].model().to(DEVICE), in_f32(frames[0])).half()
    jit3d.export(model, [(frame,) for frame in frames[:EXAMPLES]], file)

    gc.collect()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    network = jit3d.load(file)
    microseconds = median_microseconds(network, frames)
    mib = round((torch.cuda.max_memory_allocated() - before) / 2**20, 1)

    exact = copy.deepcopy(model).float()
    error = max(relative_error(network(frame), exact(in_f32(frame)).double()) for frame in frames)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        first = process.submit(first_milliseconds, name, data, file).result()
    rows = [len(frame["feat" if "feat" in frame else "voxel_features"]) for frame in frames]
    return {
        "workload": name,
        "us": microseconds,
        "checked": error < TOLERANCES["f16"],
        "relative_error": error,
        "mib": mib,
        "first_ms": first,
        "eager_us": median_microseconds(model, frames),
        "rows": [min(rows), max(rows)],
        "device": torch.cuda.get_device_name(),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that `jit3d bench --data` takes")
    parser.add_argument("workloads", nargs="*", help="default: all")
    parser.add_argument("--keep", type=Path, help="leave the network files in this folder")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(unknown)}")
    all_checked = True
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.workloads or WORKLOADS:
            report = measure(name, options.data, options.keep or Path(scratch))
            print(json.dumps(report), flush=True)
            all_checked &= report["checked"]
    return 0 if all_checked else 1


if __name__ == "__main__":
    sys.exit(main())
