"""Times whole PyTorch models, each in a process of its own, and prints a JSON line for each.

    python bench/models.py DATA [model/second/amp model/res/eval ...] [--peer spconv.pytorch] [--losses 200]

model/NAME/amp and f32: a training step with SGD on four samples, under f16 autocast or in f32.
model/NAME/eval: one sample through `model.half().eval()`.
model/NAME/JOB/first: the first step, from an empty cache.
workloads.py describes the names. Our models get `jit3d.fuse`, and are otherwise the peer's code.

us: the median wall time of 24 steps, each with a synchronise, after a first pass.
slowest_us: of that pass's steps but the first.
mib: torch's peak above what was allocated before a step.
launches, kernel_us and waits: of one step, by torch's profiler. A wait is a copy or a count that goes to the host.
output_error and gradient_error: relative, on the first batch, against plain torch in f32.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

OURS, REFERENCE = "jit3d.spconv.pytorch", "plain_torch"
JOBS = [f"model/{name}/{job}" for job, name in itertools.product(("amp", "f32", "eval"), ("second", "res", "spunet"))]
JOBS += ["model/second/amp/first", "model/spunet/f32/first"]


def _call_with(package: str, environment: dict[str, str], function: str, *arguments: Any) -> Any:
    os.environ.update(environment, SPARSE_PACKAGE=package)
    import model_jobs  # which builds the models from that package

    return getattr(model_jobs, function)(*arguments)


def in_process(package: str, function: str, *arguments: Any, **environment: str) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_call_with, package, environment, function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that `jit3d bench --data` takes")
    parser.add_argument("workloads", nargs="*", help="default: all")
    parser.add_argument("--peer", action="append", default=[], help="a package with spconv's interface, to time too")
    parser.add_argument("--losses", type=int, default=0, help="also give the losses of so many steps")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(JOBS):
        parser.error(f"there is no workload {', '.join(unknown)}")
    workloads, all_checked = options.workloads or JOBS, True
    with tempfile.TemporaryDirectory() as scratch:
        expected = Path(scratch)
        in_process(REFERENCE, "save_results", [job.split("/")[1:3] for job in workloads], options.data, expected)
        for number, (workload, package) in enumerate(itertools.product(workloads, [OURS, *options.peer])):
            _, name, job, *first = workload.split("/")
            if first:
                cache = str(expected / f"{number}.db")
                report = in_process(package, "time_first", name, job, options.data, expected, JIT3D_CACHE=cache)
            else:
                report = in_process(package, "time_steps", name, job, options.data, expected, options.losses)
            print(json.dumps({"workload" if package == OURS else "peer_workload": workload, **report}), flush=True)
            all_checked &= report["checked"]
    return 0 if all_checked else 1


if __name__ == "__main__":
    sys.exit(main())
