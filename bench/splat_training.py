"""Times whole trainings of a scene beside gsplat's, and prints a JSON line each.

    pip install gsplat==1.5.3 pillow git+https://github.com/rahul-goel/fused-ssim
    python bench/splat_training.py DATASET

train/SCENE/STEPS/gsplat: gsplat_loop.py on gsplat's own kernels. It is left out without a GPU or those packages.
train/SCENE/STEPS/aliases: the same file under jit3d.run, which needs no fused-ssim.
train/SCENE/STEPS/classic: `jit3d train` with the same recipe.
train/SCENE/default: `jit3d train` with its own, beside gsplat's run of the best PSNR.

`speedup` and `psnr_gain` are over gsplat. jit3d's cache is warmed first. peak_mib is the most that the device's free
memory fell during the process, so nothing else may use the GPU.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

MANIFESTS = Path(__file__).resolve().parents[1] / "configs/manifests"

Result = dict[str, float]


def free_mebibytes() -> float:
    return torch.cuda.mem_get_info()[0] / 2**20 if torch.cuda.is_available() else 0


def run(command: list[object]) -> Result:
    """Its last line of output is JSON."""
    with tempfile.TemporaryFile() as output:
        least_free = free_before = free_mebibytes()
        process = subprocess.Popen(list(map(str, command)), stdout=output)
        while process.poll() is None:
            least_free = min(least_free, free_mebibytes())
            time.sleep(0.02)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        printed = json.loads(output.readlines()[-1])
    result = {key: printed[key] for key in ("seconds", "psnr", "gaussians")}
    return result | ({"peak_mib": free_before - least_free} if free_before else {})


def warm(command: str) -> None:
    for name in "splat_training", "fitting", "train":
        subprocess.run([command, "warm", MANIFESTS / f"{name}.yaml"], stdout=sys.stderr, check=True)


def report(workload: str, result: Result, baseline: Result | None = None) -> None:
    if baseline:
        result |= {"speedup": baseline["seconds"] / result["seconds"], "psnr_gain": result["psnr"] - baseline["psnr"]}
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "host"
    rounded = {key: round(value, 3) for key, value in result.items()}
    print(json.dumps({"workload": workload, **rounded, "device": device}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path, help="as gsplat_loop.py takes it")
    parser.add_argument("--steps", type=int, nargs="+", default=[7000, 30000], help="of gsplat's recipe")
    parser.add_argument("--default-steps", type=int, help="in place of the default recipe's own")
    parser.add_argument("--downscale", type=int, default=1)
    parser.add_argument("--command", default="jit3d", help="its path")
    arguments = parser.parse_args()
    name, baselines = f"train/{arguments.dataset.resolve().name}", dict[int, Result]()
    has_loop = all(map(importlib.util.find_spec, ("gsplat", "PIL")))
    has_baseline = has_loop and torch.cuda.is_available() and importlib.util.find_spec("fused_ssim")
    if not has_baseline:
        print("there is no baseline without a GPU, gsplat, fused-ssim and Pillow", file=sys.stderr)
    warm(arguments.command)
    with tempfile.TemporaryDirectory() as folder:
        train = [arguments.command, "train", arguments.dataset, "--downscale", arguments.downscale, "--json"]
        train += ["-o", f"{folder}/scene.ply"]
        for steps in arguments.steps:
            loop = [Path(__file__).with_name("gsplat_loop.py"), arguments.dataset, steps, arguments.downscale]
            if has_baseline:
                baselines[steps] = run([sys.executable, *loop])
                report(f"{name}/{steps}/gsplat", baselines[steps])
            classic = run([*train, "--strategy", "classic", "--steps", steps])
            report(f"{name}/{steps}/classic", classic, baselines.get(steps))
            if has_loop:
                aliases = run([sys.executable, "-m", "jit3d.run", *loop])
                report(f"{name}/{steps}/aliases", aliases, baselines.get(steps))
        default = run(train + (["--steps", arguments.default_steps] if arguments.default_steps else []))
        report(f"{name}/default", default, max(baselines.values(), key=lambda result: result["psnr"], default=None))


if __name__ == "__main__":
    main()
