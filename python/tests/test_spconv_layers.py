"""Layers against dense float64 arithmetic, the rules of `indice_key`, and bad input."""

import warnings
from collections import OrderedDict

import pytest
import torch
from torch import nn
from torch.nn import functional

import jit3d.spconv
import jit3d.spconv.pytorch as spconv
from jit3d.cumm.tensorview.gemm import Activation
from jit3d.spconv.pytorch.conv import SparseConvolution
from spconv_support import (
    ascending,
    assert_agree,
    gradients,
    outcome,
    outgrowing_tensor,
    outgrown_layer,
    random_tensor,
    small_unet,
)


def scatter(x, features):
    dense = features.new_zeros((x.batch_size, *x.spatial_shape, features.shape[1]))
    return dense.index_put(tuple(x.indices.long().T), features).movedim(-1, 1)


def gather(dense, indices):
    return dense.movedim(1, -1)[tuple(indices.long().T)]


@pytest.mark.parametrize(
    ("make", "reference"),
    [
        (
            lambda: spconv.SubMConv3d(8, 8, 3, stride=2, padding=5, dilation=(1, 2, 1)),
            lambda x, w: functional.conv3d(x, w, padding=(1, 2, 1), dilation=(1, 2, 1)),
        ),
        (lambda: spconv.SparseConv3d(8, 8, 3, 2, 1), lambda x, w: functional.conv3d(x, w, stride=2, padding=1)),
        (
            lambda: SparseConvolution(3, 8, 8, 3, 2, 1, transposed=True, output_padding=(0, 1, 0)),
            lambda x, w: functional.conv_transpose3d(x, w.transpose(0, 1), None, 2, 1, (0, 1, 0)),
        ),
    ],
    ids=["submanifold", "regular", "transposed"],
)
def test_convolution_matches_dense(device, make, reference):
    layer, x = make().to(device), random_tensor(device)
    y, leaves = layer(x), (x.features, layer.weight, layer.bias)
    features, weight, bias = (leaf.double() for leaf in leaves)
    dense = reference(scatter(x, features), weight.movedim(-1, 1))
    assert y.spatial_shape == list(dense.shape[2:])
    if not layer.subm:
        assert torch.equal(ascending(y)[0], dense[:, 0].nonzero().int())
    expected = gather(dense, y.indices) + bias
    assert_agree(y.features, expected)
    for actual, wanted in zip(gradients(y.features, leaves), gradients(expected, leaves), strict=True):
        assert_agree(actual, wanted)


def test_inverse_is_the_transpose_on_the_keyed_layers_inputs(device):
    x, up = random_tensor(device), spconv.SparseInverseConv3d(8, 8, 3, "down").to(device)
    coarse = spconv.SparseConv3d(8, 8, 3, 2, 1, indice_key="down").to(device)(x)
    y, leaves = up(coarse), (coarse.features, up.weight, up.bias)
    assert y.indices is x.indices
    assert (y.spatial_shape, x.indice_dict) == (x.spatial_shape, {})
    features, weight, bias = (leaf.double() for leaf in leaves)
    dense = functional.conv_transpose3d(scatter(coarse, features), weight.permute(4, 0, 1, 2, 3), bias, 2, 1, (0, 1, 0))
    expected = gather(dense, x.indices)
    assert_agree(y.features, expected)
    for actual, wanted in zip(gradients(y.features, leaves), gradients(expected, leaves), strict=True):
        assert_agree(actual, wanted)


def test_a_map_that_outgrows_its_guess_is_rebuilt(device):
    x, layer = outgrowing_tensor(device), outgrown_layer().to(device)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        y = layer(x)
    assert len(y.indices) == 64 * len(x.indices) > 2**17
    assert_agree(y.dense(), torch.nn.functional.conv_transpose1d(x.dense(), layer.weight.permute(2, 0, 1), stride=64))
    jit3d.check()


def test_repeated_sites_are_legal(device):
    x, network = random_tensor(device), small_unet().to(device)
    x.indices[3] = x.indices[4]
    assert torch.equal(network(x).features, network(x).features)
    jit3d.check()


def test_no_sites_give_an_empty_result(device):
    x, network = random_tensor(device, rows=0), small_unet().to(device)
    network.add(spconv.SparseMaxPool3d(3, 2, 1))
    y = network(x)
    assert (y.features.shape, y.indices.shape, y.spatial_shape) == ((0, 8), (0, 4), [4, 4, 5])
    assert not y.dense().any()
    y.features.sum().backward()
    assert not any(parameter.grad.any() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("act_type", "activate"),
    [
        (Activation.None_, nn.Identity()),
        (Activation.ReLU, nn.ReLU()),
        (Activation.Sigmoid, nn.Sigmoid()),
        (Activation.LeakyReLU, nn.LeakyReLU(0.3)),
    ],
)
@pytest.mark.parametrize("records_gradients", [False, True])
def test_activation_follows_the_added_input(device, act_type, activate, records_gradients):
    x, plain = random_tensor(device), spconv.SubMConv3d(8, 8, 3).to(device)
    fused = SparseConvolution(3, 8, 8, subm=True, act_type=act_type, act_alpha=0.3, device=device).eval()
    fused.load_state_dict(plain.state_dict())
    added = x.replace_feature(torch.randn(90, 16, device=device)[:, 3:11])
    with torch.set_grad_enabled(records_gradients):
        assert_agree(fused(x, added).features, activate(plain(x).features + added.features))


def test_frozen_layer_passes_a_gradient_to_the_added_input(device):
    x, layer = random_tensor(device), spconv.SubMConv3d(8, 8, 3).to(device).requires_grad_(False)
    layer(x.replace_feature(x.features.detach()), x).features.sum().backward()
    assert (x.features.grad == 1).all()


def test_pointwise_layer_rereads_its_weight(device):
    x, layer = random_tensor(device), spconv.SubMConv3d(8, 5, 1, padding=1, indice_key="unused").to(device)
    y = layer(x)
    assert_agree(y.features, x.features @ layer.weight.view(8, 5) + layer.bias)
    assert not y.indice_dict


def test_keyed_layers_share_a_map_whatever_their_number(device):
    x, layer = random_tensor(device), spconv.SubMConv3d(8, 8, 3, indice_key="shared").to(device)
    with torch.no_grad():
        first = layer(x)
        built = first.indice_dict["shared"]._map
        for _ in range(3):  # the last two sort the map
            again = layer(first.replace_feature(x.features))
            assert again.indice_dict["shared"]._map is built
            assert_agree(again.features, first.features)
    # A map made without gradients still serves a layer that needs them.
    assert_agree(outcome(layer, first.replace_feature(x.features)), outcome(layer, x))


@pytest.mark.parametrize(
    ("layer", "complaint"),
    [
        (spconv.SubMConv3d(8, 8, 5, indice_key="coarse", algo=spconv.ConvAlgo.MaskImplicitGemm), "kernel_size"),
        (spconv.SubMConv3d(8, 8, 3, dilation=2, indice_key="coarse"), "dilation"),
        (spconv.SubMConv3d(8, 8, 3, indice_key="coarse", algo=spconv.ConvAlgo.Native), "algo"),
        (spconv.SubMConv3d(8, 8, 3, indice_key="fine"), "spatial_shape"),
        (spconv.SubMConv3d(8, 8, 3, indice_key="down"), "strided map"),
        (spconv.SparseConv3d(8, 8, 3, 2, 1, indice_key="down"), "is taken"),
        (spconv.SparseMaxPool3d(2, indice_key="fine"), "is taken"),
        (spconv.SparseInverseConv3d(8, 8, 3, "coarse"), "submanifold map"),
        (spconv.SparseInverseConv3d(8, 8, 2, "down"), "kernel_size"),
        (spconv.SparseInverseConv3d(8, 8, 3, "absent"), "no earlier layer"),
    ],
)
def test_misused_keys_are_refused(device, layer, complaint):
    encoder = spconv.SparseSequential(*list(small_unet())[:3], spconv.SubMConv3d(8, 8, 3, indice_key="coarse"))
    x = encoder.to(device)(random_tensor(device))
    with pytest.raises(ValueError, match=complaint):
        layer.to(device)(x)


@pytest.mark.parametrize(
    ("spoil", "error", "complaint"),
    [
        (lambda x, _: setattr(x, "_features", x.features.double()), TypeError, "`features`"),
        (lambda x, _: setattr(x, "_features", x.features[:, :7]), ValueError, "`features`"),
        (lambda x, _: setattr(x, "_features", x.features[..., None]), ValueError, "`features`"),
        (lambda x, _: setattr(x, "_features", x.features.to("meta")), ValueError, "`features`"),
        (lambda x, _: setattr(x, "indices", x.indices.long()), TypeError, "`indices`"),
        (lambda x, _: setattr(x, "indices", x.indices[1:]), ValueError, "`indices`"),
        (lambda x, _: setattr(x, "indices", x.indices.to("meta")), ValueError, "`indices`"),
        (lambda x, _: setattr(x, "spatial_shape", [7, 8, 2**32 + 9]), ValueError, "`spatial_shape`"),
        (lambda x, _: setattr(x, "spatial_shape", [7, 8, 2]), ValueError, "axis 2"),
        (lambda x, _: setattr(x, "batch_size", 0), ValueError, "`batch_size`"),
        (lambda x, _: setattr(x, "features", x.features), ValueError, "replace_feature"),
        (lambda x, _: x.indices[:, 2].fill_(7), ValueError, "reaches an output"),
        (lambda _, layer: layer.half(), TypeError, "`weight`"),
        (lambda _, layer: layer.to("meta"), ValueError, "`weight`"),
        (lambda _, layer: setattr(layer.weight, "data", layer.weight.data[:, :2]), ValueError, "`weight`"),
        (lambda _, layer: setattr(layer.bias, "data", layer.bias.data[:3]), ValueError, "`bias`"),
        (lambda _, layer: setattr(layer, "act_type", Activation.ReLU), ValueError, "`act_type`"),
    ],
)
def test_bad_input_is_named(device, spoil, error, complaint):
    x, layer = random_tensor(device), spconv.SparseConv3d(8, 8, 3, 2).to(device)
    with pytest.raises(error, match=complaint):
        spoil(x, layer)
        layer(x)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: spconv.SubMConv3d(8, 8, 3, groups=3), "`groups`"),
        (lambda: spconv.SparseConv3d(8, 8, (3, 3)), "`kernel_size`"),
        (lambda: spconv.SparseConv3d(8, 8, 2.5), "`kernel_size`"),
        (lambda: spconv.SparseConv3d(8, 8, 3, stride=0), "`stride`"),
        (lambda: spconv.SparseConv3d(8, 8, 1, padding=1), "`padding`"),
        (lambda: spconv.SparseConv3d(8, 8, 3, algo="native"), "`algo`"),
        (lambda: SparseConvolution(3, 8, 8, output_padding=1), "`output_padding`"),
        (lambda: spconv.SubMConv3d(8.7, 8, 3), "`in_channels`"),
        (lambda: spconv.utils.PointToVoxel([1], [0, 4], 1, 10.5, 3), "`max_num_voxels`"),
        (lambda: spconv.utils.PointToVoxel([1], [0, 4], 1, 10, 2**32 + 3), "`max_num_points_per_voxel`"),
        (lambda: spconv.SparseConvTensor(torch.ones(1, 1), torch.zeros(1, 3).int(), [1], 1), "`indices`"),
        (lambda: spconv.SubMConv3d(8, 8, 3)(torch.ones(4, 8)), "`input`"),
    ],
)
def test_bad_arguments_are_named(make, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        make()


@pytest.mark.parametrize("option", ["benchmark", "enable_timer"])
def test_timers_are_not_implemented(option):
    with pytest.raises(NotImplementedError, match=f"`{option}`"):
        spconv.SparseConvTensor(torch.ones(1, 1), torch.zeros(1, 2).int(), [1], 1, **{option: True})


def test_submanifold_kernels_must_be_odd(device):
    with pytest.raises(ValueError, match="odd"):
        spconv.SubMConv3d(8, 8, 2).to(device)(random_tensor(device))


def test_cpu_tensors_need_the_host_backend(monkeypatch):
    monkeypatch.delenv("JIT3D_BACKEND", raising=False)
    with pytest.raises(ValueError, match="JIT3D_BACKEND=host"):
        spconv.SubMConv3d(8, 8, 3)(random_tensor("cpu"))


def test_half_precision_is_rounded_once_in_groups_of_taps(device):
    """So many sites take their taps in groups. The planes above and below one give it sums beyond float16."""
    sites, width = 16500, 136
    cells = torch.arange(sites)
    column = torch.stack([cells * 0, cells // 9, cells // 3 % 3, cells % 3], 1)
    features = torch.zeros(sites, width, dtype=torch.float16)
    features[:27] = 1024
    layer = spconv.SubMConv3d(width, width, 3, bias=False).half().requires_grad_(False)
    taps = layer.weight.zero_().view(width, 27, width)[0, :, 0]
    taps[4], taps[13], taps[22] = 128, 1 / 1024, -128
    x = spconv.SparseConvTensor(features.to(device), column.int().to(device), [sites, 3, 3], 1)
    assert layer.to(device)(x).features[13, 0] == 1


def test_tf32_switch_is_read_on_each_call(device, monkeypatch):
    x, layer = random_tensor(device), spconv.SubMConv3d(8, 8, 3).to(device)
    with torch.no_grad():
        exact = layer(x).features
        monkeypatch.setattr(jit3d.spconv.constants, "SPCONV_ALLOW_TF32", True)
        rounded = layer(x).features
    assert not torch.equal(rounded, exact)
    assert_agree(rounded, exact, tolerance=3e-3)


def test_voxel_count_is_recorded_and_optional_in_checkpoints(device):
    layer = spconv.SparseConv3d(8, 8, 3, 2, 1, record_voxel_count=True).to(device)
    rows = [len(layer(random_tensor(device, rows=rows)).indices) for rows in (90, 10)]
    assert layer.state_dict()["max_num_voxels_during_training"].tolist() == [max(rows)]
    layer.load_state_dict(spconv.SparseConv3d(8, 8, 3).state_dict())
    assert layer.get_max_num_voxels().item() == 0


@pytest.mark.parametrize(("layout", "axes"), [("RSCK", (1, 2, 3, 0)), ("RSKC", (1, 2, 0, 3)), ("KRSC", (0, 1, 2, 3))])
def test_older_weight_layouts_load(monkeypatch, layout, axes):
    monkeypatch.setenv("SPCONV_SAVED_WEIGHT_LAYOUT", layout)
    layer, weight = spconv.SparseConv2d(4, 5, (2, 3), bias=False), torch.randn(5, 2, 3, 4)
    nn.Sequential(layer).load_state_dict({"0.weight": weight.permute(axes)})
    assert torch.equal(layer.weight, weight)


@pytest.mark.parametrize("kind", [spconv.SubMConv3d, spconv.SparseConv3d, spconv.SparseConvTranspose3d, "inverse"])
@pytest.mark.parametrize("out_channels", [5, 8])
@pytest.mark.parametrize("loader", ["RSCK", "RSKC", "mmdetection3d"])
def test_older_pointwise_weights_compute_what_they_did(device, monkeypatch, kind, out_channels, loader):
    def load(module, state_dict, prefix, *_):
        module.weight.data.copy_(state_dict[prefix + "weight"].movedim(-1, 0))

    if loader == "mmdetection3d":
        monkeypatch.setattr(spconv.SparseModule, "_load_from_state_dict", load)
    else:
        monkeypatch.setenv("SPCONV_SAVED_WEIGHT_LAYOUT", loader)
    kind = spconv.SparseInverseConv3d if kind == "inverse" else kind
    x, layer = random_tensor(device), kind(8, out_channels, 1, indice_key="key", bias=False).to(device)
    matrix = torch.randn(8, out_channels, generator=torch.Generator().manual_seed(0))
    channels = (out_channels, 8) if loader == "RSKC" else (8, out_channels)
    layer.load_state_dict({"weight": matrix.view(1, 1, 1, *channels)})
    assert_agree(layer(x).features, x.features @ matrix.to(device))


def test_a_strided_layer_of_one_tap_loads_as_any_other(monkeypatch):
    monkeypatch.setenv("SPCONV_SAVED_WEIGHT_LAYOUT", "RSCK")
    layer, weight = spconv.SparseConv2d(4, 5, 1, stride=2, bias=False), torch.randn(1, 1, 4, 5)
    layer.load_state_dict({"weight": weight})
    assert torch.equal(layer.weight, weight.movedim(-1, 0))


def test_a_replaced_loader_is_called(monkeypatch):
    """mmdetection3d loads this way."""

    def load(module, state_dict, prefix, *_):
        module.weight.data.copy_(state_dict[prefix + "weight"].movedim(-1, 0))

    monkeypatch.setattr(spconv.SparseModule, "_load_from_state_dict", load)
    layer, weight = spconv.SparseConv2d(4, 5, (2, 3), bias=False), torch.randn(2, 3, 4, 5)
    layer.load_state_dict({"weight": weight})
    assert torch.equal(layer.weight, weight.movedim(-1, 0))


def test_the_algorithms_import_from_where_they_do_in_spconv():
    assert spconv.ops.ConvAlgo is spconv.core.ConvAlgo is jit3d.spconv.core.ConvAlgo


def test_sequential_container():
    first, second, third = nn.ReLU(), spconv.SparseReLU(), spconv.Identity()
    network = spconv.SparseSequential(OrderedDict(a=first), b=second)
    network.add(third)
    assert list(network.named_children()) == [("a", first), ("b", second), ("2", third)]
    assert (len(network), network[0], network[-1]) == (3, first, third)
    x = random_tensor("cpu")
    assert torch.equal(network(x).features, x.features.relu())
    with pytest.raises(ValueError, match="`0`"):
        spconv.SparseSequential(first, **{"0": second})
