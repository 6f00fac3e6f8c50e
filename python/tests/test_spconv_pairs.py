"""The pairs of an entry of `indice_dict`, and mmcv's calls on pairs."""

import pytest
import torch

import jit3d.spconv.pytorch as spconv
from jit3d.extensions import mmcv_ext
from spconv_support import assert_agree, convert, random_tensor

LAYERS = {
    "submanifold": lambda sp, **options: sp.SubMConv3d(8, 8, 3, padding=1, bias=False, indice_key="k", **options),
    "dilated": lambda sp: sp.SubMConv3d(8, 8, 3, dilation=(1, 2, 1), bias=False, indice_key="k"),
    "regular": lambda sp, **options: sp.SparseConv3d(8, 8, 3, 2, 1, bias=False, indice_key="k", **options),
    "transposed": lambda sp: sp.SparseConvTranspose3d(8, 8, 3, 2, 1, bias=False, indice_key="k"),
}


def links_in_table(table):
    """(tap, the entry, its column)"""
    taps, columns = (table >= 0).nonzero().T
    return set(zip(taps.tolist(), table[taps, columns].tolist(), columns.tolist(), strict=True))


def links_in_lists(data):
    """(tap, input row, output site), since the order of outputs is each package's own."""
    inputs, outputs = data.indice_pairs.tolist()
    sites = data.out_indices.tolist()
    links = links_in_table(data.indice_pairs[0])
    assert len(links) == (data.indice_pairs[1] >= 0).sum()
    return {(tap, inputs[tap][place], *sites[outputs[tap][place]]) for tap, _, place in links}


@pytest.mark.parametrize("kind", LAYERS)
def test_pairs_are_those_of_spconv(device, kind):
    real, x = pytest.importorskip("spconv.pytorch"), random_tensor(device)
    theirs = LAYERS[kind](real)(convert(x, real, "cpu")).indice_dict["k"]
    ours = LAYERS[kind](spconv).to(device)(x).indice_dict["k"]
    assert (ours.indice_pairs.shape, ours.indice_pairs.dtype) == (theirs.indice_pairs.shape, torch.int32)
    assert links_in_lists(ours) == links_in_lists(theirs)
    torch.testing.assert_close(ours.indice_pair_num.cpu(), theirs.indice_pair_num)
    assert (ours.stride, ours.padding, ours.voxel_num) == (theirs.stride, theirs.padding, theirs.voxel_num)
    assert links_in_table(ours.pair_bwd) == {(tap, output, row) for tap, row, output in links_in_table(ours.pair_fwd)}


@pytest.mark.parametrize("kind", LAYERS)
def test_pair_fwd_is_what_the_kernel_reads_among_duplicates(device, kind):
    x, layer = random_tensor(device), LAYERS[kind](spconv).to(device)
    x.indices[60:] = x.indices[:30]
    output = layer(x)
    table = output.indice_dict["k"].pair_fwd
    read = torch.nn.functional.pad(x.features, (0, 0, 0, 1))[table.long()].double()
    assert_agree(output.features, torch.einsum("toi,cti->oc", read, layer.weight.flatten(1, 3).double()))


@pytest.mark.parametrize("algo", [spconv.ConvAlgo.MaskImplicitGemm, spconv.ConvAlgo.MaskSplitImplicitGemm])
def test_masks_hold_the_taps_of_each_row_in_order(device, algo):
    data = LAYERS["regular"](spconv, algo=algo).to(device)(random_tensor(device)).indice_dict["k"]
    for table, masks, orders in (
        (data.pair_fwd, data.pair_mask_fwd_splits, data.mask_argsort_fwd_splits),
        (data.pair_bwd, data.pair_mask_bwd_splits, data.mask_argsort_bwd_splits),
    ):
        bits = [sum(1 << tap for tap, row in enumerate(rows) if row >= 0) for rows in table.T.tolist()]
        for taps, words, order in zip(data.masks, masks, orders, strict=True):
            expected = sorted((row_bits & taps.item(), row) for row, row_bits in enumerate(bits))
            assert list(zip(words[:, 0].tolist(), order.tolist(), strict=True)) == expected
    assert [taps.item() for taps in data.masks] in ([2**32 - 1], [2**14 - 1, 2**27 - 2**14])


@pytest.mark.parametrize("kind", ["submanifold", "regular"])
def test_no_sites_have_no_pairs(device, kind):
    data = LAYERS[kind](spconv).to(device)(random_tensor(device, rows=0)).indice_dict["k"]
    assert (data.pair_fwd.shape, data.pair_bwd.shape, data.indice_pairs.shape) == ((27, 0), (27, 0), (2, 27, 0))


def test_pairs_of_edited_indices_are_refused(device):
    output = LAYERS["submanifold"](spconv).to(device)(random_tensor(device))
    output.indices[0, 1] = 0
    with pytest.raises(ValueError, match="changed in place"):
        output.indice_dict["k"].pair_fwd.sum()


def mmcv_pairs(x, kind, dilation=1):
    window = [[size] * 3 for size in (3, 1 if kind == "submanifold" else 2, 1, dilation, 0)]
    flags = int(kind == "submanifold"), int(kind == "transposed")
    return mmcv_ext.get_indice_pairs_3d_forward(x.indices, x.batch_size, None, x.spatial_shape, *window, *flags)


@pytest.mark.parametrize("kind", ["submanifold", "regular", "transposed", "inverse"])
def test_mmcvs_convolution_is_the_layers_and_ignores_filters_beyond_the_maps_taps(device, kind):
    x, is_inverse = random_tensor(device), kind == "inverse"
    sites, *pairs = mmcv_pairs(x, kind)
    if is_inverse:
        sites, x = x.indices, LAYERS["regular"](spconv).to(device)(x)
    layer = spconv.SparseInverseConv3d(8, 8, 3, "k", bias=False) if is_inverse else LAYERS[kind](spconv)
    expected = layer.to(device)(x)
    upstream = torch.randn_like(expected.features)
    grad_features, grad_weight = torch.autograd.grad(expected.features, (x.features, layer.weight), upstream)

    def as_filters(weight, beyond):
        return torch.cat([weight.movedim(0, -1), weight.new_full((2, 3, 3, 8, 8), beyond)])

    filters, flags = as_filters(layer.weight, 7), (int(is_inverse), int(kind == "submanifold"))
    assert torch.equal(sites, expected.indices)
    assert_agree(mmcv_ext.indice_conv_forward(x.features, filters, *pairs, len(sites), *flags), expected.features)
    found = mmcv_ext.indice_conv_backward(x.features, filters, upstream, *pairs, *flags)
    assert_agree(found[0], grad_features)
    assert_agree(found[1], as_filters(grad_weight, 0))


def test_mmcvs_convolution_says_what_it_cannot_do(device):
    x, filters = random_tensor(device), torch.ones(1, 3, 3, 8, 8, device=device)
    _, pairs, counts = mmcv_pairs(x, "submanifold")
    with pytest.raises(ValueError, match="the map has a kernel of"):
        mmcv_ext.indice_conv_forward(x.features, filters, pairs, counts, 90, 0, 1)
    with pytest.raises(ValueError, match="the very tensor"):
        mmcv_ext.indice_conv_forward(x.features, filters, pairs.clone(), counts, 90, 0, 1)
    with pytest.raises(NotImplementedError, match="`dilation`"):
        mmcv_pairs(x, "submanifold", dilation=2)
