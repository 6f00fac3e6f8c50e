"""Exported networks against their models, on frames that the export never saw."""

import collections
import copy
import math
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import jit3d
import jit3d.spconv.pytorch as spconv
from backbones import PartA2UNet, SparseEncoder, SpUNet, ToDense, VoxelBackbone, calibrate
from jit3d.spconv.pytorch.spatial import RemoveDuplicate
from jit3d.spconv.pytorch.tables import AddTableMisaligned
from jit3d.spconv.pytorch.utils import PointToVoxel, gather_features_by_pc_voxel_id
from network_support import assert_same, description, sparse

WIDTHS, GRID = (8,) * 5, (40, 16, 16)
Pair = collections.namedtuple("Pair", "first second")


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def file(tmp_path):
    return tmp_path / "network.safetensors"


def exported(model, file, example, *others, tolerance=1e-4):
    jit3d.export(model, [example], file)
    network = jit3d.load(file)
    for arguments in others:
        assert_same(network(*copy.deepcopy(arguments)), model(*copy.deepcopy(arguments)), tolerance)
    return network


# ---- Whole topologies ----


def openpcdet(device, rows, batch, seed):
    x = sparse(device, rows, batch, seed, shape=(12, 8, 8))
    return ({"voxel_features": x.features, "voxel_coords": x.indices.float(), "batch_size": batch, "id": f"{seed}"},)


def mmdetection3d(device, rows, batch, seed):
    x = sparse(device, rows, batch, seed, shape=(12, 8, 8))
    return x.features, x.indices, batch


def pointcept(device, rows, batch, seed):
    x = sparse(device, rows, batch, seed, shape=(40 + 100 * seed, 4, 4))
    samples, order = x.indices[:, 0].sort()
    ends = torch.bincount(samples, minlength=batch).cumsum(0)
    return ({"feat": x.features, "grid_coord": x.indices[order, 1:].long(), "offset": ends},)


TOPOLOGIES = {
    "second": (lambda: VoxelBackbone(8, GRID, widths=WIDTHS), openpcdet),
    "residual": (lambda: VoxelBackbone(8, GRID, residual=True, widths=WIDTHS), openpcdet),
    "part_a2": (lambda: PartA2UNet(8, GRID, (0.05, 0.05, 0.1), (0, -40, -3), WIDTHS), openpcdet),
    "sparse_encoder": (lambda: SparseEncoder(8, GRID, widths=WIDTHS), mmdetection3d),
    "spunet": (lambda: SpUNet(8, 8, down=(8, 8, 8), up=(8, 8), blocks=(1, 1)), pointcept),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TOPOLOGIES)
def test_topology(device, file, name):
    make, frame = TOPOLOGIES[name]
    model = calibrate(make().to(device), *frame(device, 100, 2, 0))
    exported(model, file, frame(device, 50, 1, 1), frame(device, 200, 3, 2), frame(device, 5, 1, 3))


@pytest.mark.slow
def test_a_frame_with_no_rows_gives_an_empty_grid(device, file):
    model = ToDense(VoxelBackbone(8, GRID, widths=WIDTHS)).to(device).eval()
    network = exported(model, file, openpcdet(device, 50, 1, 0))
    assert_same(network(*openpcdet(device, 0, 2, 0)), torch.zeros(2, 8, 2, 2, 2, device=device))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype, tolerance", [(torch.float16, 1e-2), (torch.bfloat16, 8e-2)])
@pytest.mark.parametrize("is_autocast", [False, True])
def test_16_bits(device, file, dtype, tolerance, is_autocast):
    def frame(*how):
        features, *rest = mmdetection3d(device, *how)
        return features.to(dtype), *rest

    model = calibrate(SparseEncoder(8, GRID).to(device), *mmdetection3d(device, 700, 2, 0))
    with torch.autocast("cuda", dtype, enabled=is_autocast):
        exported(
            model if is_autocast else model.to(dtype), file, frame(300, 1, 1), frame(900, 3, 2), tolerance=tolerance
        )


# ---- Layers ----


def test_a_unet_takes_any_rows_batch_and_grid(device, file):
    model = spconv.SparseSequential(
        spconv.SubMConv3d(8, 8, 3, indice_key="fine"),
        nn.BatchNorm1d(8),
        nn.ReLU(inplace=True),
        spconv.SparseConv3d(8, 8, 3, stride=2, padding=1, indice_key="down"),
        spconv.SparseInverseConv3d(8, 8, 3, indice_key="down"),
    )
    calibrate(model.to(device), sparse(device))
    others = sparse(device, 400, 3, 1), sparse(device, 30, 1, 2, shape=(20, 3, 5)), sparse(device, 0)
    exported(model, file, (sparse(device),), *((each,) for each in others))


@pytest.mark.slow
def test_pools_sums_and_transposed_layers(device, file):
    down, twin, up = (
        kind(8, 8, 2, 2).to(device) for kind in (*[spconv.SparseConv3d] * 2, spconv.SparseConvTranspose3d)
    )

    def model(x, y):
        coarse = spconv.AddTable()([down(x), twin(x), spconv.SparseMaxPool3d(2)(x), spconv.SparseAvgPool3d(2)(x)])
        total = AddTableMisaligned()([up(coarse), x, y])
        again = spconv.SparseConvTensor.from_dense(total.dense(channels_first=False))
        return again, spconv.SparseGlobalMaxPool()(total), spconv.SparseGlobalAvgPool()(total)

    def frame(rows, other_rows, batch):
        return tuple(sparse(device, each, batch, seed, shape=(4, 6, 8)) for seed, each in enumerate([rows, other_rows]))

    exported(model, file, frame(40, 40, 2), frame(15, 70, 3))


def test_a_sum_has_its_first_operands_rows_first(device, file):
    def model(x, y):
        total = AddTableMisaligned()([x, y])
        return total.features, total.indices

    x, y = sparse(device, 20), sparse(device, 60, seed=1)
    features, indices = exported(model, file, (x, y))(x, y)
    assert torch.equal(indices[:20], x.indices)
    assert_same(spconv.SparseConvTensor(features, indices, x.spatial_shape, 2).dense(), x.dense() + y.dense())


@pytest.mark.slow
def test_remove_duplicate(device, file):
    def frame(rows):
        x = sparse(device, rows)
        x.indices[::3] = x.indices[-1].clone()
        return (x,)

    exported(RemoveDuplicate(), file, frame(30), frame(80))


ACTIVATIONS = [
    *(nn.ReLU(), nn.ReLU6(), nn.LeakyReLU(0.2), nn.PReLU(), nn.PReLU(8), nn.ELU(0.7), nn.CELU(2), nn.SELU(), nn.GELU()),
    *(nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Sigmoid(), nn.Tanh(), nn.Softplus(2), nn.Hardsigmoid(), nn.Hardswish()),
    *(nn.LayerNorm(8), nn.Softmax(1), nn.LogSoftmax(-1), nn.Dropout(), nn.Linear(8, 8), nn.GLU()),
]


@pytest.mark.slow
def test_dense_layers_on_features(device, file):
    layers = nn.ModuleList(ACTIVATIONS).to(device).eval()
    example, other = (torch.randn(rows, 8, device=device) * 4 for rows in (20, 300))
    exported(lambda x: [layer(x) for layer in layers], file, (example,), (other,))


def assert_same_on_any_number(model, file, device):
    """Each kind of number meets each other kind in some row."""
    numbers = torch.tensor([0, -2, 0.5, 3, 1e-41, math.inf, -math.inf, math.nan], device=device)
    x = torch.cartesian_prod(numbers, numbers, numbers)
    network = exported(model, file, (torch.randn(9, 3, device=device),), (torch.randn(300, 3, device=device),))
    torch.testing.assert_close(network(x), model(x), equal_nan=True)


def test_maxima_and_their_places(device, file):
    def model(x):
        over_columns = x.amax(1), x.amin(-1, keepdim=True), x.argmax(1), x.argmin(1, keepdim=True), *x.max(1), *x.min(1)
        of_two = torch.maximum(x, x.flip(1)), torch.min(x[:, :1], x), torch.max(torch.zeros_like(x), x)
        return over_columns, of_two, x[:, :1].argmax(1), torch.stack([x, -x], 1).max(1).indices.int()

    assert_same_on_any_number(model, file, device)


def test_powers_and_logarithms(device, file):
    def model(x):
        size = x.abs()
        return x.exp(), size.log(), size.sqrt(), size.rsqrt(), size**1.5, *(x**power for power in (2, 3, 6, -2))

    assert_same_on_any_number(model, file, device)


@pytest.mark.parametrize("dtype, scale, tolerance", [(torch.float32, 1, 1e-5), (torch.float16, 1000, 2e-3)])
def test_norms(device, file, dtype, scale, tolerance):
    rms = nn.RMSNorm(8).to(device, dtype)
    rms.weight.normal_()

    def model(x):
        return functional.normalize(x), rms(x), *(x.norm(order, 1) for order in (1, 2, 3, math.inf))

    frames = (((torch.randn(rows, 8, device=device) * scale).to(dtype),) for rows in (9, 300))
    exported(model, file, *frames, tolerance=tolerance)


def test_a_power_in_16_bits_is_rounded_once(device, file):
    small, large = ((torch.rand(90, 8, device=device).mul(scale).bfloat16(),) for scale in (1, 1e4))
    exported(lambda x: x**1.5, file, small, large, tolerance=2**-7)


def test_a_maximum_keeps_the_names_of_its_parts(device, file):
    x = torch.randn(9, 8, device=device)
    assert torch.equal(exported(lambda x: x.max(1), file, (x,))(x).indices, x.argmax(1))


def test_an_embedding_of_coordinates(device, file):
    heights = nn.Embedding(7, 8).to(device)
    frames = ((sparse(device, rows, channels=8),) for rows in (20, 90))
    exported(lambda x: x.features + heights(x.indices[:, 1].long()), file, *frames)


def test_labels_may_differ_where_scores_nearly_tie(device, file):
    """The network folds the norm into the layer, and so rounds once less."""
    head = nn.Sequential(nn.Linear(8, 20), nn.BatchNorm1d(20)).to(device, torch.bfloat16).eval()
    head[1].running_mean.normal_()
    x = torch.randn(2000, 8, device=device).bfloat16()
    labels = exported(lambda x: Pair(head(x).argmax(1), x), file, (x,))(x).first
    chosen, best = head(x).gather(1, labels[:, None])[:, 0], head(x).amax(1)
    assert (labels != head(x).argmax(1)).any()
    torch.testing.assert_close(chosen, best)


def test_infinities_stay_infinite(device, file):
    def model(x):
        unbounded = x.clamp(min=0), x.clamp(-math.inf, 1), functional.prelu(x, torch.arange(1.0, 9, device=device))
        return torch.cat([*unbounded, x.clamp(1, -1), functional.pad(x, (2, 2), value=-math.inf)], 1)

    x = torch.tensor([[math.inf], [-math.inf], [math.nan]], device=device).repeat(1, 8)
    network = exported(model, file, (torch.randn(9, 8, device=device),))
    torch.testing.assert_close(network(x), model(x), equal_nan=True)


def test_a_negated_zero_keeps_its_sign(device, file):
    x = torch.randn(9, 8, device=device)
    assert exported(lambda x: -x.relu(), file, (x,))(x).signbit().all()


def test_f16_does_not_overflow_on_the_way_to_a_result(device, file):
    def model(x):
        return x.mean(1), functional.softplus(x, 100), functional.celu(x, 0.1), x.clone().div_(x.float() * 4 + 1)

    small, large = ((torch.rand(9, 8, device=device).mul(scale).half(),) for scale in (1, 6e4))
    exported(model, file, small, large, tolerance=2e-3)


def test_a_constant_on_either_side(device, file):
    row = torch.randn(8, device=device)

    def model(x):
        gates = x.sigmoid()
        return 2 / gates, 1 / gates[:, 0], row / gates, row / gates[:, :1], x[:, :1] * row, row - x[:, :1]

    exported(model, file, *((torch.randn(rows, 8, device=device),) for rows in (9, 300)))


def assign_columns(x):
    y = x.new_zeros(len(x), 10)
    y[:, 1:9] = x
    y[:, 2] -= 1
    y[:, 4] = 3
    return y


@pytest.mark.slow
def test_arithmetic_and_columns(device, file):
    def model(x):
        left, right = x.chunk(2, 1)
        arithmetic = 1 - x / 4, -x, torch.sub(left, right, alpha=2), x[:, :1] * x, x / x.mean(1, keepdim=True).sigmoid()
        joined = torch.stack([x[:, 3], x[:, 0]], 1), functional.pad(x.flip(1), (1, 2), value=5), assign_columns(x)
        return arithmetic, joined, x.view(-1, 2, 4).transpose(1, 2).sum(1), (x * 9).long()

    exported(model, file, (torch.randn(20, 8, device=device),), (torch.randn(300, 8, device=device),))


@pytest.mark.slow
def test_reshapes_follow_the_batch_and_the_grid(device, file):
    def model(x):
        dense = x.dense()
        batch, _, _, height, width = dense.shape
        return (
            dense.permute(0, 1, 4, 2, 3).flatten(1, 2),
            dense.view(-1, height * width),
            batch,
            torch.cat([dense] * 2, 1),
        )

    def fixed(features, indices, batch):
        return model(spconv.SparseConvTensor(features, indices, (12, 8, 8), batch))

    exported(lambda x: model(x)[:3], file, (sparse(device, batch=1),), (sparse(device, batch=3, shape=(3, 11, 6)),))
    exported(fixed, file, mmdetection3d(device, 40, 1, 0), mmdetection3d(device, 40, 2, 1))


@pytest.mark.slow
def test_a_grid_is_fixed_where_a_node_needs_that(device, file):
    network = exported(lambda x: x.dense().sum(2), file, (sparse(device),), (sparse(device, batch=3),))
    with pytest.raises(ValueError, match=r"spatial_shape is \[4, 8, 9\], but the network was exported for \[7, 8, 9\]"):
        network(sparse(device, shape=(4, 8, 9)))


def test_a_reshape_that_copies_all_but_one_sample(device, file):
    exported(lambda x: x.dense().transpose(0, 1).reshape(8, -1), file, (sparse(device),), (sparse(device, batch=1),))


def test_a_permute_of_many_axes(device, file):
    def model(x):
        return x.dense().permute(4, 3, 2, 1, 0), x.dense().unflatten(1, (2, 2, 2)).permute(0, 6, 2, 5, 1, 4, 3)

    exported(model, file, (sparse(device),), (sparse(device, batch=1),), (sparse(device, 30, 3, shape=(3, 1, 6)),))


def test_arithmetic_on_a_dense_tensor_follows_the_grid(device, file):
    exported(lambda x: 1 - x.dense() / 4, file, (sparse(device),), (sparse(device, batch=3, shape=(3, 11, 6)),))


def test_joining_rows_that_have_several_axes(device, file):
    def model(x):
        return torch.stack([x, x.relu()], -1).mean(-1), functional.pad(x.view(-1, 2, 4), (1, 0))

    exported(model, file, (torch.randn(9, 8, device=device),), (torch.randn(300, 8, device=device),))


def test_features_that_only_mark_the_sites(device, file):
    layer = spconv.SubMConv3d(8, 8, 3).to(device)

    def model(x):
        filled = x.features.relu().fill_(2) * x.features
        return layer(x.replace_feature(torch.ones(len(x.indices), 8, device=device))) + filled

    exported(model, file, (sparse(device),), (sparse(device, 300, 3),), (sparse(device, 0),))


def test_a_pool_of_the_only_sample_is_broadcast(device, file):
    def model(features, indices):
        pooled = spconv.SparseGlobalAvgPool()(spconv.SparseConvTensor(features, indices, (7, 8, 9), 1))
        return features * pooled.sigmoid(), pooled - features, torch.cat([features, pooled.expand_as(features)], 1)

    exported(model, file, *((x.features, x.indices) for x in (sparse(device, rows, 1) for rows in (40, 300, 0))))


def test_group_norm_and_stacked_branches(device, file):
    norm = nn.GroupNorm(2, 8, device=device)
    norm.weight.normal_(), norm.bias.normal_()

    def model(x):
        return torch.stack([norm(x), x.relu(), x]).mean(0), torch.stack([x[:, 0], x[:, 3]]).sum(0)

    exported(model, file, *((torch.randn(rows, 8, device=device),) for rows in (9, 300, 0)))


def test_joining_one_sample_or_no_columns(device, file):
    def model(clouds):
        x = torch.cat(clouds)
        return torch.cat([x.relu(), x[:, 8:], functional.pad(x, ())], 1)

    exported(model, file, ([torch.randn(9, 8, device=device)],), ([torch.randn(30, 8, device=device)],))


@pytest.mark.slow
def test_raw_points(device, file):
    voxelizer, layer = (
        PointToVoxel([0.1] * 3, [0, 0, 0, 1, 1, 1], 8, 300, 3, device),
        spconv.SubMConv3d(8, 8, 3).to(device),
    )

    def model(points):
        voxels, cells, counts, ids = voxelizer.generate_voxel_with_id(points)
        means = voxels.sum(1) / counts.view(-1, 1).clamp_min(1.0).type_as(voxels)
        x = layer(spconv.SparseConvTensor(means, functional.pad(cells, (1, 0)), voxelizer.grid_size, 1))
        return x, gather_features_by_pc_voxel_id(x.features, ids)

    few, more_than_it_keeps, none = ((torch.rand(rows, 8, device=device) * 1.1,) for rows in (150, 2000, 0))
    exported(model, file, few, more_than_it_keeps, none)
    assert [node["op"] for node in description(file)["nodes"]] == ["voxelize", "submanifold_map", "conv", "gather_rows"]


# ---- Random graphs ----

# Each takes a sparse tensor and two features on its sites, all of 8 columns or more.
STEPS = [
    lambda layers, x, a, b: layers["conv"](x.replace_feature(a[:, :8])).features,
    lambda layers, x, a, b: layers["up"](layers["down"](x.replace_feature(a[:, -8:]))).features,
    lambda layers, x, a, b: layers["linear"](a[:, :8]),
    lambda layers, x, a, b: layers["norm"](a[:, :8]),
    lambda layers, x, a, b: spconv.SparseGlobalAvgPool()(x.replace_feature(a))[x.indices[:, 0]],
    lambda layers, x, a, b: a[:, :8] + b[:, -8:],
    lambda layers, x, a, b: b[:, :8] - a[:, :8],
    lambda layers, x, a, b: a * b[:, :1].sigmoid(),
    lambda layers, x, a, b: a.relu(),
    lambda layers, x, a, b: a.tanh(),
    lambda layers, x, a, b: 1 - a / 2,
    lambda layers, x, a, b: torch.cat([a, b], 1),
    lambda layers, x, a, b: torch.cat([b, a, a], 1),
    lambda layers, x, a, b: torch.cat([b[:, 1:4], a, b[:, :1]], 1),
    lambda layers, x, a, b: a.unflatten(1, (2, -1)).relu().flatten(1),
]


@pytest.mark.slow
def test_random_graphs(device, file):
    """Their fan-out is what folding, concatenating in place and the arena must respect."""
    layers = {
        "conv": spconv.SubMConv3d(8, 8, 3),
        "down": spconv.SparseConv3d(8, 8, 2, 2, indice_key="down"),
        "up": spconv.SparseInverseConv3d(8, 8, 2, indice_key="down"),
        "linear": nn.Linear(8, 8),
        "norm": nn.BatchNorm1d(8),
    }
    layers = nn.ModuleDict(layers).to(device).eval()
    layers["norm"].bias.normal_()

    def model(x, seed):
        draw, values, unread = random.Random(seed), [x.features], set()
        for last in range(14):
            operands = draw.choice([last, draw.randint(0, last)]), draw.randint(0, last)
            values.append(draw.choice(STEPS)(layers, x, *(values[each] for each in operands)))
            unread = unread - {operands[0]} | {last + 1}
        return [values[each] for each in sorted(unread)], draw.choices(values, k=2)

    example, *others = (sparse(device, rows, 1, rows, shape=(6, 6, 6)) for rows in (12, 140, 5, 1))
    for seed in range(30):
        exported(model, file, (example, seed), *((each, seed) for each in others))


# ---- Arguments and results ----


def test_results_keep_their_nesting(device, file):
    def model(batch, name):
        batch["out"], batch["stride"] = batch.pop("in").relu(), 8
        return Pair(batch, [name, None, 0.5, {3: batch["out"]}])

    def frame(rows, name):
        return {"in": torch.randn(rows, 8, device=device), "note": name * 2}, name

    example = frame(10, "a")
    jit3d.export(model, [example, frame(12, "b")], file)
    assert example[0].keys() == {"in", "note"}
    arguments = frame(30, "c")
    expected, result = model(*copy.deepcopy(arguments)), jit3d.load(file)(*arguments)
    assert_same(result, expected)
    assert result.first is arguments[0]


def test_sites_that_no_operator_reads_are_handed_on(device, file):
    exported(spconv.SparseReLU(), file, (sparse(device),), (sparse(device, 20, 3, shape=(4, 4, 4)),))


def test_an_example_that_the_model_has_already_filled_in(device, file):
    def model(batch):
        batch.update(out=batch["in"].relu(), stride=8)
        return batch

    exported(
        model, file, (model({"in": torch.randn(9, 8, device=device)}),), ({"in": torch.randn(5, 8, device=device)},)
    )


def test_a_model_that_keeps_the_dictionary_it_returns(device, file):
    kept = {}

    def model(x):
        kept["out"] = x.relu()
        return kept

    exported(model, file, (torch.randn(9, 8, device=device),), (torch.randn(5, 8, device=device),))


def test_a_batch_size_that_is_the_length_of_a_list(device, file):
    def model(features, indices, samples):
        return spconv.SparseConvTensor(features, indices, (7, 8, 9), len(samples)).dense()

    def frame(batch):
        x = sparse(device, batch=batch)
        return x.features, x.indices, [{"token": sample} for sample in range(batch)]

    exported(model, file, frame(2), frame(1), frame(3))


@pytest.mark.parametrize("collect", [list, lambda tensors: dict(enumerate(tensors))])
def test_an_entry_that_the_model_would_use_is_not_ignored(device, file, collect):
    def model(terms):
        return sum(terms.values() if isinstance(terms, dict) else terms)

    two, others, three = ((collect(torch.randn(count, 9, 8, device=device)),) for count in (2, 2, 3))
    network = exported(model, file, two, others)
    with pytest.raises(ValueError, match=r"arguments\[0\] has 3 entries, but the network was exported for 2 alone"):
        network(*three)


@pytest.mark.parametrize("read", [lambda x: x[-1, 0].item() + 1, lambda x: int(x[:, 0].max()) + 1])
def test_a_batch_size_that_is_read_from_the_data(device, file, read):
    def model(features, indices):
        return spconv.SparseConvTensor(features, indices, (7, 8, 9), read(indices)).dense()

    def frame(batch):
        x = sparse(device, batch=batch)
        return x.features, x.indices[x.indices[:, 0].argsort()]

    exported(model, file, frame(1), frame(3))


def test_a_grid_that_is_read_after_a_loop_over_the_samples(device, file):
    layer = spconv.SubMConv3d(8, 8, 3).to(device)

    def model(features, indices):
        sizes = [size.item() for size in indices[:, 0].bincount(minlength=int(indices[:, 0].max()) + 1)]
        grid = (indices[:, 1:].amax(0) + 1).tolist()
        return layer(spconv.SparseConvTensor(features, indices, grid, indices[:, 0].max().item() + 1)).features, sizes[
            :0
        ]

    frames = sparse(device), sparse(device, 120, batch=3, shape=(9, 12, 5))
    exported(model, file, *((x.features, x.indices) for x in frames))


@pytest.mark.parametrize("batch", [1, 2])
def test_an_input_of_one_row_for_the_whole_frame(device, file, batch):
    layer, modulation = spconv.SubMConv3d(8, 8, 3).to(device), nn.Linear(5, 8).to(device)
    frames = [(sparse(device, batch=size), torch.randn(1, 5, device=device)) for size in (batch, 3)]
    network = exported(lambda x, context: layer(x).features * (1 + modulation(context)), file, *frames)
    with pytest.raises(ValueError, match="context"):
        network(frames[0][0], torch.randn(2, 5, device=device))


def test_the_samples_of_numbered_rows(device, file):
    def model(x, scales, ends):
        return x * scales[torch.searchsorted(ends, torch.arange(len(x), device=device), right=True)]

    def frame(*ends):
        return torch.randn(ends[-1], 8, device=device), torch.randn(5, 8, device=device), torch.tensor(ends).to(device)

    exported(model, file, frame(9, 20), frame(3, 50))


@pytest.mark.slow
@pytest.mark.parametrize("margin, is_followed", [(1, True), (96, False)])
def test_a_fitted_grid_is_followed_if_it_can_cut_outputs_off(device, file, margin, is_followed):
    layer = spconv.SparseConv3d(8, 8, 2, 2).to(device)

    def model(features, indices):
        return layer(spconv.SparseConvTensor(features, indices, (indices[:, 1:].amax(0) + margin).tolist(), 2)).features

    first, second = sparse(device, shape=(6, 8, 8)), sparse(device, shape=(9, 5, 7))
    exported(model, file, (first.features, first.indices), (second.features, second.indices))
    assert ("extent0" in description(file)["extra"]["python"]["parameters"]) is is_followed


@pytest.mark.parametrize(
    "fit",
    [
        lambda indices, _: (indices[:, 1:].amax(0) + 1).clip(6),
        lambda indices, _: np.clip(indices[:, 1:].amax(0).cpu().numpy() + 1, [6, 200, 6], None),
        lambda _, shape: np.clip(shape, 6, None),
    ],
)
def test_a_grid_keeps_its_least_extents(device, file, fit):
    pool = spconv.SparseMaxPool3d(2)

    def model(features, indices, shape):
        return pool(spconv.SparseConvTensor(features, indices, fit(indices, shape), 2))

    tensors = [sparse(device, 40, shape=shape) for shape in [(8, 8, 8), (7, 8, 9), (5, 3, 5), (3, 301, 9)]]
    frames = [(x.features, x.indices, x.spatial_shape) for x in tensors]
    jit3d.export(model, frames[:2], file)
    for frame in frames[2:]:
        assert_same(jit3d.load(file)(*frame), model(*frame))


def test_a_halved_extent_is_not_taken_for_a_strided_one(device, file):
    pool = spconv.SparseMaxPool3d(3, 2, 1)
    network = exported(lambda x: (pool(x), x.spatial_shape[0] // 2), file, (sparse(device, shape=(8, 8, 8)),))
    with pytest.raises(ValueError, match=r"exported for \[8, 8, 8\] alone"):
        network(sparse(device, shape=(9, 8, 8)))


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(torch.compiler, "set_stance"), reason="needs torch 2.6")
def test_a_compiled_model_still_compiles(device, file):
    graphs = []
    model = torch.compile(lambda x: x.relu() + 1, backend=lambda graph, _: graphs.append(graph) or graph)
    exported(model, file, (torch.randn(9, 8, device=device),), (torch.randn(50, 8, device=device),))
    assert graphs


def test_dead_code_checks_and_logs_do_no_harm(device, file, capsys):
    @torch.inference_mode()
    def model(x):
        assert x.isfinite().all() and len(x) < 10**6
        print(x.sort(0).values[0].tolist(), f"{x.mean():.2f}", torch.rand(3))
        with torch.profiler.record_function("activation"):
            return x.relu()

    exported(model, file, (torch.randn(9, 8, device=device),), (torch.randn(50, 8, device=device),))
    assert len(description(file)["nodes"]) == 1
