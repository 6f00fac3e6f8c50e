"""Times spconv-triton on the forward workloads of `jit3d bench`, and prints a JSON line each.

    pip install spconv-triton
    python bench/spconv_triton_peer.py DATA conv/lidar125k/c64/f16/fwd conv/lidar125k/c256/f16/fwd

The map is built beforehand and the output is checked against float64. The time is the sum of the peer's kernel
times, which leaves its Python overhead and launch gaps out.
"""

import argparse
import itertools
import json
import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np
import spconv_triton.pytorch as spconv
import torch

DTYPES = {"f16": torch.float16, "f32": torch.float32}
MAX_RELATIVE_ERROR = 1e-3


def load_sites(folder: Path, name: str) -> torch.Tensor:
    for path in (folder / f"{name}.npy", folder / "spconv" / "data" / f"{name}.npy"):
        if path.exists():
            return torch.from_numpy(np.load(path).astype(np.int32)).cuda()
    raise SystemExit(f"there is no {name}.npy in {folder}")


def reference(sites: torch.Tensor, features: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """A 3x3x3 submanifold convolution in float64."""
    side = int(sites.max()) + 3
    strides = torch.tensor([side**3, side**2, side, 1], device=sites.device)
    cells = ((sites.long() + 1) * strides).sum(1)
    sorted_cells, rows = cells.sort()
    output = bias.double().repeat(len(sites), 1)
    for z, y, x in itertools.product(range(3), repeat=3):
        wanted = cells + (z - 1) * side**2 + (y - 1) * side + (x - 1)
        place = torch.searchsorted(sorted_cells, wanted).clamp(max=len(sites) - 1)
        found = sorted_cells[place] == wanted
        output[found] += features[rows[place[found]]].double() @ weight[:, z, y, x].double().T
    return output


def kernel_microseconds(call: Callable[[], object], batches: int = 9, calls: int = 20) -> float:
    times = []
    for _ in range(batches):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(calls):
                call()
            torch.cuda.synchronize()
        times.append(sum(event.self_device_time_total for event in profile.key_averages()) / calls)
    return float(statistics.median(times))


def run(folder: Path, workload: str) -> dict[str, object]:
    _, scan, width, dtype, _ = workload.split("/")
    channels = int(width.removeprefix("c"))
    sites = load_sites(folder, scan)
    features = (torch.rand(len(sites), channels, device="cuda") * 2 - 1).to(DTYPES[dtype])
    batch, *shape = (sites.max(0).values + 1).tolist()
    layer = spconv.SubMConv3d(channels, channels, 3, indice_key="map").cuda().to(DTYPES[dtype]).eval()

    first = layer(spconv.SparseConvTensor(features, sites, shape, batch))
    with_map = first.replace_feature(features)
    expected = reference(sites, features, layer.weight, layer.bias)
    error = float((layer(with_map).features.double() - expected).norm() / expected.norm())
    return {
        "workload": workload,
        "peer": "spconv-triton",
        "device": torch.cuda.get_device_name(),
        "us": round(kernel_microseconds(lambda: layer(with_map)), 2),
        "checked": error < MAX_RELATIVE_ERROR,
        "relative_error": error,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that `jit3d bench --data` takes")
    parser.add_argument("workloads", nargs="+", metavar="conv/SCAN/cWIDTH/DTYPE/fwd")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    for workload in arguments.workloads:
        print(json.dumps(run(arguments.data, workload)), flush=True)


if __name__ == "__main__":
    main()
