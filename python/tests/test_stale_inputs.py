"""A map that outlives its call never serves sites other than those it was made for."""

import copy
import pickle

import pytest
import torch

import jit3d.spconv.pytorch as spconv
from jit3d._handle import Handle
from jit3d.bev import BevMap
from jit3d.spconv.pytorch.pool import SparseMaxPool
from spconv_support import assert_agree, random_tensor, small_unet

MODES = pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
CHANGES = pytest.mark.parametrize(
    "change",
    [
        lambda x: x.indices[:, 1:].copy_(x.indices[:, 1:].flip(0)),
        lambda x: setattr(x, "indices", x.indices.flip(0)),
        lambda x: setattr(x.indices, "data", x.indices.flip(0)),
    ],
    ids=["in place", "replaced", "data assigned"],
)


@pytest.fixture
def built(monkeypatch):
    """The maps that have been built."""
    maps, build = [], Handle.keep
    monkeypatch.setattr(Handle, "keep", lambda *arguments: maps.append(arguments[0]) or build(*arguments))
    return maps


def down_and_up(device):
    layers = spconv.SparseConv3d(8, 8, 3, 2, 1, indice_key="key"), spconv.SparseInverseConv3d(8, 8, 3, "key")
    return [layer.to(device) for layer in layers]


@MODES
@CHANGES
@pytest.mark.parametrize("is_pool", [False, True])
def test_a_submanifold_map_follows_its_indices(device, mode, change, is_pool):
    layer = SparseMaxPool(3, subm=True, indice_key="key") if is_pool else spconv.SubMConv3d(8, 8, 3, indice_key="key")
    layer.to(device)
    with mode():
        x = layer(random_tensor(device))
        change(x)
        wanted = layer(spconv.SparseConvTensor(x.features, x.indices.clone(), x.spatial_shape, 2)).features
        assert_agree(layer(x).features, wanted)
        x = x.replace_feature(x.features.detach())
        for duplicate in copy.deepcopy(x), pickle.loads(pickle.dumps(x)):
            assert_agree(layer(duplicate).features, wanted)


@MODES
@CHANGES
@pytest.mark.parametrize("strided", ["convolution", "pool"])
def test_an_inverse_layer_refuses_other_sites(device, mode, change, strided):
    down, up = down_and_up(device)
    with mode():
        x = (spconv.SparseMaxPool3d(3, 2, 1, indice_key="key") if strided == "pool" else down)(random_tensor(device))
        change(x)
        with pytest.raises(ValueError, match="`indices`"):
            up(x)


def test_an_inverse_layer_checks_both_ends_and_the_batch(device):
    (down, up), fine = down_and_up(device), random_tensor(device)
    coarse = down(fine)
    other = coarse.shadow_copy()
    other.indices = coarse.indices.clone()
    assert torch.equal(up(other).features, up(coarse).features)
    other.batch_size = 1
    with pytest.raises(ValueError, match="`batch_size`"):
        up(other)
    fine.indices[:, 1] = 6 - fine.indices[:, 1]
    with pytest.raises(ValueError, match="changed in place"):
        up(coarse)


def test_inference_mode_lets_a_buffer_of_indices_be_reused(device):
    down, up = down_and_up(device)
    with torch.inference_mode():
        fine = random_tensor(device)
        coarse, indices = down(fine), fine.indices.clone()
        fine.indices.zero_()
        assert torch.equal(up(coarse).indices, indices)


@MODES
def test_unchanged_sites_are_neither_mapped_again_nor_read(device, mode, built, monkeypatch):
    network, pointwise = small_unet().to(device), spconv.SubMConv3d(8, 8, 1).to(device)
    monkeypatch.delattr(torch, "equal")
    with mode():
        x = random_tensor(device)
        for layer in network:
            x = pointwise(layer(x)) if spconv.modules.is_spconv_module(layer) else x
            # As TRELLIS wraps each result anew.
            x = spconv.SparseConvTensor(x.features, x.indices, x.spatial_shape, 2, indice_dict=x.indice_dict)
    assert len(built) == 2


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float32])
def test_a_bev_map_copies_its_source(device, dtype):
    source = torch.tensor([[[0, 0, 0, 0], [1, 1, 0, 0]]], dtype=dtype, device=device)
    if dtype.is_floating_point:
        bev_map = BevMap.from_positions(source[..., :3], (1, 1, 2, 2), (0, 0, 0), (1, 1, 1))
    else:
        bev_map = BevMap.from_coords(source, (1, 1, 2, 2))
    source.zero_()
    assert bev_map.pool(torch.ones(2, 8, device=device))[..., 0].flatten().tolist() == [1, 0, 0, 1]
