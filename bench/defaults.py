"""Times convolutions drawn at random from real models, untuned and tuned, and prints a JSON line for each.

    python bench/defaults.py DATA [--seed 0] [--count 30] [--budget 10] [--dtype float16]

Each model is exported on one frame, and a layer is timed as `jit3d net time` does, on the map that it has there. It is
then tuned on its own sites for --budget seconds, and timed again. The last line has the mean and the worst `ratio`,
which is untuned over tuned. Defaults that were chosen by looking at one draw must be judged by another.

second, res and spunet are as in workloads.py. The others are:
part-a2: Part-A2's U-Net, on the KITTI scan.
pillars: the layers of PillarNet's 2D encoder, on the LiDAR sweep.
resnet: those of a ResNet for rooms, of 64 to 512 channels behind a stem of 7x7x7, on the ScanNet room.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

import jit3d
import jit3d.spconv.pytorch as spconv
from backbones import Batch, PartA2UNet, Sparse, activated, calibrate
from spconv_peers import DEVICE
from workloads import WORKLOADS, in_f32, make_batches

Report = dict[str, Any]


class Pyramid(nn.Module):
    """A stem, and at each further width a strided layer and three submanifold ones, for one sample."""

    def __init__(self, axes: int, channels: int, stem: int, widths: Sequence[int]) -> None:
        super().__init__()
        submanifold, strided = (getattr(spconv, f"{kind}Conv{axes}d") for kind in ("SubM", "Sparse"))
        layers = [submanifold(channels, widths[0], stem)]
        for level, (fine, coarse) in enumerate(itertools.pairwise(widths)):
            layers.append(strided(fine, coarse, 3, 2, 1))
            layers += (submanifold(coarse, coarse, 3, indice_key=f"level{level}") for _ in range(3))
        self.axes, self.layers = axes, spconv.SparseSequential(*map(activated, layers))

    def forward(self, batch: Batch) -> torch.Tensor:
        features: torch.Tensor = self.layers(Sparse(batch["features"], batch["coords"], [2048] * self.axes, 1)).features
        return features


def as_pillars(frame: Batch) -> Batch:
    coords = frame["voxel_coords"][:, [0, 2, 3]].unique(dim=0)
    return {"features": torch.rand(len(coords), 32, device=DEVICE), "coords": coords}


def as_room(frame: Batch) -> Batch:
    return {"features": frame["feat"], "coords": nn.functional.pad(frame["grid_coord"].int(), (1, 0))}


class Model(NamedTuple):
    make: Callable[[], nn.Module]
    scan: str  # the workload whose frame it takes
    adapt: Callable[[Batch], Batch] = dict


MODELS = {name: Model(workload.model, name) for name, workload in WORKLOADS.items()} | {
    "part-a2": Model(lambda: PartA2UNet(4, (40, 1600, 1408), (0.05, 0.05, 0.1), (0, -40, -3)), "second"),
    "pillars": Model(lambda: Pyramid(2, 32, 3, (32, 64, 128, 256)), "res", as_pillars),
    "resnet": Model(lambda: Pyramid(3, 6, 7, (64, 64, 128, 256, 512)), "spunet", as_room),
}


def command(*words: object) -> Any:
    line = [sys.executable, "-m", "jit3d", *map(str, words), "--json"]
    return json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)


class Network:
    """A model's file, with its frame and the sites of each of its layers, in a folder of its own."""

    def __init__(self, model: nn.Module, frame: Batch, folder: Path) -> None:
        folder.mkdir()
        self.folder, self.file = folder, folder / "network.safetensors"
        jit3d.export(model, [(dict(frame),)], self.file)
        tensors = {name: value for name, value in frame.items() if isinstance(value, torch.Tensor)}
        self.inputs = [f"{name}={self.save(name, tensor)}" for name, tensor in tensors.items()]
        self.sites: dict[int, torch.Tensor] = {}  # by their count
        for layer in model.modules():
            if isinstance(layer, spconv.conv.SparseConvolution):
                layer.register_forward_hook(lambda _, __, y: self.sites.update({len(y.indices): y.indices}))
        model(dict(frame))

    def save(self, name: str, tensor: torch.Tensor) -> Path:
        np.save(path := self.folder / f"{name}.npy", tensor.cpu().numpy())
        return path

    def time_layers(self) -> dict[str, Report]:
        steps = command("net", "time", self.file, *self.inputs)["steps"]
        return {step["name"]: step for step in steps if step["op"] == "conv"}

    def tune(self, layer: Report, budget: int) -> Report:
        """A linear layer has no use for sites."""
        problem = dict(word.split("=") for word in layer["problem"].split())
        entry = {key: int(value) if value.isdigit() else value for key, value in problem.items()}
        manifest = self.folder / "layer.yaml"
        manifest.write_text(json.dumps({"problems": [{"operation": "conv", "size": layer["rows"], **entry}]}))
        data = [] if "linear" in layer["folded"] else ["--data", self.save("sites", self.sites[layer["rows"]])]
        (search,) = command("tune", manifest, "--budget", budget, "--force", *data)["problems"]
        return {key: search.get(key) for key in ("winner", "timed", "candidates")}


def compare(networks: dict[str, Network], seed: int, count: int, budget: int) -> Iterator[Report]:
    """Every untuned time is taken first, since a winner serves the sizes near its own too."""
    distinct = {
        (layer["problem"], layer["rows"]): (name, layer)
        for name, network in networks.items()
        for layer in network.time_layers().values()
    }
    for name, layer in random.Random(seed).sample(list(distinct.values()), min(count, len(distinct))):
        search = networks[name].tune(layer, budget)
        tuned = networks[name].time_layers()[layer["name"]]["us"]
        times = {"us": layer["us"], "tuned_us": tuned, "ratio": round(layer["us"] / tuned, 3)}
        about = {"workload": f"defaults/{name}/{layer['name']}", "problem": layer["problem"], "rows": layer["rows"]}
        yield about | times | search


def export_models(data: Path, dtype: torch.dtype, folder: Path) -> Iterator[tuple[str, Network]]:
    for name, model in MODELS.items():
        (scan,) = make_batches(WORKLOADS[model.scan], data, count=1)
        frame = {key: value.to(dtype) if "feat" in key else value for key, value in model.adapt(scan).items()}
        yield name, Network(calibrate(model.make().to(DEVICE), in_f32(frame)).to(dtype), frame, folder / name)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that `jit3d bench --data` takes")
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--count", type=int, default=30, help="of layers")
    parser.add_argument("--budget", type=int, default=10, metavar="SECONDS", help="to tune each layer")
    parser.add_argument("--dtype", choices=("float16", "float32"), default="float16")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(JIT3D_CACHE=f"{scratch}/cache.db", JIT3D_TUNE="off")
        networks = dict(export_models(options.data, getattr(torch, options.dtype), Path(scratch)))
        ratios = []
        for report in compare(networks, options.seed, options.count, options.budget):
            print(json.dumps(report), flush=True)
            ratios.append(report["ratio"])
    print(json.dumps({"workload": "defaults", "mean": round(statistics.mean(ratios), 3), "worst": max(ratios)}))


if __name__ == "__main__":
    main()
