"""Times whole exported networks from Python, and prints a JSON line for each.

    python bench/networks.py DATA [net/second net/res net/spunet] [--keep FOLDER] [--frames 10000]

workloads.py describes them. Each has twelve f16 frames of one sample. The first four are the examples of the export.

us: the median wall time of 24 frames, each with a synchronise, after a first pass. eager_us: that of the model itself.
mib: the peak of torch's memory for them, which is the arena and the outputs.
first_ms: from jit3d.load to the first result, in a new process with a warm cache and a CUDA context.
relative_error: the worst frame's, against the same weights in f32.
drift_mib: how much more of the device's and the host's memory is in use after --frames more frames.
"""

import argparse
import copy
import gc
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

import jit3d
from backbones import Batch, calibrate
from spconv_peers import DEVICE, TOLERANCES, relative_error
from workloads import WORKLOADS, features_of, in_f32, make_batches, median_microseconds

EXAMPLES = 4


def first_milliseconds(name: str, data: Path, file: Path) -> float:
    frame, load = (
        make_batches(WORKLOADS[name], data, count=1)[0],
        jit3d.load,
    )  # CUDA and the package are now up
    torch.cuda.synchronize()
    start = time.perf_counter()
    network = load(file)
    network(frame)
    torch.cuda.synchronize()
    return round((time.perf_counter() - start) * 1e3, 1)


def mebibytes_in_use() -> dict[str, float]:
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {"device": (total - free) / 2**20, "host": resident_pages * resource.getpagesize() / 2**20}


def drift_mebibytes(network: Callable[[Batch], object], frames: list[Batch], count: int) -> dict[str, float]:
    before = mebibytes_in_use()
    for number in range(count):
        network(frames[number % len(frames)])
    return {memory: round(after - before[memory], 1) for memory, after in mebibytes_in_use().items()}


@torch.no_grad()
def measure(name: str, data: Path, folder: Path, more_frames: int) -> dict[str, Any]:
    torch.manual_seed(0)
    frames, file = make_batches(WORKLOADS[name], data), folder / f"{name}.safetensors"
    model = calibrate(WORKLOADS[name].model().to(DEVICE), in_f32(frames[0])).half()
    jit3d.export(model, [(frame,) for frame in frames[:EXAMPLES]], file)

    gc.collect()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    network = jit3d.load(file)
    microseconds = median_microseconds(network, frames)
    mib = round((torch.cuda.max_memory_allocated() - before) / 2**20, 1)
    drift = drift_mebibytes(network, frames, more_frames)

    exact = copy.deepcopy(model).float()
    error = max(relative_error(network(frame), exact(in_f32(frame)).double()) for frame in frames)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        first = process.submit(first_milliseconds, name, data, file).result()
    rows = [len(features_of(frame)) for frame in frames]
    return {
        "workload": f"net/{name}",
        "us": microseconds,
        "checked": error < TOLERANCES["f16"],
        "relative_error": error,
        "mib": mib,
        "drift_mib": drift,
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
    parser.add_argument("--frames", type=int, default=1000, help="over which memory is watched")
    options = parser.parse_args()
    names = [name.removeprefix("net/") for name in options.workloads]
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(unknown)}")
    all_checked = True
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or WORKLOADS:
            report = measure(name, options.data, options.keep or Path(scratch), options.frames)
            print(json.dumps(report), flush=True)
            all_checked &= report["checked"]
    return 0 if all_checked else 1


if __name__ == "__main__":
    sys.exit(main())
