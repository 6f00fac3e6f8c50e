"""Times point and box operators at one size and at ten times that, and prints a JSON line for each.

    python bench/growth.py DATA

A cloud has as many points as kitti_000001.npy in DATA, and there are 9,000 boxes. They grow in three ways:

wider: copies of the scan side by side; boxes around more objects.
denser: copies of the scan in place, each point moved by up to 5 cm; more boxes around the same objects.
clusters: more points in the same 64 clusters, whose deviations range from 1 mm to 1 m.

us and mib: at both sizes, the median wall time of a call from Python, and torch's peak memory for it.
"""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from jit3d import boxes, points
from spconv_peers import DEVICE
from workloads import wall_microseconds

SCALES, ROUNDS = (1, 10), 7
BOXES, OBJECTS, CLUSTERS = 9000, 64, 64

Calls = Iterator[tuple[str, Callable[[], object]]]


def noise(*shape: int) -> torch.Tensor:
    return 2 * torch.rand(shape, device=DEVICE) - 1


def grown(scan: torch.Tensor, way: str, scale: int) -> torch.Tensor:
    if way == "wider":
        return torch.cat([scan + scan.new_tensor([200 * copy, 0, 0]) for copy in range(scale)])
    if way == "denser":
        return scan.repeat(scale, 1) + 0.05 * noise(scale * len(scan), 3)
    centres, deviations = 50 * noise(CLUSTERS, 3), torch.logspace(-3, 0, CLUSTERS, device=DEVICE)
    cluster = torch.randint(CLUSTERS, [scale * len(scan)], device=DEVICE)
    return centres[cluster] + deviations[cluster, None] * torch.randn(len(cluster), 3, device=DEVICE)


def cars_at(centres: torch.Tensor) -> torch.Tensor:
    sizes = centres.new_tensor([3.9, 1.6, 1.56]).expand_as(centres)
    return torch.cat([centres, sizes, torch.pi * noise(len(centres), 1)], 1)


def point_calls(cloud: torch.Tensor) -> Calls:
    keys, cars = cloud[::8].contiguous(), cars_at(cloud[:: len(cloud) // 128])
    features = noise(len(cloud), 64).requires_grad_()
    balls = points.ball_query(cloud, 0.8, 16, keys).indices
    pillars = ((5 * cloud[:, :2]).floor().long() * torch.tensor([1, 2**20], device=DEVICE)).sum(1)

    def both_ways(output: torch.Tensor) -> object:
        return torch.autograd.grad(output, features, output)

    yield "knn", lambda: points.knn(cloud, 16)
    yield "nn3", lambda: points.three_nn(keys, cloud)
    yield "ball", lambda: points.ball_query(cloud, 0.8, 16, keys)
    yield "group", lambda: both_ways(points.group(features, balls))
    yield "segment", lambda: both_ways(points.Segments.from_keys(pillars).reduce(features, "max"))
    yield "in-boxes", lambda: boxes.points_in_boxes(cloud, cars)


def box_calls(way: str, scale: int) -> Calls:
    widening = scale if way == "wider" else 1
    objects = cars_at(noise(OBJECTS * widening, 3) * torch.tensor([35 * widening, 40, 0], device=DEVICE))
    owner = torch.arange(BOXES * scale, device=DEVICE) % len(objects)
    proposals = objects[owner] + noise(len(owner), 7) * objects.new_tensor([0.5, 0.5, 0.1, 0.39, 0.16, 0.16, 0.15])
    scores = noise(len(owner))
    yield "nms", lambda: boxes.nms(proposals, scores, 0.7)


def measure(call: Callable[[], object]) -> tuple[float, float]:
    call()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    microseconds = statistics.median(wall_microseconds(lambda _: call(), {}) for _ in range(ROUNDS))
    return microseconds, round((torch.cuda.max_memory_allocated() - before) / 2**20, 1)


def measure_all(scan: torch.Tensor, way: str, scale: int) -> dict[str, tuple[float, float]]:
    torch.manual_seed(0)
    calls = [*point_calls(grown(scan, way, scale)), *([] if way == "clusters" else box_calls(way, scale))]
    return {name: measure(call) for name, call in calls}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that `jit3d bench --data` takes")
    scan = torch.from_numpy(np.load(parser.parse_args().data / "kitti_000001.npy")).to(DEVICE)
    for way in "wider", "denser", "clusters":
        small, large = (measure_all(scan, way, scale) for scale in SCALES)
        for name in small:
            us, mib = zip(small[name], large[name], strict=True)
            report = {"workload": f"growth/{name}/{way}", "us": us, "mib": mib, "device": torch.cuda.get_device_name()}
            print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
