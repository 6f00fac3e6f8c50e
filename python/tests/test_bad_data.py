"""Bad data that only a kernel sees raises without `jit3d.check()`: in that call, in a later one, or at the exit.

Run as a script, this file is a program whose last call has bad data.
"""

import atexit
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import jit3d
import jit3d.spconv.pytorch as spconv
from jit3d._runtime import Device
from jit3d.spconv.pytorch.functional import sparse_add
from spconv_support import outgrowing_tensor, outgrown_layer, random_tensor, small_unet

OPERATORS = {
    "submanifold": lambda: spconv.SubMConv3d(8, 8, 3),
    "pointwise": lambda: spconv.SubMConv3d(8, 8, 1),
    "strided": lambda: spconv.SparseConv3d(8, 8, 3, 2, 1),
    "pool": lambda: spconv.SparseMaxPool3d(3, 2, 1),
    "global pool": spconv.SparseGlobalAvgPool,
    "dense": spconv.ToDense,
}


def with_stray(device, column=1, value=99):
    x = random_tensor(device)
    x.indices[5, column] = value
    return x


def later_call(device):
    """Comes after the device has run the earlier ones, as it does once a program reads a result."""
    torch.zeros(1, device=device).item()
    random_tensor(device).dense()


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("name", [*OPERATORS, "sum"])
def test_a_site_outside_its_grid_raises_once(device, name, mode):
    operator = (lambda x: sparse_add(x, x)) if name == "sum" else OPERATORS[name]().to(device)
    for column, value in (0, 2), (1, 7), (3, -1), (2, 2**31 - 1):
        with mode(), pytest.raises(ValueError, match=f"has {value} in column {column}"):
            operator(with_stray(device, column, value))
            later_call(device)
        later_call(device)


@pytest.mark.parametrize("name", ["submanifold", "pointwise"])
def test_sites_are_checked_again_after_a_change(device, name):
    layer = OPERATORS[name]().to(device)
    layer.indice_key = "key"
    for change in lambda x: setattr(x, "batch_size", 1), lambda x: x.indices.add_(1):
        change(x := layer(random_tensor(device)))
        with pytest.raises(ValueError, match="outside"):
            layer(x)
            later_call(device)


def test_good_data_costs_no_wait(device, monkeypatch):
    monkeypatch.setattr(Device, "check_stream", lambda *_: pytest.fail("waited"))
    small_unet().to(device)(random_tensor(device)).dense().sum().backward()


def test_an_overflow_hides_no_bad_data(device):
    x = outgrowing_tensor(device, rows=4200)
    x.indices[5, 1] = 9999
    with pytest.raises(ValueError, match="9999"):
        outgrown_layer().to(device)(x)
    jit3d.check()


def test_another_thread_reports_it(device):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(with_stray(device).dense).result()
    with pytest.raises(ValueError, match="99"):
        later_call(device)


@pytest.mark.gpu
def test_a_capture_leaves_it_for_later_and_a_replay_is_reported(device):
    good, bad = random_tensor(device), with_stray(device)
    good.dense()
    bad.dense()
    with torch.no_grad(), torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        good.dense()
    with pytest.raises(ValueError, match="99"):
        later_call(device)
    good.indices[0, 1] = 77
    graph.replay()
    with pytest.raises(ValueError, match="77"):
        later_call(device)


def end_on_bad_data():
    with_stray("cuda" if torch.cuda.is_available() else "cpu").dense()


def test_the_exit_reports_it_and_loses_nothing(tmp_path):
    run = subprocess.run([sys.executable, __file__], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert (run.returncode, run.stdout.split()) == (1, ["fork", "1", "spawn", "1", "handler"]), run.stderr
    assert run.stderr.count("has 99 in column 1") == 3
    assert (tmp_path / "log").read_text() == "unflushed"


if __name__ == "__main__":
    atexit.register(print, "handler")
    for method in "fork", "spawn":
        worker = multiprocessing.get_context(method).Process(target=end_on_bad_data)
        worker.start()
        worker.join()
        print(method, worker.exitcode, flush=True)
    log = open("log", "w")  # noqa: SIM115
    log.write("unflushed")
    end_on_bad_data()
