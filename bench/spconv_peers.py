"""Times spconv-triton or spconv on the conv/ workloads of `jit3d bench`, and prints a JSON line each.

    pip install spconv-triton  # or spconv-cu126
    python bench/spconv_peers.py --peer spconv-triton DATA conv/lidar125k/c64/f16/fwd conv/kitti13k/backbone

conv/SCAN/cWIDTH/f16|f32|tf32/fwd and .../fwd+bwd: the sum of the peer's kernel times with the map cached, which
leaves its Python overhead and launch gaps out.
conv/SCAN/map, conv/SCAN/strided and conv/SCAN/backbone: the median wall time of one call, maps included.

Results are checked against float64. The exit status is 1 if a workload fails or its check does.
"""

import argparse
import contextlib
import functools
import importlib
import itertools
import json
import multiprocessing
import random
import re
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

Axes = tuple[int, ...]
Report = dict[str, object]

DEVICE = "cuda"
TUNING_MS = 20  # for each of Triton's candidates
PACKAGES = {"spconv-triton": "spconv_triton", "spconv": "spconv"}
DTYPES = {"f16": torch.float16, "f32": torch.float32, "tf32": torch.float32}
# Relative L2 errors. spconv may sum f16 products in f16.
TOLERANCES = {"f16": 1e-2, "f32": 1e-5, "tf32": 3e-3}
GRIDS = {
    "lidar125k": (80, 1600, 1600),
    "scannet33k": (96, 192, 192),
    "kitti13k": (41, 1600, 1408),
    "uniform50k": (41, 1600, 1408),
}
WORKLOAD = re.compile(
    r"conv/(?P<scan>[^/]+)/"
    r"(?:c(?P<channels>\d+)/(?P<arithmetic>f16|f32|tf32)/(?P<passes>fwd|fwd\+bwd)|(?P<whole>map|strided|backbone))"
)


@dataclass(frozen=True)
class Layer:
    in_channels: int
    out_channels: int
    kernel: Axes = (3, 3, 3)
    stride: Axes = (1, 1, 1)
    padding: Axes = (1, 1, 1)

    @property
    def is_submanifold(self) -> bool:
        return self.stride == (1, 1, 1)


BACKBONE = (
    Layer(4, 16),
    Layer(16, 16),
    Layer(16, 32, stride=(2, 2, 2)),
    Layer(32, 32),
    Layer(32, 32),
    Layer(32, 64, stride=(2, 2, 2)),
    Layer(64, 64),
    Layer(64, 64),
    Layer(64, 64, stride=(2, 2, 2), padding=(0, 1, 1)),
    Layer(64, 64),
    Layer(64, 64),
    Layer(64, 128, kernel=(3, 1, 1), stride=(2, 1, 1), padding=(0, 0, 0)),
)


@dataclass(frozen=True)
class Sites:
    coords: torch.Tensor  # the sample, then z, y and x
    extents: Axes  # of those four

    def cells(self, coords: torch.Tensor) -> torch.Tensor:
        """A number for each row that grows in row-major order, or -1 outside the grid."""
        _, depth, height, width = self.extents
        sample, z, y, x = coords.long().unbind(1)
        inside = ((coords >= 0) & (coords < coords.new_tensor(self.extents))).all(1)
        return torch.where(inside, ((sample * depth + z) * height + y) * width + x, -1)


def load_sites(folder: Path, scan: str) -> Sites:
    for path in (folder / f"{scan}.npy", folder / "spconv" / "data" / f"{scan}.npy"):
        if path.exists():
            coords = torch.from_numpy(np.load(path).astype(np.int32)).contiguous().to(DEVICE)
            occupied = (coords.max(0).values + 1).tolist()
            return Sites(coords, tuple(map(max, occupied, (1, *GRIDS.get(scan, (1, 1, 1))))))
    raise FileNotFoundError(f"there is no {scan}.npy in {folder}")


# ---- The float64 reference ----


def tap_offsets(layer: Layer, like: torch.Tensor) -> Iterator[torch.Tensor]:
    """Each tap's input site less the stride times its output site, in the order of the weight."""
    for tap in itertools.product(*map(range, layer.kernel)):
        yield like.new_tensor((0, *tap)) - like.new_tensor((0, *layer.padding))


def output_sites(layer: Layer, inputs: Sites) -> Sites:
    """A strided layer's are in row-major order."""
    if layer.is_submanifold:
        return inputs
    batch, *shape = inputs.extents
    axes = zip(shape, layer.kernel, layer.stride, layer.padding, strict=True)
    extents = (batch, *((size + 2 * padding - kernel) // stride + 1 for size, kernel, stride, padding in axes))
    strides = inputs.coords.new_tensor((1, *layer.stride))
    scaled = torch.cat([inputs.coords - offset for offset in tap_offsets(layer, inputs.coords)])
    reached = scaled[(scaled % strides == 0).all(1)] // strides
    cells = Sites(reached, extents).cells(reached).unique()
    return Sites(torch.stack(torch.unravel_index(cells[cells >= 0], extents), 1).int(), extents)


def convolve(
    layer: Layer, inputs: Sites, features: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor
) -> tuple[Sites, torch.Tensor]:
    outputs = output_sites(layer, inputs)
    cells, rows = inputs.cells(inputs.coords).sort()
    origins = outputs.coords * outputs.coords.new_tensor((1, *layer.stride))
    features, taps = features.double(), weight.double().flatten(1, 3)
    result = bias.double().repeat(len(origins), 1)
    for tap, offset in enumerate(tap_offsets(layer, origins)):
        wanted = inputs.cells(origins + offset)
        place = torch.searchsorted(cells, wanted).clamp(max=len(cells) - 1)
        linked = (cells[place] == wanted).nonzero()[:, 0]
        result = result.index_add(0, linked, features[rows[place[linked]]] @ taps[:, tap].T)
    return outputs, result


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    if not actual.isfinite().all():
        raise ValueError("the result is not finite")
    return float((actual.detach().double() - expected.detach()).norm() / expected.detach().norm())


def sparse_error(output: Any, sites: Sites, expected: torch.Tensor) -> float:
    """For an output whose rows are in any order."""
    cells, rows = sites.cells(output.indices).sort()
    if not torch.equal(cells, sites.cells(sites.coords)):
        raise ValueError(f"the {len(cells)} output sites are not the {len(expected)} expected")
    return relative_error(output.features[rows], expected)


# ---- Timing ----


def kernel_microseconds(call: Callable[[], object], batches: int = 5, calls: int = 20) -> float:
    times = []
    for _ in range(batches):
        torch.cuda.synchronize()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(calls):
                call()
            torch.cuda.synchronize()
        times.append(sum(event.self_device_time_total for event in profile.key_averages()) / calls)
    if not statistics.median(times):
        raise RuntimeError("the profiler saw no kernels")
    return float(statistics.median(times))


def wall_microseconds(call: Callable[[], object], rounds: int = 101) -> float:
    times = []
    for _ in range(rounds):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


# ---- The peers ----


@dataclass(frozen=True)
class Trial:
    """A workload that has run once."""

    call: Callable[[], object]
    timer: Callable[[Callable[[], object]], float]
    relative_error: float
    outputs: int


def import_peer(name: str, tf32: bool) -> ModuleType:
    peer = importlib.import_module(f"{PACKAGES[name]}.pytorch")
    constants: Any = importlib.import_module(f"{PACKAGES[name]}.constants")
    constants.SPCONV_ALLOW_TF32 = tf32
    return peer


def run_untimed(call: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
    call()
    return [0.0] * len(quantiles)


def configure_triton_tuners(warm_only: bool, candidates: int | None = None) -> None:
    time_briefly = functools.partial(importlib.import_module("triton.testing").do_bench, warmup=5, rep=TUNING_MS)
    for name in ("gemm", "pair_kernels"):
        members = vars(importlib.import_module(f"spconv_triton.pytorch._impl.{name}")).values()
        for tuner in (member for member in members if type(member).__name__ == "Autotuner"):
            # A stored winner may come from another scan, or from a shared GPU. Compiled kernels stay cached.
            tuner.cache_results = False
            tuner.configs = tuner.configs[:candidates]
            tuner.do_bench = run_untimed if warm_only else time_briefly
            if warm_only:  # so that processes that need the same kernels split the compiling
                random.shuffle(tuner.configs)


def random_features(sites: Sites, channels: int, dtype: torch.dtype) -> torch.Tensor:
    return (torch.rand(len(sites.coords), channels, device=DEVICE) * 2 - 1).to(dtype)


def sparse_tensor(peer: ModuleType, sites: Sites, features: torch.Tensor) -> Any:
    batch, *shape = sites.extents
    return peer.SparseConvTensor(features, sites.coords, shape, batch)


def make_module(peer: ModuleType, layer: Layer, dtype: torch.dtype, map_key: str = "map") -> Any:
    sizes = (layer.in_channels, layer.out_channels, list(layer.kernel))
    if layer.is_submanifold:
        module = peer.SubMConv3d(*sizes, indice_key=map_key)
    else:
        module = peer.SparseConv3d(*sizes, stride=list(layer.stride), padding=list(layer.padding))
    # This about keeps the features' size. With the default weights, a deep network's output is mostly bias.
    bound = layer.in_channels**-0.5
    torch.nn.init.uniform_(module.weight, -bound, bound)
    return module.to(DEVICE, dtype).eval()


def forward_trial(peer: ModuleType, sites: Sites, layer: Layer, dtype: torch.dtype) -> Trial:
    module = make_module(peer, layer, dtype)
    features = random_features(sites, layer.in_channels, dtype)
    with_map = module(sparse_tensor(peer, sites, features)).replace_feature(features)
    _, expected = convolve(layer, sites, features, module.weight, module.bias)
    error = relative_error(module(with_map).features, expected)
    return Trial(lambda: module(with_map), kernel_microseconds, error, len(expected))


def training_trial(peer: ModuleType, sites: Sites, layer: Layer, dtype: torch.dtype) -> Trial:
    module = make_module(peer, layer, dtype).train()
    features = random_features(sites, layer.in_channels, dtype).requires_grad_()
    grad_output = random_features(sites, layer.out_channels, dtype)
    with_map = module(sparse_tensor(peer, sites, features)).replace_feature(features)
    leaves = (features, module.weight, module.bias)

    def call() -> tuple[torch.Tensor, ...]:
        output = module(with_map).features
        # Unlike backward(), this spends no kernels on adding to earlier gradients.
        return output, *torch.autograd.grad(output, leaves, grad_output)

    exact_leaves = [leaf.detach().double().requires_grad_() for leaf in leaves]
    _, output = convolve(layer, sites, *exact_leaves)
    expected = (output, *torch.autograd.grad(output, exact_leaves, grad_output.double()))
    return Trial(call, kernel_microseconds, max(map(relative_error, call(), expected)), len(output))


def map_trial(peer: ModuleType, sites: Sites, layer: Layer, dtype: torch.dtype) -> Trial:
    batch, *shape = sites.extents

    def call() -> Any:
        return peer.ops.get_indice_pairs_implicit_gemm(
            sites.coords,
            batch,
            shape,
            peer.ConvAlgo.MaskImplicitGemm,
            ksize=list(layer.kernel),
            stride=list(layer.stride),
            padding=list(layer.padding),
            dilation=[1, 1, 1],
            out_padding=[0, 0, 0],
            subm=True,
            is_train=False,
        )

    # A convolution through the map checks its masks and row order along with its links.
    module = make_module(peer, layer, dtype)
    features = random_features(sites, layer.in_channels, dtype)
    _, _, links, _, row_masks, _, row_order, _, tap_masks = call()
    output, _, _ = peer.ops.implicit_gemm(
        features, module.weight, links, row_masks, row_order, len(features), tap_masks, False, True, bias=module.bias
    )
    _, expected = convolve(layer, sites, features, module.weight, module.bias)
    return Trial(call, wall_microseconds, relative_error(output, expected), len(expected))


def network_trial(peer: ModuleType, sites: Sites, layers: Sequence[Layer], dtype: torch.dtype, relu: bool) -> Trial:
    """Each weight and bias stands for a folded BatchNorm too, which is the least work for either peer."""
    features = random_features(sites, layers[0].in_channels, dtype)
    source = sparse_tensor(peer, sites, features)
    modules, expected = [], features
    for layer in layers:
        module = make_module(peer, layer, dtype, map_key=f"grid {sites.extents}")
        sites, expected = convolve(layer, sites, expected, module.weight, module.bias)
        if relu:
            module.act_type = type(module.act_type).ReLU
            expected = expected.relu()
        modules.append(module)
    network = peer.SparseSequential(*modules).eval()
    error = sparse_error(network(source), sites, expected)
    return Trial(lambda: network(source), wall_microseconds, error, len(expected))


def measure(peer_name: str, folder: Path, workload: str, warm_only: bool) -> Report:
    parts = WORKLOAD.fullmatch(workload)
    if not parts:
        raise ValueError("no such workload: see --help")
    kind, arithmetic = parts["passes"] or parts["whole"], parts["arithmetic"] or "f16"
    channels, dtype = int(parts["channels"] or 64), DTYPES[arithmetic]
    peer = import_peer(peer_name, tf32=arithmetic == "tf32")
    if peer_name == "spconv-triton":
        configure_triton_tuners(warm_only)
    sites = load_sites(folder, parts["scan"])
    torch.manual_seed(0)
    torch.set_grad_enabled(kind == "fwd+bwd")

    if kind == "backbone":
        trial = network_trial(peer, sites, BACKBONE, dtype, relu=True)
    elif kind == "strided":
        trial = network_trial(peer, sites, [Layer(channels, channels, stride=(2, 2, 2))], dtype, relu=False)
    else:
        start = {"fwd": forward_trial, "fwd+bwd": training_trial, "map": map_trial}[kind]
        trial = start(peer, sites, Layer(channels, channels), dtype)
    return {
        **({} if warm_only else {"us": round(trial.timer(trial.call), 2)}),
        "checked": trial.relative_error < TOLERANCES[arithmetic],
        "relative_error": trial.relative_error,
        "outputs": trial.outputs,
        "device": torch.cuda.get_device_name(),
    }


def failure(error: Exception) -> Report:
    traceback.print_exception(error)
    return {"checked": False, "error": f"{type(error).__name__}: {error}"}


def measure_or_explain(peer_name: str, folder: Path, workload: str, warm_only: bool) -> Report:
    try:
        with contextlib.redirect_stdout(sys.stderr):  # spconv prints when it compiles
            return measure(peer_name, folder, workload, warm_only)
    except Exception as error:
        return failure(error)


def measure_in_child(peer_name: str, folder: Path, workload: str, warm_only: bool) -> Report:
    """A process keeps its first winner for a width whatever the scan, and spconv whatever the TF32 setting.

    A child also confines a crash or a CUDA fault to its workload. It can be forked as the parent never starts CUDA.
    """
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            return child.submit(measure_or_explain, peer_name, folder, workload, warm_only).result()
    except Exception as error:
        return failure(error)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", choices=PACKAGES, required=True)
    parser.add_argument("--warm-only", action="store_true", help="check without timing, to fill Triton's cache")
    parser.add_argument("data", type=Path, help="the folder that `jit3d bench --data` takes")
    parser.add_argument("workloads", nargs="+", metavar="workload")
    arguments = parser.parse_args()
    all_checked = True
    for workload in arguments.workloads:
        report = measure_in_child(arguments.peer, arguments.data, workload, arguments.warm_only)
        print(json.dumps({"workload": workload, "peer": arguments.peer, **report}), flush=True)
        all_checked &= bool(report["checked"])
    return 0 if all_checked else 1


if __name__ == "__main__":
    sys.exit(main())
