"""Results recorded from spconv 2.3.8, through the drop-in."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import jit3d.spconv.pytorch as spconv
from jit3d.spconv.pytorch.utils import PointToVoxel
from spconv_support import ascending


class Case:
    def __init__(self, shared, name, device):
        with np.load(shared / "spconv/golden" / f"{name}.npz") as file:
            self.about = json.loads(str(file["about"]))
            self.arrays = {key: torch.from_numpy(file[key]).to(device) for key in file if key != "about"}
        self.device = device

    def __getitem__(self, key):
        return self.arrays[key]

    def under(self, prefix):
        return {key.removeprefix(prefix): value for key, value in self.arrays.items() if key.startswith(prefix)}

    def input(self, name="in"):
        parts = self.under(f"{name}.")
        features = parts["features"].requires_grad_()
        return spconv.SparseConvTensor(features, parts["indices"], parts["spatial_shape"], parts["batch_size"])

    def load(self, network):
        loaded = network.load_state_dict(self.under("param."), strict=False)
        assert not loaded.unexpected_keys
        assert not set(loaded.missing_keys) & dict(network.named_parameters()).keys()
        return network.to(self.device).train(self.about.get("training", True))

    def expect(self, actual, key, tolerance):
        torch.testing.assert_close(actual, self[key], rtol=0, atol=float(self[tolerance]))

    def expect_output(self, output):
        indices, features = ascending(output)
        assert torch.equal(indices, self["out.indices"])
        if "out.spatial_shape" in self.arrays:
            assert output.spatial_shape == self["out.spatial_shape"].tolist()
        self.expect(features, "out.features", "atol.out")
        return features


def make_layer(layer, training=None, autocast=None, **arguments):
    if layer.startswith("nn."):
        return getattr(nn, layer.removeprefix("nn."))(**arguments)
    return (getattr(spconv, layer, None) or getattr(spconv.pool, layer))(**arguments)


class UNet(nn.Module):
    def __init__(self, case):
        super().__init__()
        fine, *_, inputs = case["param.stem.0.weight"].shape
        coarse, outputs = len(case["param.down.weight"]), len(case["param.head.weight"])
        self.stem = spconv.SparseSequential(
            spconv.SubMConv3d(inputs, fine, 3, bias=False, indice_key="fine"),
            nn.BatchNorm1d(fine),
            # A ReLU. One input is under 1e-8, so rounding picks its side of the kink; the recording has it below.
            nn.Threshold(1e-6, 0),
            spconv.SubMConv3d(fine, fine, 3, bias=False, indice_key="fine"),
        )
        self.down = spconv.SparseConv3d(fine, coarse, 3, 2, 1, bias=False, indice_key="down")
        self.mid = spconv.SparseSequential(
            spconv.SubMConv3d(coarse, coarse, 3, bias=False), nn.BatchNorm1d(coarse), nn.ReLU()
        )
        self.up = spconv.SparseInverseConv3d(coarse, fine, 3, "down", bias=False)
        self.head = spconv.SubMConv3d(2 * fine, outputs, 1)

    def forward(self, x):
        skip = self.stem(x)
        return self.head(spconv.JoinTable()([self.up(self.mid(self.down(skip))), skip]))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("maxpool3d_k3s2_dilated", lambda case: make_layer(**case.about)),
        ("seq2d", lambda case: spconv.SparseSequential(*(make_layer(**layer) for layer in case.about["sequential"]))),
        ("unet3d_float32", UNet),
    ],
)
def test_outputs_and_gradients(shared, device, name, make):
    case = Case(shared, name, device)
    network, x = case.load(make(case)), case.input()
    case.expect_output(network(x)).backward(case["in.grad_out"])
    case.expect(x.features.grad, "out.grad_features", "atol.grad_features")
    for key, parameter in network.named_parameters():
        case.expect(parameter.grad, f"out.grad.{key}", f"atol.grad.{key}")


def test_average_pool_differs_only_by_the_recorded_defect(shared, device):
    case = Case(shared, "avgpool3d_subm", device)
    x = case.input()
    features = case.expect_output(make_layer(**case.about)(x))
    sites = case["out.indices"]
    apart = (sites[:, None] - sites).abs()
    counts = ((apart[..., 0] == 0) & (apart.amax(2) <= 1)).sum(1, keepdim=True)
    features.backward(case["in.grad_out"] * counts**2)  # spconv multiplies where it should divide
    case.expect(x.features.grad, "out.grad_features", "atol.grad_features")


def test_eval_mode_ignores_autocast(shared, device):
    case = Case(shared, "subm3d_eval_autocast", device)
    with torch.autocast(device.type, torch.float16), torch.no_grad():
        case.expect_output(case.load(make_layer(**case.about))(case.input()))


def test_join_table(shared, device):
    case = Case(shared, "join_table2d", device)
    branches = spconv.ConcatTable()
    for layer in case.about["branches"]:
        branches.add(make_layer(**layer))
    case.expect_output(spconv.SparseSequential(case.load(branches), spconv.JoinTable())(case.input()))


def test_sparse_add(shared, device):
    case = Case(shared, "sparse_add", device)
    case.expect_output(spconv.functional.sparse_add(case.input("in0"), case.input("in1")))


def test_to_dense(shared, device):
    case = Case(shared, "to_dense", device)
    assert torch.equal(case.input().dense(), case["out.dense_cf"])
    assert torch.equal(case.input().dense(False), case["out.dense_cl"])


def test_from_dense(shared, device):
    case = Case(shared, "from_dense", device)
    x = spconv.SparseConvTensor.from_dense(case["in.dense"])
    assert torch.equal(x.indices, case["out.indices"])
    assert torch.equal(x.features, case["out.features"])
    assert (x.spatial_shape, x.batch_size) == (case["out.spatial_shape"].tolist(), case["out.batch_size"].item())


@pytest.mark.parametrize("name", ["voxelize_basic", "voxelize_voxel_cap"])
def test_voxelizer(shared, device, name):
    for place in {device, torch.device("cpu")}:
        case = Case(shared, name, place)
        del case.about["op"]
        results = PointToVoxel(**case.about, device=place).generate_voxel_with_id(case["in.points"])
        for result, key in zip(results, ("voxels", "indices", "num_per_voxel", "pc_voxel_id"), strict=True):
            torch.testing.assert_close(result, case[f"out.{key}"], rtol=0, atol=0)
