"""What a model's steps compile and hold."""

import logging
import weakref

import pytest
import torch
from torch import nn

import jit3d.spconv.pytorch as spconv
from jit3d import _library, _runtime
from jit3d.spconv.pytorch import _ahead
from spconv_support import assert_agree, outcome, random_tensor


@pytest.fixture
def loaded(caplog, new_contexts):
    """Gives the kernels that a new context has compiled or taken from the cache since it was last called."""
    caplog.set_level(logging.DEBUG, "jit3d")

    def since():
        kernels = [text.split()[1] for text in caplog.messages if text.startswith(("compiled ", "took "))]
        caplog.clear()
        return kernels

    return since


def small_unet():
    return spconv.SparseSequential(
        spconv.SubMConv3d(8, 8, 3, indice_key="fine"),
        nn.BatchNorm1d(8),
        spconv.SparseConv3d(8, 8, 3, 2, indice_key="down"),
        spconv.SparseInverseConv3d(8, 8, 3, "down"),
    )


@pytest.mark.parametrize("trains", [False, True])
def test_the_first_layer_compiles_for_the_others(device, loaded, monkeypatch, trains):
    monkeypatch.setattr(_ahead, "_layers", weakref.WeakSet())
    monkeypatch.setattr(_ahead, "is_worth_it", lambda _: True)
    model, x = small_unet().to(device), random_tensor(device)
    with torch.set_grad_enabled(trains):
        model[0](x)
        assert {"spconv/reach", "rows/batch_norm"} <= set(loaded())
        outcome(model, x, backward=trains)
    assert loaded() == []


def test_a_spare_kernel_waits_for_the_call_that_needs_it(device, loaded):
    layer, x = spconv.SubMConv3d(8, 8, 3).to(device), random_tensor(device)
    expected = outcome(layer, x)
    loaded()
    shifted = torch.cat([x.features[0, :1], x.features.flatten()]).detach()[1:].view(-1, 8).requires_grad_()
    assert_agree(outcome(layer, x.replace_feature(shifted)), expected)
    assert {"spconv/conv_portable", "spconv/wgrad_portable"} <= set(loaded())


def test_slices_of_columns_need_no_spare_kernel(device, loaded):
    layer, x = spconv.SubMConv3d(8, 8, 3).to(device), random_tensor(device)
    expected = outcome(layer, x)
    loaded()
    sliced = x.replace_feature(torch.cat([x.features[:, :1], x.features], 1).detach()[:, 1:].requires_grad_())
    assert_agree(outcome(layer, sliced), expected)
    torch.cat([x.features[:, :1], layer(x).features], 1).square().sum().backward()
    assert loaded() == []


@pytest.mark.gpu
def test_no_later_step_loads_a_kernel_for_another_size(device, loaded):
    model = spconv.SparseSequential(small_unet(), spconv.SubMConv3d(8, 64, 3), spconv.SubMConv3d(64, 64, 3))
    model.to(device).half()
    for rows in 300, 3000, 30_000, 200_000:
        outcome(model, random_tensor(device, (64, 64, 64), rows=rows, dtype=torch.float16))
        assert bool(loaded()) == (rows == 300)


@pytest.mark.gpu
def test_a_map_holds_little_more_than_its_table_until_the_backward_pass(device):
    x = random_tensor(device, (64, 64, 64), rows=100_000)
    for layer in spconv.SubMConv3d(8, 8, 3, indice_key="a"), spconv.SparseConv3d(8, 8, 3, 2, indice_key="a"):
        layer.to(device)
        before = torch.cuda.memory_allocated()
        y = layer(x)
        held = torch.cuda.memory_allocated() - before - y.features.nbytes
        assert held < 140 * len(y.features) + 40 * len(x.features)
        del y


@pytest.mark.gpu
def test_memory_is_flat_over_steps_of_changing_size(device):
    model, held = small_unet().to(device), set()
    for step in range(1000):
        with torch.autograd.set_multithreading_enabled(False):  # torch's thread may let go of the gradients late
            outcome(model, random_tensor(device, (16, 16, 16), rows=50 + step * 37 % 5000))
        held.add(torch.cuda.memory_allocated())
    assert len(held) == 1


@pytest.mark.gpu
def test_running_out_of_memory_anywhere_leaves_the_process_usable(device):
    model, x = small_unet().to(device).eval(), random_tensor(device, (128, 128, 128), rows=400_000)
    expected, failures = outcome(model, x), 0
    for mib in range(8, 600, 8):
        torch.cuda.empty_cache()
        limit = torch.cuda.memory_reserved() + mib * 2**20
        torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
        try:
            assert_agree(outcome(model, x), expected, 0)
        except torch.OutOfMemoryError:
            failures += 1
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
    assert failures > 10
    assert_agree(outcome(model, x), expected, 0)


def test_long_compiles_show_progress_on_a_terminal(device, capsys, monkeypatch):
    context = _runtime.open_device(torch.empty(0, device=device).get_device())
    monkeypatch.setattr(_library, "_QUIET_SECONDS", -1)
    for is_terminal, expected in (False, ""), (True, "\r\x1b[Kjit3d: compiling 1 of 2\r\x1b[K"):
        monkeypatch.setattr("sys.stderr.isatty", lambda is_terminal=is_terminal: is_terminal)
        for done in range(3):
            context.progress(b"compiling", done, 2)
        assert capsys.readouterr().err == expected


def test_a_signal_that_comes_while_compiling_is_not_lost(python, tmp_path, device):
    script = f"""
import signal, sys, torch, jit3d._library, jit3d.ops
signal.signal(signal.SIGALRM, lambda *_: sys.exit("stopped"))
jit3d._library.Context.progress = lambda *_: signal.raise_signal(signal.SIGALRM)
try:
    jit3d.ops.rowwise(input=torch.ones(2, 8, device="{device}"))
    sum(number for number in range(9))
except SystemExit as error:
    print(error)
"""
    assert python("-c", script, JIT3D_CACHE=tmp_path / "cold.db") == "stopped"


def test_a_mixin_keeps_its_call(device):
    class Tagged(nn.Module):
        def __call__(self, x):
            return "tag", super().__call__(x)

    class Layer(spconv.SubMConv3d, Tagged):
        pass

    assert Layer(8, 8, 3).to(device)(random_tensor(device))[0] == "tag"
