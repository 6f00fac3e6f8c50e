"""The same model code on spconv's CPU package, and on spconv-triton."""

import importlib
import importlib.util
import inspect
import random

import pytest
import torch
from torch import nn

import jit3d.spconv.pytorch as ours
from jit3d.spconv.pytorch.utils import PointToVoxel
from spconv_support import assert_agree, convert, outcome, random_tensor

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def real():
    return pytest.importorskip("spconv.pytorch")


def random_network(package, ndim, seed):
    """A stem, a keyed descent and its inverse, a resampling layer and a pointwise head."""
    choose = random.Random(seed).choice

    def layer(kind, *arguments, **keywords):
        return getattr(package, f"{kind}{ndim}d")(*arguments, **keywords)

    def axes(*choices):
        return [choose(choices) for _ in range(ndim)]

    width, window, dilation, coarse = choose([5, 8]), [3, *axes(1, 3)[1:]], axes(1, 2), [2, *axes(2, 3)[1:]]
    descent = {"stride": axes(1, 2), "padding": axes(0, 1), "dilation": axes(1, 1, 2), "indice_key": "down"}
    return package.SparseSequential(
        layer("SubMConv", width, width, window, dilation=dilation, bias=False, indice_key="fine"),
        nn.BatchNorm1d(width),
        nn.Tanh(),
        layer("SparseConv", width, width, coarse, **descent) if seed % 2 else layer("SparseMaxPool", coarse, **descent),
        layer("SparseInverseConv", width, width, coarse, "down"),
        layer("SubMConv", width, width, window, padding=1, dilation=dilation, indice_key="fine"),
        layer(choose(["SparseConv", "SparseConvTranspose"]), width, width, coarse, axes(1, 2), axes(0, 1), axes(1, 2)),
        layer("SubMConv", width, 3, 1),
    )


@pytest.mark.parametrize(("ndim", "seed"), [(1, 0), (2, 1), (3, 2), (3, 5), (4, 3)])
def test_random_networks_match_spconv(real, device, tmp_path, monkeypatch, ndim, seed):
    torch.manual_seed(seed)
    theirs = random_network(real, ndim, seed)
    shape = {1: (60,), 2: (11, 12), 3: (7, 8, 9), 4: (5, 5, 6, 6)}[ndim]
    x = random_tensor(device, shape, theirs[0].in_channels, rows=70, seed=seed)
    with torch.no_grad():
        theirs(convert(x, real, "cpu"))  # gives the BatchNorm statistics
    torch.save(theirs.state_dict(), tmp_path / "model.pt")
    network = random_network(ours, ndim, seed).to(device)
    network.load_state_dict(torch.load(tmp_path / "model.pt", weights_only=True))

    # On the CPU, spconv has a bias only in training mode, and its backward pass asks torch for a CUDA stream.
    theirs[1].eval()
    monkeypatch.setattr(real.ops, "get_current_stream", lambda: 0)
    expected = outcome(theirs, convert(x, real, "cpu"))
    assert_agree(outcome(network.eval(), x), expected)
    with torch.no_grad():
        assert_agree(outcome(network, x, backward=False)["features"], expected["features"])


def test_a_seed_gives_the_parameters_of_spconv(real):
    states = []
    for package in real, ours:
        torch.manual_seed(0)
        states.append(package.SparseConv3d(4, 6, (3, 1, 2), record_voxel_count=True).state_dict())
    assert list(states[0]) == list(states[1])
    assert_agree(*states, tolerance=1e-6)


def test_constructors_take_the_arguments_of_spconv(real):
    own_groups = "groups", inspect.Parameter.KEYWORD_ONLY  # which spconv's inverse layers lack

    def parameters(kind):
        listed = inspect.signature(kind.__init__).parameters.values()
        return [(each.name, str(each.default)) for each in listed if (each.name, each.kind) != own_groups]

    names = [name for name in ours.__all__ if name[-2:] in ("1d", "2d", "3d", "4d")]
    assert len(names) == 23
    for name in [*names, "SparseConvTensor"]:
        assert parameters(getattr(ours, name)) == parameters(getattr(real, name)), name
    for module, name in ("conv", "SparseConvolution"), ("pool", "SparseMaxPool"), ("pool", "SparseAvgPool"):
        assert parameters(getattr(getattr(ours, module), name)) == parameters(getattr(getattr(real, module), name))


def test_layers_print_as_those_of_spconv(real):
    def layers(package):
        options = {"algo": package.ConvAlgo.Native}
        return package.SparseSequential(
            package.SubMConv2d(4, 6, 3, bias=False, indice_key="a", **options),
            package.SparseConvTranspose3d(4, 6, (3, 1, 2), 2, 1, **options),
            package.conv.SparseConvolution(1, 4, 6, act_type=package.conv.tv.gemm.Activation.ReLU, **options),
            package.SparseMaxPool2d(3, **options),
            package.SparseAvgPool3d(2),
            package.SparseGlobalAvgPool(),
        )

    assert repr(layers(ours)) == repr(layers(real))


@pytest.mark.parametrize("name", ["conv", "core", "identity", "modules", "pool", "spatial", "tables", "utils"])
def test_modules_have_the_names_of_spconv(real, name):
    theirs = importlib.import_module(f"spconv.pytorch.{name}")
    own = {key for key, value in vars(theirs).items() if getattr(value, "__module__", None) == theirs.__name__}
    missing = {key for key in own - vars(getattr(ours, name)).keys() if not key.startswith("_")}
    assert missing <= {"SparseConvolutionBase", "ThrustSortAllocator"}
    for key in vars(theirs).keys() & {"DEFAULT_SPARSE_CONV_TYPES", "ALL_POOL_LAYERS"}:
        kinds = [{kind.__name__ for kind in getattr(module, key)} for module in (getattr(ours, name), theirs)]
        assert kinds[0] == kinds[1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_voxelizer_matches_spconv(real, dtype):
    arguments = ([0.5, 0.25, 1], [-2, -1, 0, 2, 2, 3], 4, 60, 3)
    theirs, voxelizer = (
        importlib.import_module("spconv.pytorch.utils").PointToVoxel(*arguments),
        PointToVoxel(*arguments),
    )
    for name in "vsize", "grid_size", "grid_stride", "coors_range":
        assert getattr(voxelizer, name) == getattr(theirs, name), name
    points = torch.randn(900, 4, generator=torch.Generator().manual_seed(0), dtype=dtype)
    points[::2] = (points[::2] * 4).round() / 4 - 1e-10  # within float32's rounding of an edge
    torch.testing.assert_close(
        tuple(voxelizer.generate_voxel_with_id(points)), theirs.generate_voxel_with_id(points), rtol=0, atol=0
    )


@pytest.fixture(scope="module")
def triton_peer():
    if not importlib.util.find_spec("spconv_triton"):
        pytest.skip("needs spconv-triton")
    peer = importlib.import_module("spconv_triton.pytorch")
    for name in "gemm", "pair_kernels", "pool":  # one candidate each spares minutes of compiling
        for member in vars(importlib.import_module(f"spconv_triton.pytorch._impl.{name}")).values():
            if type(member).__name__ == "Autotuner":
                member.configs = member.configs[:1]
    return peer


EVERY_LAYER = {
    "submanifold": lambda sp: [sp.SubMConv3d(16, 16, 3, dilation=(1, 2, 1))],
    "pointwise": lambda sp: [sp.SubMConv3d(16, 24, 1)],
    "regular": lambda sp: [sp.SparseConv3d(16, 16, 3, 2, 1)],
    "transposed": lambda sp: [sp.SparseConvTranspose3d(16, 16, 3, 2, 1)],
    "inverse": lambda sp: [sp.SparseConv3d(16, 16, 3, 2, 1, indice_key="a"), sp.SparseInverseConv3d(16, 16, 3, "a")],
    "max pool": lambda sp: [sp.SparseMaxPool3d(3, 2, 1)],
    "average pool": lambda sp: [sp.SparseAvgPool3d(3, 2, 1)],
    "global max pool": lambda sp: [sp.SparseGlobalMaxPool()],
    "global average pool": lambda sp: [sp.SparseGlobalAvgPool()],
    "dense": lambda sp: [sp.ToDense()],
}


def multiply_gradient_by_count(x, output):
    counter = ours.SparseConv3d(16, 16, 3, 2, 1, bias=False).to(x.features.device).requires_grad_(False)
    counter.weight.fill_(1 / 16)
    counts = counter(x.replace_feature(torch.ones_like(x.features)))
    assert torch.equal(counts.indices, output.indices)
    output.features.register_hook(lambda gradient: gradient * counts.features**2)


# spconv-triton keeps these defects of spconv, so they are applied to our results.
DEFECTS = {"average pool": multiply_gradient_by_count, "global average pool": lambda _, output: output[:, 0]}


@pytest.mark.gpu
@pytest.mark.parametrize("kind", EVERY_LAYER)
def test_layers_match_spconv_triton(triton_peer, device, kind):
    theirs, network = (sp.SparseSequential(*EVERY_LAYER[kind](sp)).to(device) for sp in (triton_peer, ours))
    network.load_state_dict(theirs.state_dict())
    x = random_tensor(device, (20, 21, 22), channels=16, rows=3000)
    if kind in DEFECTS:
        network.register_forward_hook(lambda _, inputs, output: DEFECTS[kind](inputs[0], output))
    assert_agree(outcome(network, x), outcome(theirs, convert(x, triton_peer, device)), tolerance=2e-5)
