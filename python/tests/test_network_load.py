"""Calling a loaded network."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import jit3d
import jit3d.spconv.pytorch as spconv
from network_support import assert_same, description, sparse


@pytest.fixture(scope="module")
def layer(device):
    return spconv.SparseConv3d(8, 8, 3, stride=2, padding=1).to(device)


@pytest.fixture(scope="module")
def file(device, layer, tmp_path_factory):
    def model(features, indices, batch, options):
        scale = options.get("scale", 1) * options["factor"]
        return layer(spconv.SparseConvTensor(features * scale, indices, (7, 8, 9), batch))

    path = tmp_path_factory.mktemp("network") / "network.safetensors"
    jit3d.export(model, [arguments_for(sparse(device, rows)) for rows in (90, 60)], path, capacities={"rows": 100})
    return path


def arguments_for(x):
    return x.features, x.indices, x.batch_size, {"factor": 1.0}


def test_capacities_come_from_the_examples_or_the_caller(file):
    assert description(file)["sizes"]["rows"] == {"expected": 75, "capacity": 100}
    assert jit3d.load(file, capacities={"rows": 700}).capacities["rows"] == 700
    with pytest.raises(ValueError, match="names voxels"):
        jit3d.load(file, capacities={"voxels": 700})


@pytest.mark.parametrize("outgrown", ["rows", "strided_map"])
def test_a_frame_that_outgrows_a_capacity_runs_again(device, layer, file, outgrown):
    network, x = jit3d.load(file, capacities={outgrown: 3}), sparse(device)
    assert_same(network(*arguments_for(x)), layer(x))
    assert network.capacities[outgrown] > 3


def test_results_outlive_later_frames_and_the_network(device, layer, file):
    network, frames = jit3d.load(file), [sparse(device, 20 + 5 * seed, 1 + seed, seed) for seed in range(10)]
    results = [network(*arguments_for(x)) for x in frames]
    del network
    assert_same(results, [layer(x) for x in frames])


def test_threads_and_strided_inputs(device, layer, file):
    network, frames = jit3d.load(file), [sparse(device, 20 + 9 * seed, seed=seed) for seed in range(12)]
    with ThreadPoolExecutor(3) as threads:
        results = threads.map(lambda x: network(x.features.T.contiguous().T, *arguments_for(x)[1:]), frames)
        assert_same(list(results), [layer(x) for x in frames])


@pytest.mark.gpu
def test_it_follows_torchs_stream_and_keeps_memory_flat(device, layer, file):
    network, x = jit3d.load(file), sparse(device)
    expected, memory = layer(x), []
    gc.collect()  # or the export's tensors may be freed halfway
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(50):
            late = x.replace_feature(torch.zeros_like(x.features))
            torch.cuda._sleep(10**6)
            late.features.copy_(x.features)
            assert_same(network(*arguments_for(late)), expected)
            memory.append(torch.cuda.memory_allocated())
    assert len(set(memory[1:])) == 1


def test_bad_calls_are_refused_and_do_no_harm(device, layer, file):
    network, x = jit3d.load(file), sparse(device)
    features, indices, batch, options = arguments_for(x)
    for error, words, arguments in [
        (TypeError, "takes 4 arguments", (features, indices)),
        (TypeError, "features", (None, indices, batch, options)),
        (TypeError, "features", (features.half(), indices, batch, options)),
        (ValueError, "each row must have shape", (features[:, :4], indices, batch, options)),
        (ValueError, "rows", (features[:9], indices, batch, options)),
        (ValueError, r"arguments\[2\]` is 0", (features, indices, 0, options)),
        (ValueError, "outside", (features, indices + 5, batch, options)),
        (ValueError, "exported for 1.0 alone", (features, indices, batch, {"factor": 2.0})),
        (ValueError, "exported without it", (features, indices, batch, options | {"scale": 2})),
    ]:
        with pytest.raises(error, match=words):
            network(*arguments)
    assert_same(network(features, indices, batch, options | {"other": 2}), layer(x))


def test_bad_files(file, tmp_path):
    with pytest.raises(FileNotFoundError):
        jit3d.load(tmp_path / "missing")
    data, damaged = file.read_bytes(), tmp_path / "damaged"
    for contents in data[:-9], data.replace(b'version\\": 1', b'version\\": 2'), data.replace(b"results", b"resultz"):
        damaged.write_bytes(contents)
        with pytest.raises(jit3d.Error):
            jit3d.load(damaged)


def test_the_package_alone_imports_no_torch(python):
    assert python("-c", "import jit3d, sys; jit3d.import_onnx; print('torch' in sys.modules)") == "False"
