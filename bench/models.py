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

With --losses, nothing is timed. Each training job runs for so many steps from the same weights, and gives:
identical: whether two of our runs, from an empty cache and a warm one, have the same losses and final state.
gap: the relative L2 distance of our losses from a peer's. It may be up to four times the noise.
noise: the same between two of the peer's runs, whose first weights differ by a rounding of the job's dtype; and
at least that rounding.

The exit status is 1 if a check fails.
"""

import argparse
import itertools
import json
import math
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

OURS, REFERENCE = "jit3d.spconv.pytorch", "plain_torch"
JOBS = [f"model/{name}/{job}" for job, name in itertools.product(("amp", "f32", "eval"), ("second", "res", "spunet"))]
TRAINING_JOBS = [job for job in JOBS if not job.endswith("eval")]
JOBS += ["model/second/amp/first", "model/spunet/f32/first"]
ROUNDINGS = {"amp": 2**-10, "f32": 2**-23}
JOBS_AT_ONCE = 2  # with more, each wait for the device lasts through all the others' turns on it
MOST_GAP = 4  # times the noise
MOST_NOISE = 0.1  # where one rounding moves the peer's own losses further, any losses would seem to follow them

Report = dict[str, Any]


def _call_with(package: str, environment: dict[str, str], function: str, *arguments: Any) -> Any:
    os.environ.update(environment, SPARSE_PACKAGE=package)
    import model_jobs  # which builds the models from that package

    return getattr(model_jobs, function)(*arguments)


def in_process(package: str, function: str, *arguments: Any, **environment: str) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(_call_with, package, environment, function, *arguments).result()


def time_jobs(workloads: list[str], peers: list[str], data: Path, scratch: Path) -> Iterator[Report]:
    in_process(REFERENCE, "save_results", [job.split("/")[1:3] for job in workloads], data, scratch)
    for number, (workload, package) in enumerate(itertools.product(workloads, [OURS, *peers])):
        _, name, job, *first = workload.split("/")
        cache = {"JIT3D_CACHE": str(scratch / f"{number}.db")} if first else {}
        report = in_process(package, "time_first" if first else "time_steps", name, job, data, scratch, **cache)
        yield {"workload" if package == OURS else "peer_workload": workload, **report}


def compare_losses(workload: str, peers: list[str], data: Path, scratch: Path, steps: int) -> Report:
    _, name, job = workload.split("/")

    def train(package: str, nudge: float = 0) -> Any:
        cache = str(scratch / f"{name}-{job}.db")
        return in_process(package, "train", name, job, data, steps, nudge, JIT3D_CACHE=cache)

    ours, gaps = train(OURS), {}
    is_identical, losses = ours == train(OURS), ours[0]
    for peer in peers:
        theirs, nudged = train(peer)[0], train(peer, ROUNDINGS[job])[0]
        gap, noise = (math.dist(other, theirs) / math.hypot(*theirs) for other in (losses, nudged))
        gaps[peer] = {"gap": gap, "noise": max(noise, ROUNDINGS[job]), "last_loss": theirs[-1]}
    follows = all(each["gap"] / MOST_GAP <= each["noise"] <= MOST_NOISE for each in gaps.values())
    report = {"workload": f"{workload}/losses", "checked": is_identical and follows, "identical": is_identical}
    return report | {"first_loss": losses[0], "last_loss": losses[-1], "peers": gaps}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that `jit3d bench --data` takes")
    parser.add_argument("workloads", nargs="*", help="default: all")
    parser.add_argument("--peer", action="append", default=[], help="a package with spconv's interface, to run too")
    parser.add_argument("--losses", type=int, default=0, metavar="STEPS", help="compare the losses of so many steps")
    options = parser.parse_args()
    known = TRAINING_JOBS if options.losses else JOBS
    if unknown := set(options.workloads) - set(known):
        parser.error(f"there is no {'training job' if options.losses else 'workload'} {', '.join(unknown)}")
    multiprocessing.set_forkserver_preload(["torch", "torch._dynamo"])  # which take longer to import than most jobs
    workloads, all_checked = options.workloads or known, True
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(JOBS_AT_ONCE) as side_by_side:
        shared = options.peer, options.data, Path(scratch)
        if options.losses:
            reports = side_by_side.map(lambda job: compare_losses(job, *shared, options.losses), workloads)
        else:
            reports = time_jobs(workloads, *shared)
        for report in reports:
            print(json.dumps(report), flush=True)
            all_checked &= report["checked"]
    return 0 if all_checked else 1


if __name__ == "__main__":
    sys.exit(main())
