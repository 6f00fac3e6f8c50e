"""Times peers on the bev/ and fps/ workloads of `jit3d bench`, and prints a JSON line for each peer and workload.

    pip install conch-triton-kernels torch-quickfps-cu130 torch-fps
    python bench/bev_fps_peers.py DATA [PATTERN ...]

A pattern picks the lines whose workload or peer contains it. Times are medians between CUDA events.

bev/: Conch, with indices ready, zero-filling included and L2 flushed. It is checked against index_add and indexing.

fps/: torch-quickfps in the fastest of its tree heights and its plain kernel, and torch-fps. A plain kernel takes the
same time for every sample, so on a large cloud it takes only samples_timed, and its time is scaled up. The peers fuse
multiplies and adds, so they may leave the strict rule: same_indices counts the places where they agree with its golden
file, and overlap is the share of their samples that it has anywhere.

Each peer has a process of its own, so a crash or a hang spares the others. The exit status is 1 if a workload fails or
its check does.
"""

import argparse
import functools
import importlib
import json
import math
import multiprocessing
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import torch

Report = dict[str, object]

DEVICE = "cuda"
PATIENCE_SECONDS = 20  # for one workload, compiling included


def find_file(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / "bev-fps" / "data" / name, folder / "bev-fps" / "golden" / name):
        if path.exists():
            return path
    raise FileNotFoundError(f"there is no {name} in {folder}")


def splitmix64(seed: int, count: int) -> np.ndarray:
    bits = seed + np.arange(1, count + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return bits ^ bits >> 31


def device_microseconds(
    call: Callable[[], object], runs: int, before_each: Callable[[], object] | None = None
) -> float:
    """Nothing waits between runs, so the host gets ahead of the device where it can."""
    events = [(torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for _ in range(runs)]
    for start, end in events:
        if before_each:
            before_each()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(float(start.elapsed_time(end)) for start, end in events) * 1e3


# ---- BEV pooling ----


@dataclass(frozen=True)
class Frustum:
    transform: str
    scale: float
    crop: tuple[int, int]
    shape: tuple[int, int, int]  # depths, rows, columns
    depth_step: float
    lower: tuple[float, float, float]
    step: tuple[float, float, float]


@dataclass(frozen=True)
class Scene:
    extent: tuple[int, int, int]  # x, y, z
    channels: int
    points: int  # within the grid
    intervals: int
    frustum: Frustum | None = None  # otherwise cells are drawn uniformly


FUSION = Frustum("cam2lidar", 0.48, (32, 176), (118, 32, 88), 0.5, (-54, -54, -10), (0.3, 0.3, 20))
DET = Frustum("cam2ego", 0.44, (0, 140), (59, 16, 44), 1, (-51.2, -51.2, -5), (0.8, 0.8, 8))
SCENES = {
    "synth": Scene((800, 800, 20), 64, 6_000_000, 4_790_749),
    "fusion": Scene((360, 360, 1), 80, 1_835_478, 97_326, FUSION),
    "det": Scene((128, 128, 1), 64, 179_324, 11_431, DET),
}
SUM_TOLERANCE = 1e-3  # for up to 886 standard normal terms, added in another order
L2_FLUSH_BYTES = 256 << 20


def frustum_cells(folder: Path, frustum: Frustum) -> np.ndarray:
    """[points, 3], truncated toward zero, and not all within the grid."""
    depths, rows, columns = frustum.shape
    depth = 1 + frustum.depth_step * np.arange(depths)[:, None, None]
    u = (np.linspace(0, 703, columns) + frustum.crop[0]) / frustum.scale
    v = (np.linspace(0, 255, rows)[:, None] + frustum.crop[1]) / frustum.scale
    positions = []
    for camera in json.loads(find_file(folder, "nuscenes_calib.json").read_text())["cameras"]:
        (fx, _, cx), (_, fy, cy), _ = camera["intrinsics"]
        homogeneous = np.broadcast_arrays(depth * (u - cx) / fx, depth * (v - cy) / fy, depth, 1.0)
        positions.append(np.stack(homogeneous, -1).reshape(-1, 4) @ np.transpose(camera[frustum.transform]))
    return np.asarray((np.concatenate(positions) - frustum.lower) / frustum.step, np.int64)


@functools.cache
def sorted_coordinates(folder: Path, scene: Scene) -> torch.Tensor:
    """[points, 4]: x, y, z and batch. Frusta are sorted as BEVFusion sorts, and uniform cells as Conch does."""
    if scene.frustum:
        cells = frustum_cells(folder, scene.frustum)
        ranks = np.ravel_multi_index(cells[((cells >= 0) & (cells < scene.extent)).all(1)].T, scene.extent)
        x, y, z = np.unravel_index(np.sort(ranks), scene.extent)
    else:
        ranks = (splitmix64(0, scene.points) % math.prod(scene.extent)).astype(np.int64)
        z, y, x = np.unravel_index(np.sort(ranks), scene.extent[::-1])
    return torch.tensor(np.stack([x, y, z, np.zeros_like(x)], 1), dtype=torch.int32, device=DEVICE)


def measure_conch(folder: Path, workload: str) -> Report:
    conch = importlib.import_module("conch.ops.vision.bev_pool")
    _, name, direction = workload.split("/")
    scene = SCENES[name]
    size_x, size_y, size_z = scene.extent
    coordinates = sorted_coordinates(folder, scene)
    x, y, z, _ = coordinates.long().T
    cells = (z * size_x + x) * size_y + y
    lengths = torch.unique_consecutive(cells, return_counts=True)[1].int()
    if (len(cells), len(lengths)) != (scene.points, scene.intervals):
        raise ValueError(f"{name} came out as {len(cells)} points in {len(lengths)} intervals")
    intervals = (coordinates, lengths.cumsum(0).int() - lengths, lengths)
    grid = (1, size_z, size_x, size_y)

    torch.manual_seed(0)
    if direction == "fwd":
        features = torch.randn(scene.points, scene.channels, device=DEVICE)
        call = functools.partial(conch.bev_pool, features, *intervals, *grid)
        expected = features.new_zeros(math.prod(grid), scene.channels).index_add_(0, cells, features)
    else:
        gradient = torch.randn(*grid, scene.channels, device=DEVICE)
        call = functools.partial(conch.bev_pool_backward, gradient, *intervals)
        expected = gradient.view(-1, scene.channels)[cells]
    error = float(expected.sub_(call().view_as(expected)).abs_().max())

    flush = torch.empty(L2_FLUSH_BYTES // 4, device=DEVICE)
    return {
        "us": round(device_microseconds(call, 15, flush.zero_), 2),
        "checked": error <= (SUM_TOLERANCE if direction == "fwd" else 0),
        "worst_error": error,
    }


# ---- Farthest point sampling ----


@dataclass(frozen=True)
class Clouds:
    points: torch.Tensor  # [clouds, points, 3]
    golden: np.ndarray  # [clouds, samples]


@dataclass(frozen=True)
class Sampler:
    setting: str
    sample: Callable[[int], torch.Tensor]  # from a number of samples to their indices
    is_plain: bool  # every sample visits every point


SAMPLING = ("4x1024/m256", "32x1024/m512", "8x16384/m4096", "kitti/m4096", "kitti/m16384", "1x1000000/m16384")
MOST_PLAIN_VISITS = 1 << 29  # points times samples: about a third of a second
LEAST_OVERLAP = 0.9
LEAF_POINTS = range(16, 256)  # worth trying: larger leaves are slower
MOST_TREE_HEIGHT = 12  # that torch-quickfps takes


def load_clouds(folder: Path, workload: str) -> Clouds:
    _, name, samples = workload.split("/")
    if name == "kitti":
        points, golden = np.load(find_file(folder, "kitti_000001.npy"))[None], "kitti_000001_m16384"
    else:
        clouds, count = map(int, name.split("x"))
        points = (splitmix64(1, clouds * count * 3) >> 40).reshape(clouds, count, 3) / 2**24
        golden = f"uniform_{name}_{samples}"
    indices = np.load(find_file(folder, f"{golden}_strict.npy")).reshape(len(points), -1)
    return Clouds(torch.tensor(points, dtype=torch.float32, device=DEVICE), indices[:, : int(samples[1:])])


def measure_sampler(clouds: Clouds, sampler: Sampler, runs: int) -> tuple[float, Report]:
    samples = clouds.golden.shape[1]
    timed = min(samples, MOST_PLAIN_VISITS // clouds.points.shape[1]) if sampler.is_plain else samples
    sampler.sample(16)  # compiles and loads the kernels
    results = []
    us = device_microseconds(lambda: results.append(sampler.sample(timed)), runs) * samples / timed
    indices, golden = results[-1].cpu().numpy(), clouds.golden[:, :timed]
    overlap = sum(len(np.intersect1d(*pair)) for pair in zip(indices, golden, strict=True)) / golden.size
    return us, {
        "us": round(us, 2),
        "checked": overlap >= LEAST_OVERLAP,
        "setting": sampler.setting,
        "samples_timed": timed,
        "same_indices": int((indices == golden).sum()),
        "indices": golden.size,
        "overlap": round(overlap, 5),
    }


def measure_fastest(clouds: Clouds, samplers: list[Sampler]) -> Report:
    """One run of each finds the fastest, which then gets as many as fit in about half a second."""
    trials = {sampler: measure_sampler(clouds, sampler, runs=1) for sampler in samplers}
    right = [sampler for sampler, (_, report) in trials.items() if report["checked"]]
    fastest = min(right or samplers, key=lambda sampler: trials[sampler][0])
    runs = min(max(round(5e5 / trials[fastest][0]), 3), 15)
    trial_us = {sampler.setting: round(us) for sampler, (us, _) in trials.items()}
    return {**measure_sampler(clouds, fastest, runs)[1], "trial_us": trial_us}


def measure_quickfps(folder: Path, workload: str) -> Report:
    quickfps = importlib.import_module("torch_quickfps")
    clouds = load_clouds(folder, workload)
    samplers = [Sampler("plain", functools.partial(quickfps.sample_idx_baseline, clouds.points, start_idx=0), True)]
    for height in range(1, MOST_TREE_HEIGHT + 1):
        if clouds.points.shape[1] >> height in LEAF_POINTS:
            sample = functools.partial(quickfps.sample_idx, clouds.points, h=height, start_idx=0)
            samplers.append(Sampler(f"h={height}", sample, False))
    return measure_fastest(clouds, samplers)


def measure_torch_fps(folder: Path, workload: str) -> Report:
    peer = importlib.import_module("torch_fps").farthest_point_sampling
    clouds = load_clouds(folder, workload)
    everywhere = torch.ones(clouds.points.shape[:2], dtype=torch.bool, device=DEVICE)
    sample = functools.partial(peer, clouds.points, everywhere, random_start=False, validate=False, assume_finite=True)
    return measure_fastest(clouds, [Sampler("plain", sample, True)])


# ---- Running the peers ----

Measure = Callable[[Path, str], Report]

PEERS: dict[str, tuple[Measure, list[str]]] = {
    "conch": (measure_conch, [f"bev/{scene}/{direction}" for scene in SCENES for direction in ("fwd", "bwd")]),
    "torch-quickfps": (measure_quickfps, [f"fps/{name}" for name in SAMPLING]),
    "torch-fps": (measure_torch_fps, [f"fps/{name}" for name in SAMPLING]),
}


def failure(reason: str) -> Report:
    return {"checked": False, "error": reason}


def send_reports(measure: Measure, folder: Path, workloads: list[str], parent: Connection) -> None:
    """Stops at the first exception, which may have left CUDA unusable in this process."""
    try:
        for workload in workloads:
            parent.send({**measure(folder, workload), "device": torch.cuda.get_device_name()})
    except Exception as error:
        traceback.print_exception(error)
        parent.send(failure(f"{type(error).__name__}: {error}"))


def isolated_reports(measure: Measure, folder: Path, workloads: list[str]) -> Iterator[Report]:
    """One for each workload. After a failure a new process takes over, but a peer that hangs gets no second chance."""
    forking = multiprocessing.get_context("fork")  # saves importing torch again; this process never starts CUDA
    done, hung = 0, False
    while done < len(workloads) and not hung:
        receiver, sender = forking.Pipe(duplex=False)
        child = forking.Process(target=send_reports, args=(measure, folder, workloads[done:], sender), daemon=True)
        child.start()
        sender.close()
        report: Report = {}
        while done < len(workloads) and "error" not in report:
            hung = not receiver.poll(PATIENCE_SECONDS)
            try:
                report = failure(f"no result in {PATIENCE_SECONDS} s") if hung else receiver.recv()
            except EOFError:
                child.join()
                report = failure(f"the peer's process ended with {child.exitcode}")
            done += 1
            yield report
        child.kill()
        child.join(PATIENCE_SECONDS)
    yield from (failure("not run, since the peer hung") for _ in workloads[done:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that `jit3d bench --data` takes")
    parser.add_argument("patterns", nargs="*", metavar="pattern", default=[""])
    arguments = parser.parse_args()
    checks = []
    for peer, (measure, workloads) in PEERS.items():
        wanted = [name for name in workloads if any(part in name or part in peer for part in arguments.patterns)]
        for workload, report in zip(wanted, isolated_reports(measure, arguments.data, wanted), strict=True):
            print(json.dumps({"workload": workload, "peer": peer, **report}), flush=True)
            checks.append(report["checked"])
    if not checks:
        parser.error("no workload or peer matches")
    return 0 if all(checks) else 1


if __name__ == "__main__":
    sys.exit(main())
