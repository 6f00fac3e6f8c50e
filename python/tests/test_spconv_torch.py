"""The layers among torch's own machinery."""

import contextlib
import copy
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import jit3d.spconv.pytorch as spconv
from spconv_support import assert_agree, gradients, outcome, random_tensor, small_unet

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/train_unet.py"


@pytest.fixture
def network(device):
    torch.manual_seed(0)
    return small_unet().to(device)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 4e-3), (torch.bfloat16, 3e-2)])
def test_autocast_in_training(device, network, dtype, tolerance):
    x = random_tensor(device)
    with torch.autocast(device.type, dtype):
        mixed = outcome(network, x)
    assert (mixed["features"].dtype, mixed["input"].dtype, mixed["0.weight"].dtype) == (dtype, *[torch.float32] * 2)
    assert_agree(mixed, outcome(network, x), tolerance)


@pytest.mark.parametrize("records_gradients", [False, True])
def test_autocast_in_eval_mode(device, records_gradients):
    x = random_tensor(device)
    implicit, native = (
        spconv.SubMConv3d(8, 8, 3, algo=algo).to(device).eval() for algo in (None, spconv.ConvAlgo.Native)
    )
    with torch.autocast(device.type, torch.float16), torch.set_grad_enabled(records_gradients):
        full, half = implicit(x).features, implicit(x.replace_feature(x.features.half())).features
        assert (full.dtype, half.dtype, native(x).features.dtype) == (torch.float32, torch.float16, torch.float16)
    assert half.requires_grad == records_gradients
    assert_agree(half, full, tolerance=4e-3)


@pytest.mark.parametrize("is_mixed", [False, True])
def test_changes_through_data_take_effect_at_once(device, is_mixed):
    x, layer = random_tensor(device), spconv.SubMConv3d(8, 8, 3, indice_key="kept").to(device)
    with torch.no_grad(), torch.autocast(device.type, torch.float16, enabled=is_mixed):
        before = layer(x)
        x = before.replace_feature(x.features)
        layer.weight.data.neg_()
        layer.bias.data = -layer.bias.data
        assert torch.equal(layer(x).features, -before.features)


def test_any_layout_works(device, network):
    x = random_tensor(device)
    expected = outcome(network, x)
    network.to(memory_format=torch.channels_last_3d)
    for rearrange in lambda t: t.T.contiguous().T, lambda t: torch.cat([t[:, :1], t], 1)[:, 1:]:
        other = spconv.SparseConvTensor(rearrange(x.features), rearrange(x.indices), x.spatial_shape, 2)
        assert_agree(outcome(network, other), expected)


def test_deterministic_mode_repeats_its_bits(device, network, request):
    x = random_tensor(device)
    with_map = network[0](x).replace_feature(x.features)
    usual = outcome(network, x)
    request.getfixturevalue("deterministic")
    first = outcome(network, x)
    assert_agree(outcome(network, with_map), first, tolerance=0)  # its map is from the other context
    assert_agree(first, usual)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_networks_and_tensors_with_maps_can_be_copied(device, network, duplicate):
    up = spconv.SparseSequential(*list(network)[3:])
    with torch.no_grad():
        coarse = spconv.SparseSequential(*list(network)[:3])(random_tensor(device))
        assert torch.equal(duplicate(up)(duplicate(coarse)).features, up(coarse).features)


def test_torch_compile(device, network):
    network.add(spconv.SparseMaxPool3d(3, 2, 1))
    network.add(spconv.ToDense())
    for rows in 90, 70:
        x = random_tensor(device, rows=rows)
        expected = network(x)
        actual = torch.compile(network, backend="aot_eager")(x)
        assert_agree(actual, expected)
        assert_agree(*gradients(actual, [network[0].weight]), *gradients(expected, [network[0].weight]))


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing(device, network, use_reentrant):
    x = random_tensor(device)
    (expected,) = torch.autograd.grad(network(x).features.sum(), x.features)
    checkpoint(
        lambda f: network(x.replace_feature(f)).features, x.features, use_reentrant=use_reentrant
    ).sum().backward()
    assert_agree(x.features.grad, expected)


def test_inference_mode(device, network):
    expected = network(random_tensor(device)).features
    with torch.inference_mode():
        assert_agree(network(random_tensor(device)).features, expected)


@pytest.mark.gpu
def test_work_follows_the_current_stream(device, network):
    x = random_tensor(device)
    expected, with_map = outcome(network, x), network[0](x)
    side = torch.cuda.Stream(device)
    side.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(side):
        late = torch.zeros_like(x.features)
        torch.cuda._sleep(50_000_000)
        late.copy_(x.features.detach())
        with torch.no_grad():
            actual = outcome(network, with_map.replace_feature(late), backward=False)
    assert_agree(actual["features"], expected["features"])


def test_two_ranks_train_from_one_cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JIT3D_CACHE", str(tmp_path / "cache.db"))
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launcher, "--nproc-per-node=2", EXAMPLE, "--steps=12", "--points=150", "--width=8"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert run.returncode == 0, run.stderr
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", run.stdout)]
    assert losses[-1] < 0.8 * losses[0]
    checksums = re.findall(r"checksum (\S+)", run.stdout)
    assert checksums == [checksums[0]] * 2


class Doubling(spconv.SubMConv3d):
    def forward(self, x):
        return double(super().forward(x))


def double(x):
    return x.replace_feature(2 * x.features)


class Twice(torch.nn.Module):
    def forward(self, weight):
        return 2 * weight


def patch_instance(layer):
    layer.forward = lambda x, forward=layer.forward: double(forward(x))


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.register_forward_hook(lambda _, inputs, y: double(y)),
        lambda layer: layer.register_forward_pre_hook(lambda _, inputs: double(*inputs)),
        lambda layer: torch.nn.modules.module.register_module_forward_hook(lambda _, inputs, y: double(y)),
        lambda layer: torch.nn.modules.module.register_module_forward_pre_hook(lambda _, inputs: double(*inputs)),
        lambda layer: setattr(layer, "__class__", Doubling),
        lambda layer: torch.nn.utils.parametrize.register_parametrization(layer, "weight", Twice()) and None,
        patch_instance,
    ],
)
@torch.no_grad()
def test_inference_on_a_kept_map_heeds_hooks_and_overrides(device, change):
    layer = spconv.SubMConv3d(8, 8, 3, bias=False, indice_key="kept").to(device)
    x = layer(random_tensor(device))
    expected = 2 * layer(x).features
    with change(layer) or contextlib.nullcontext():
        assert_agree(layer(x).features, expected)


@torch.no_grad()
def test_inference_on_a_kept_map_names_a_wrong_operand(device):
    x = (layer := spconv.SubMConv3d(8, 8, 3, indice_key="kept").to(device))(random_tensor(device))
    for features in x.features[1:], x.features[:, 1:], x.features.double(), None:
        with pytest.raises((TypeError, ValueError), match="`features`"):
            layer(x.replace_feature(features))
