"""Three well-known networks, and twelve batches of changing size for each, made from real scans.

second: VoxelBackBone8x and dense(), on a KITTI scan.
res: VoxelResBackBone8x and dense(), on two random points in each voxel of lidar125k.
spunet: SpUNetBase(6, 20), on a ScanNet room.
"""

import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from backbones import Batch, SpUNet, ToDense, VoxelBackbone
from spconv_peers import DEVICE

BATCHES, STEPS, TRAINING_SAMPLES = 12, 24, 4

Array = np.typing.NDArray[Any]


class Workload(NamedTuple):
    model: Callable[[], torch.nn.Module]
    points: Callable[[Path, np.random.Generator], Array]
    voxel: tuple[float, float, float]
    origin: tuple[float, float, float] | None = None  # without one, the grid is fitted to each frame
    cells: tuple[int, int, int] | None = None
    most_turn: float = math.pi / 4  # in training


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
    "second": Workload(
        lambda: ToDense(VoxelBackbone(4, (40, 1600, 1408))), kitti, (0.05, 0.05, 0.1), (0, -40, -3), (1408, 1600, 40)
    ),
    "res": Workload(
        lambda: ToDense(VoxelBackbone(5, (40, 1504, 1504), residual=True)),
        lidar,
        (0.1, 0.1, 0.15),
        (-75.2, -75.2, -2),
        (1504, 1504, 40),
    ),
    "spunet": Workload(lambda: SpUNet(6, 20), scannet, (0.05, 0.05, 0.05), most_turn=math.pi),
}


def make_sample(workload: Workload, scan: Array, training: bool, random: np.random.Generator) -> tuple[Array, Array]:
    """Each voxel's first point and its cell, after scaling and turning about z. Training also flips and shuffles."""
    points, most_turn = scan.astype(np.float64), workload.most_turn if training else 0.1
    angle, scale = random.uniform(-most_turn, most_turn), random.uniform(0.95, 1.05)
    if training:
        points = random.permutation(points)
        points[:, 1] *= random.choice([-1, 1])
    cosine, sine = math.cos(angle), math.sin(angle)
    points[:, :3] = points[:, :3] @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]) * scale
    cells = np.floor((points[:, :3] - (workload.origin or points[:, :3].min(0))) / workload.voxel).astype(np.int64)
    if workload.cells:
        is_inside = ((cells >= 0) & (cells < workload.cells)).all(1)
        points, cells = points[is_inside], cells[is_inside]
    rows = np.sort(np.unique(np.ravel_multi_index(cells.T, cells.max(0) + 1), return_index=True)[1])
    return points[rows], cells[rows]


def make_batch(workload: Workload, scan: Array, training: bool, random: np.random.Generator) -> Batch:
    """Four f32 samples for training, or one in f16. Each keeps the same share of the scan."""
    share, count = random.uniform(0.55, 1), TRAINING_SAMPLES if training else 1
    samples = [make_sample(workload, scan[random.random(len(scan)) < share], training, random) for _ in range(count)]
    features, cells = (torch.from_numpy(np.concatenate(parts)).to(DEVICE) for parts in zip(*samples, strict=True))
    features, rows = features.float() if training else features.half(), cells.new_tensor([len(s[0]) for s in samples])
    if not workload.cells:
        return {"feat": features, "grid_coord": cells, "offset": rows.cumsum(0)}
    coords = torch.cat([torch.repeat_interleave(rows)[:, None], cells.flip(1)], 1).int()
    return {"voxel_features": features, "voxel_coords": coords, "batch_size": count}


def make_batches(workload: Workload, data: Path, training: bool = False, count: int = BATCHES) -> list[Batch]:
    random = np.random.default_rng(0)
    scan = workload.points(data, random)
    return [make_batch(workload, scan, training, random) for _ in range(count)]


def features_of(batch: Batch) -> torch.Tensor:
    features: torch.Tensor = batch["feat" if "feat" in batch else "voxel_features"]
    return features


def in_f32(batch: Batch) -> Batch:
    return {key: value.float() if "feat" in key else value for key, value in batch.items()}


def wall_microseconds(run: Callable[[Batch], object], batch: Batch) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    run(batch)
    torch.cuda.synchronize()
    return round((time.perf_counter() - start) * 1e6, 1)


def median_microseconds(run: Callable[[Batch], object], batches: list[Batch]) -> float:
    """After a first pass."""
    times = [wall_microseconds(run, batches[step % BATCHES]) for step in range(BATCHES + STEPS)]
    return round(statistics.median(times[BATCHES:]), 1)
