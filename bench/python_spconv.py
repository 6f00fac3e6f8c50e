"""Times the same model code on jit3d.spconv and on its peers, and prints a JSON line for each workload.

    python bench/python_spconv.py DATA [--peer spconv-triton] [--profile]

python/conv-call: a submanifold 3x3x3 layer of 64 channels with its map cached, per call in a loop.
python/kitti13k/backbone: twelve layers, each followed by nn.BatchNorm1d and nn.ReLU, maps included.

Both are the median wall time of fp16 inference on kitti13k, and are checked against float64.
"""

import argparse
import copy
import cProfile
import dataclasses
import functools
import json
import pstats
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import torch

import jit3d.spconv.pytorch
import spconv_peers as harness
from spconv_peers import Layer, Sites, Trial

LOOP_CALLS = 200


def looped_microseconds(call: Callable[[], object]) -> float:
    def loop() -> None:
        for _ in range(LOOP_CALLS):
            call()

    return harness.wall_microseconds(loop, rounds=21) / LOOP_CALLS


def conv_call(package: ModuleType, sites: Sites) -> Trial:
    trial = harness.forward_trial(package, sites, Layer(64, 64), torch.float16)
    return dataclasses.replace(trial, timer=looped_microseconds)


def random_batch_norm(channels: int) -> torch.nn.BatchNorm1d:
    norm = torch.nn.BatchNorm1d(channels)
    for name, value in norm.state_dict().items():
        if value.is_floating_point():
            value.uniform_(*((0.5, 1.5) if name in ("weight", "running_var") else (-0.1, 0.1)))
    return norm.to(harness.DEVICE, torch.float16).eval()


def backbone(package: ModuleType, sites: Sites) -> Trial:
    """Laid out as OpenPCDet's is: a SparseSequential for each layer, and a key for each grid."""
    features = expected = harness.random_features(sites, harness.BACKBONE[0].in_channels, torch.float16)
    make_input = functools.partial(harness.sparse_tensor, package, sites, features)
    blocks = []
    for layer in harness.BACKBONE:
        convolution = harness.make_module(package, layer, torch.float16, map_key=f"grid {sites.extents}")
        norm = random_batch_norm(layer.out_channels)
        blocks.append(package.SparseSequential(convolution, norm, torch.nn.ReLU()))
        sites, expected = harness.convolve(layer, sites, expected, convolution.weight, convolution.bias)
        expected = copy.deepcopy(norm).double()(expected).relu()
    network = package.SparseSequential(*blocks).eval()
    error = harness.sparse_error(network(make_input()), sites, expected)
    return Trial(lambda: network(make_input()), harness.wall_microseconds, error, len(expected))


WORKLOADS = {"python/conv-call": conv_call, "python/kitti13k/backbone": backbone}


def print_profile(workload: str, trial: Trial) -> None:
    print(f"{workload}: {harness.kernel_microseconds(trial.call):.1f} us of kernels a call", file=sys.stderr)
    with cProfile.Profile() as profile:
        for _ in range(1000):
            trial.call()
    print("1000 calls, so that a total of 0.001 s is 1 us a call:", file=sys.stderr)
    pstats.Stats(profile, stream=sys.stderr).strip_dirs().sort_stats("tottime").print_stats(30)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that `jit3d bench --data` takes")
    parser.add_argument("--peer", choices=harness.PACKAGES, help="time this package too")
    parser.add_argument(
        "--quick", action="store_true", help="let spconv-triton try only one tile size, to compile less"
    )
    parser.add_argument("--profile", action="store_true", help="print where our host time goes, to standard error")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    sites = harness.load_sites(options.data, "kitti13k")

    def measure(package: ModuleType, workload: str) -> tuple[Trial, float, bool]:
        torch.manual_seed(0)
        trial = WORKLOADS[workload](package, sites)
        return trial, round(trial.timer(trial.call), 2), trial.relative_error < harness.TOLERANCES["f16"]

    all_checked, trials = True, {}
    for workload in WORKLOADS:
        trial, microseconds, is_right = measure(jit3d.spconv.pytorch, workload)
        trials[workload] = trial
        report = {"workload": workload, "us": microseconds, "checked": is_right, "relative_error": trial.relative_error}
        if options.peer:
            peer = harness.import_peer(options.peer, tf32=False)
            if options.peer == "spconv-triton":
                harness.configure_triton_tuners(warm_only=False, candidates=1 if options.quick else None)
            _, peer_microseconds, is_peer_right = measure(peer, workload)
            report |= {"peer": options.peer, "peer_us": peer_microseconds, "peer_checked": is_peer_right}
            report |= {"peer_tuned": not options.quick}
        print(json.dumps({**report, "device": torch.cuda.get_device_name()}), flush=True)
        all_checked &= is_right
    if options.profile:  # last, as torch's profiler may slow the launches that follow it
        for workload, trial in trials.items():
            print_profile(workload, trial)
    return 0 if all_checked else 1


if __name__ == "__main__":
    sys.exit(main())
