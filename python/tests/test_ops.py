"""The declared operators as jit3d.ops has them, mostly through a small one: a sparse tensor made dense."""

import copy
import logging
import multiprocessing
import pickle
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.profiler import profile

import jit3d
from conftest import CHECKOUT
from jit3d import _runtime, ops, stubs
from jit3d._checks import FLOATS, device_of, require

CELLS, CHANNELS = 6, 4


@pytest.fixture(params=["DLPack", "attributes"])
def reading(request):
    """Both ways in which the extension reads a tensor."""
    exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    if request.param == "DLPack" and torch.__version__ < "2.10":
        pytest.skip("needs torch 2.10")
    assert _runtime.use_torch(exchange if request.param == "DLPack" else None) == (request.param == "DLPack")
    yield
    _runtime.use_torch(exchange)


def coords_of(cells):
    return torch.stack([torch.zeros_like(cells), cells], 1).int()


def scatter(features, cells):
    return ops.to_dense(features=features, coords=coords_of(cells), batch=1, shape=CELLS)[0]


def assert_scatters(features):
    cells = torch.arange(len(features), device=features.device).flip(0)
    expected = features.new_zeros(CELLS, CHANNELS).index_copy(0, cells, features)
    assert torch.equal(scatter(features, cells), expected)


@pytest.mark.parametrize(
    ("view", "is_copied"),
    [
        pytest.param(lambda x: x[:2].view(4, 4), False, id="contiguous"),
        pytest.param(lambda x: x.flatten()[1:17].view(4, 4), False, id="unaligned"),
        pytest.param(lambda x: x[::2, 1:5], False, id="spaced rows"),
        pytest.param(lambda x: x[:0, ::2], False, id="empty"),
        pytest.param(lambda x: x[0, :4].as_strided((1, 4), (1, 1)), False, id="one row"),
        pytest.param(lambda x: x[:4, ::2], True, id="spaced columns"),
        pytest.param(lambda x: x[:4, :4].T, True, id="transposed"),
        pytest.param(lambda x: x[0, :4].expand(4, 4), True, id="expanded"),
        pytest.param(lambda x: x.as_strided((4, 4), (2, 1)), True, id="overlapping rows"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Profiler")
def test_any_layout_works_and_is_copied_only_if_it_must_be(device, reading, view, is_copied):
    features = view(torch.arange(64.0, device=device).view(8, 8))
    assert_scatters(features)
    cells = torch.arange(len(features), device=device)
    with profile(activities=[torch.profiler.ProfilerActivity.CPU]) as calls:
        scatter(features, cells)
    assert any(event.name == "aten::contiguous" for event in calls.events()) == is_copied


def test_a_wrong_argument_is_named(device, reading):
    features = torch.zeros(2, CHANNELS, device=device)
    good = {"features": features, "coords": coords_of(torch.arange(2, device=device)), "batch": 1, "shape": [CELLS]}
    for name, value, error in [
        *(("features", wrong, TypeError) for wrong in ([1.0], features.cpu().numpy(), features.to_sparse())),
        *(("features", features.to(dtype), TypeError) for dtype in (torch.float64, torch.bool, torch.complex64)),
        *(("features", wrong, ValueError) for wrong in (None, features[0], features[1:], features.to("meta"))),
        ("features", features.view(2, 4, *[1] * 8), ValueError),
        *(("batch", wrong, TypeError) for wrong in (1.5, [1], object())),
        *(("batch", wrong, ValueError) for wrong in (None, 0, 2**31, 2**64, "one")),
        *(("shape", wrong, ValueError) for wrong in ([6, 6], [6] * 5, [2**32 + 6], [0])),
        ("dense", features, TypeError),
        ("batches", 1, TypeError),
    ]:
        with pytest.raises(error, match=f"`{name}`"):
            ops.to_dense(**good | {name: value})
            pytest.fail(f"{name} = {value}")
    assert ops.to_dense(**good | {"batch": np.int8(2), "shape": torch.tensor([CELLS])}).shape == (2, CELLS, CHANNELS)


def test_results_are_named_and_optional_ones_are_asked_for(device):
    points = torch.rand(30, 3, device=device)
    plain, whole = (
        ops.fps(points=points, samples=5, index_dtype=torch.int32, gathered=is_wanted) for is_wanted in (False, True)
    )
    assert plain.gathered is None and plain.indices.dtype == torch.int32
    assert torch.equal(whole.gathered[0], points[plain.indices[0]])
    with pytest.raises(NotImplementedError, match="fps has no gradient for `points`"):
        ops.fps(points=points.requires_grad_(), samples=5, gathered=True).gathered.sum().backward()


def line_of_sites(device):
    coords = coords_of(torch.arange(CELLS, device=device))
    built = ops.submanifold_map(coords=coords, batch=1, shape=CELLS, kernel=3, backward=True)
    ones = torch.ones(CELLS, 1, device=device)
    return coords, {"map": built, "outputs": CELLS, "input": ones, "weight": ones[:3][None]}


def test_a_handle_is_built_again_in_a_copy_but_not_from_changed_inputs(device):
    coords, layer = line_of_sites(device)
    for twin in layer["map"], copy.deepcopy(layer["map"]), pickle.loads(pickle.dumps(layer["map"])):
        assert ops.conv(**layer | {"map": twin}).flatten().tolist() == [2, 3, 3, 3, 3, 2]
    with pytest.raises(TypeError, match="`map`"):
        ops.conv(**layer | {"map": coords})
    coords[0, 1] = 5
    layer["map"].state = None
    for lost in layer["map"], copy.deepcopy(layer["map"]):
        with pytest.raises(ValueError, match="changed in place"):
            ops.conv(**layer | {"map": lost})


def test_options_that_the_backward_operator_lacks_raise(device):
    _, layer = line_of_sites(device)
    layer["input"] = layer["input"].clone().requires_grad_()
    ops.conv(**layer, activation="identity").sum().backward()
    with pytest.raises(NotImplementedError, match="with these options"):
        ops.conv(**layer, activation="relu").sum().backward()


@pytest.mark.parametrize(("framework", "path"), [("torch", "ops.pyi"), ("jax", "jax/ops.pyi")])
def test_the_stubs_are_current(framework, path):
    assert (CHECKOUT / "python/jit3d" / path).read_text() == stubs.stub(framework) + "\n", "run `make stubs`"


def test_cpu_tensors_need_the_host_backend(monkeypatch):
    monkeypatch.setenv("JIT3D_BACKEND", "host")
    assert_scatters(torch.rand(3, CHANNELS))
    with pytest.raises(ValueError, match="`points` is on meta"):
        device_of("points", torch.zeros(1, device="meta"))
    monkeypatch.delenv("JIT3D_BACKEND")
    with pytest.raises(ValueError, match=r"`points` is on cpu.*JIT3D_BACKEND=host"):
        device_of("points", torch.zeros(1))
    with pytest.raises(ValueError, match="JIT3D_BACKEND=host"):
        assert_scatters(torch.rand(3, CHANNELS))
    with pytest.raises(TypeError, match="`points` is of type list"):
        device_of("points", [1.0])


def test_require_names_the_argument_and_both_sides():
    points = torch.zeros(5, 3)
    require("points", points, dtype=FLOATS, shape=("N", 3), device=points.device)
    for wish, error, message in [
        ({"dtype": torch.int32}, TypeError, "has dtype torch.float32, but must be torch.int32"),
        ({"shape": (None, 4)}, ValueError, "has shape [5, 3], but must be [*, 4]"),
        ({"shape": ("B", "N", 3)}, ValueError, "has shape [5, 3], but must be [B, N, 3]"),
        ({"device": torch.device("meta")}, ValueError, "is on cpu, but must be on meta"),
    ]:
        with pytest.raises(error) as caught:
            require("points", points, **wish)
        assert str(caught.value) == f"`points` {message}"


def test_deterministic_mode_has_a_context_of_its_own(device, deterministic):
    features = torch.rand(3, CHANNELS, device=device)
    assert_scatters(features)
    scatter(features[:1], torch.tensor([99], device=device))
    _runtime.open_device(features.get_device(), deterministic=False).check()
    with pytest.raises(ValueError, match="99"):
        _runtime.open_device(features.get_device(), deterministic=True).check()


def test_threads_plan_and_launch_at_once(device):
    def sums(seed):
        features, cells = torch.full((CELLS, 11), float(seed), device=device), torch.arange(CELLS, device=device)
        return {scatter(features, cells).sum().item() for _ in range(20)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sums, range(4))) == [{66 * seed} for seed in range(4)]


def test_check_reports_bad_data_once(device):
    scatter(torch.ones(1, CHANNELS, device=device), torch.tensor([CELLS + 93], device=device))
    with pytest.raises(ValueError, match=str(CELLS + 93)):
        jit3d.check()
    jit3d.check()


def test_a_call_keeps_no_tensor(device):
    features, cells = torch.rand(2, CHANNELS, device=device), torch.arange(2, device=device)
    before = sys.getrefcount(features)
    results = [weakref.ref(scatter(each, cells)._base) for each in (features, features.T.contiguous().T)]
    with pytest.raises(ValueError):
        scatter(features, cells[1:])
    assert sys.getrefcount(features) == before and not any(result() for result in results)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_a_thread_plans_can_plan(monkeypatch, caplog):
    monkeypatch.setenv("JIT3D_BACKEND", "host")
    features, planning, forked = torch.rand(3, CHANNELS), threading.Event(), threading.Event()
    monkeypatch.setattr(_runtime.Device, "log", lambda *_: planning.is_set() or planning.set() or forked.wait())
    jit3d.check()
    _runtime._forget_devices()
    with caplog.at_level(logging.DEBUG, "jit3d"):
        (thread := threading.Thread(target=assert_scatters, args=(features,))).start()
        assert planning.wait(60)
    child = multiprocessing.get_context("fork").Process(target=assert_scatters, args=(features,), daemon=True)
    child.start()
    forked.set()
    thread.join()
    child.join(60)
    _runtime._forget_devices()
    assert child.exitcode == 0


@pytest.mark.gpu
def test_work_goes_to_the_current_stream(device):
    features, cells = torch.zeros(CELLS, CHANNELS, device=device), torch.arange(CELLS, device=device)
    scatter(features, cells)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # on any other stream, the kernel would overtake the fill
        assert scatter(features.fill_(1), cells).all()
