"""Grouped and depthwise layers, against torch's dense ones."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import jit3d
import jit3d.spconv.pytorch as spconv
from network_support import assert_same, description, sparse
from spconv_support import assert_agree, gradients, random_tensor

pytestmark = pytest.mark.slow


def to_dense(x, features):
    dense = features.new_zeros((x.batch_size, *x.spatial_shape, features.shape[1]))
    return dense.index_put(tuple(x.indices.long().T), features).movedim(-1, 1)


def forward(dense, weight, groups, **window):
    return functional.conv3d(dense, weight.movedim(-1, 1), groups=groups, **window)


def transposed(dense, weight, groups, **window):
    """Torch's weight for it is [Cin, Cout / groups, k...]."""
    weight = weight.unflatten(0, (groups, -1)).movedim(-1, 1).flatten(0, 1)
    return functional.conv_transpose3d(dense, weight, groups=groups, **window)


def assert_matches(layer, x, reference, **window):
    y, leaves = layer(x), (x.features, layer.weight, layer.bias)
    features, weight, bias = (leaf.double() for leaf in leaves)
    dense = reference(to_dense(x, features), weight, layer.groups, **window)
    expected = dense.movedim(1, -1)[tuple(y.indices.long().T)] + bias
    assert_agree(y.features, expected)
    for actual, wanted in zip(gradients(y.features, leaves), gradients(expected, leaves), strict=True):
        assert_agree(actual, wanted)


def test_every_kind_of_layer_means_what_torch_means(device):
    x, down = random_tensor(device), spconv.SparseConv3d(8, 8, 3, 2, 1, groups=2, indice_key="down").to(device)
    assert down.weight.shape == (8, 3, 3, 3, 4)
    assert "groups=2" in repr(down)
    assert_matches(spconv.SubMConv3d(8, 8, 3, groups=2).to(device), x, forward, padding=1)
    assert_matches(down, x, forward, stride=2, padding=1)
    up = spconv.SparseConvTranspose3d(8, 8, 3, 2, 1, groups=2).to(device)
    assert_matches(up, x, transposed, stride=2, padding=1)
    back = spconv.SparseInverseConv3d(8, 8, 3, "down", groups=2).to(device)
    assert_matches(back, down(x), transposed, stride=2, padding=1, output_padding=(0, 1, 0))


def test_a_pointwise_layer_with_a_channel_multiplier(device):
    assert_matches(spconv.SubMConv3d(8, 16, 1, groups=8).to(device), random_tensor(device), forward)


@torch.no_grad()
def test_a_grouped_layer_exports_and_fuses(device, tmp_path):
    norm, file = nn.BatchNorm1d(8), tmp_path / "network.safetensors"
    norm.running_mean.normal_()
    layers = [spconv.SubMConv3d(8, 8, 3, groups=2, indice_key="fine") for _ in range(3)]
    model = spconv.SparseSequential(*layers, norm, nn.ReLU()).to(device).eval()
    jit3d.export(model, [(sparse(device),)], file)
    assert [node["with"]["groups"] for node in description(file)["nodes"] if node["op"] == "conv_grouped"] == [2] * 3
    frame = sparse(device, rows=70, seed=1)
    assert_same(jit3d.load(file)(frame), model(frame))
