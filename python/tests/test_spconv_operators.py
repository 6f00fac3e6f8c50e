"""The tensor's methods, global pooling, sums, the hash table and the voxelizers."""

import pickle

import numpy as np
import pytest
import torch

import jit3d.spconv
import jit3d.spconv.pytorch as spconv
from jit3d.cumm import tensorview
from jit3d.spconv import utils
from jit3d.spconv.pytorch.functional import sparse_add
from jit3d.spconv.pytorch.hash import HashTable
from jit3d.spconv.pytorch.utils import PointToVoxel, gather_features_by_pc_voxel_id
from spconv_support import assert_agree, gradients, random_tensor

VOXELS = {
    "vsize_xyz": [0.5, 0.5, 1.0],
    "coors_range_xyz": np.array([0, 0, 0, 2, 1, 3], np.float32),
    "num_point_features": 4,
    "max_num_voxels": 10,
    "max_num_points_per_voxel": 3,
}
POINTS = torch.tensor([[1.7, 0.1, 2.5, 1], [9, 0, 0, 2], [0.1, 0.6, 0.2, 3], [1.9, 0.3, 2.5, 5]])


@pytest.mark.parametrize("channels_first", [True, False])
def test_dense_and_its_gradient(device, channels_first):
    x = random_tensor(device)
    expected = x.features.new_zeros(2, 7, 8, 9, 8).index_put(tuple(x.indices.long().T), x.features)
    expected = expected.movedim(-1, 1) if channels_first else expected
    dense = x.dense(channels_first)
    assert dense.is_contiguous()
    assert torch.equal(dense, expected)
    assert torch.equal(*gradients(dense, [x.features]), *gradients(expected, [x.features]))


OTHER_DTYPES = [torch.bool, torch.uint8, torch.int32, torch.int64, torch.uint64, torch.float64, torch.complex64]


@pytest.mark.parametrize("dtype", OTHER_DTYPES)
def test_dense_of_any_dtype_and_back(device, dtype):
    sites = torch.tensor([[1, 0, 2], [0, 1, 1], [1, 0, 2]], dtype=torch.int32, device=device)
    rows = torch.tensor([[2**53 - 1, 0], [0, 5], [7, 7]]).to(dtype)
    x = spconv.SparseConvTensor(rows.to(device), sites, [2, 3], 2)
    expected = np.zeros((2, 2, 3, 2), rows.numpy().dtype)
    expected[1, 0, 2], expected[0, 1, 1] = rows.numpy()[:2]
    np.testing.assert_array_equal(x.dense(channels_first=False).cpu().numpy(), expected, strict=True)
    np.testing.assert_array_equal(x.dense().cpu().numpy(), expected.transpose(0, 3, 1, 2), strict=True)
    back = spconv.SparseConvTensor.from_dense(x.dense(channels_first=False))
    assert back.indices.tolist() == [[0, 1, 1], [1, 0, 2]]
    np.testing.assert_array_equal(back.features.cpu().numpy(), rows.numpy()[[1, 0]], strict=True)


def test_dense_in_float64_has_the_gradient_and_the_errors_of_the_kernel(device):
    x = random_tensor(device)
    x.indices[60:] = x.indices[:30]
    assert torch.equal(
        *gradients(x.replace_feature(x.features.double()).dense(), [x.features]), *gradients(x.dense(), [x.features])
    )
    assert not random_tensor(device, rows=0, dtype=torch.float64).dense().any()
    x.indices[5, 3] = 9
    with pytest.raises(ValueError, match="has 9 in column 3"):
        x.replace_feature(x.features.long()).dense()
        jit3d.check()


def test_scatter_nd(device):
    indices, updates = torch.tensor([[[1, 0], [0, 1], [1, 0]]], device=device), torch.arange(6, device=device)
    dense = spconv.core.scatter_nd(indices, updates.view(1, 3, 2), [2, 2, 2])
    assert dense.tolist() == [[[0, 0], [2, 3]], [[0, 1], [0, 0]]]
    with pytest.raises(ValueError, match="outside"):
        spconv.core.scatter_nd(indices, updates.view(1, 3, 2), [2, 1, 2])


def test_remove_duplicate_keeps_first_rows(device):
    x = random_tensor(device)
    x.indices[60:] = x.indices[:30]
    x.indices[5, 1] = 99
    before, rows = x.indices.clone(), [*range(60), 65]
    kept = spconv.spatial.RemoveDuplicate()(x)
    assert torch.equal(x.indices, before)
    assert torch.equal(kept.indices, before[rows])
    assert torch.equal(kept.features, x.features[rows])


def test_small_helpers(device, capsys):
    x, layer = random_tensor(device), spconv.SubMConv2d(4, 6, (3, 5))
    assert layer.weight_shape == [6, 3, 5, 4]
    assert [*map(spconv.modules.is_sparse_conv, (layer, spconv.SparseMaxPool2d(2)))] == [True, False]
    assert spconv.core.expand_nd(2, 3) == spconv.core.expand_nd(2, np.array([3, 3])) == [3, 3]
    for module in spconv.AddTable(), spconv.JoinTable(), spconv.ConcatTable().add(spconv.identity.Identity()):
        assert module.input_spatial_size([4, 5]) == [4, 5]
    assert not x.is_quantized
    with pytest.raises(ValueError, match="not quantized"):
        x.q_scale()
    assert spconv.modules.PrintTensorMeta()(x) is spconv.modules.PrintCurrentTime()(x, "elapsed") is x
    assert "\nelapsed " in capsys.readouterr().out


def test_from_dense_has_a_gradient(device):
    dense = random_tensor(device).dense().detach().movedim(1, -1).requires_grad_()
    spconv.SparseConvTensor.from_dense(dense).features.sum().backward()
    assert torch.equal(dense.grad, (dense != 0).float())


@pytest.mark.parametrize(
    ("layer", "reduce"), [(spconv.SparseGlobalMaxPool(), torch.amax), (spconv.SparseGlobalAvgPool(), torch.mean)]
)
def test_global_pooling(device, layer, reduce):
    x = random_tensor(device)
    x = x.replace_feature(x.features - 9)
    expected = torch.stack([reduce(x.features[x.indices[:, 0] == sample], 0) for sample in range(2)])
    assert_agree(layer(x), expected)
    assert_agree(*gradients(layer(x), [x.features]), *gradients(expected, [x.features]))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_sparse_add_matches_a_dense_sum(device, count):
    terms = [random_tensor(device, rows=50 + 9 * seed, seed=seed) for seed in range(count)]
    leaves = [term.features for term in terms]
    total, expected = spconv.tables.AddTableMisaligned()(terms).dense(), sum(term.dense() for term in terms)
    assert_agree(total, expected)
    torch.testing.assert_close(gradients(total, leaves), gradients(expected, leaves), rtol=0, atol=0)


def test_sparse_add_keeps_maps_only_for_an_operand_that_covers_the_union(device):
    whole = spconv.SubMConv3d(8, 8, 3, indice_key="kept").to(device)(random_tensor(device))
    total = sparse_add(whole.select_by_index(torch.arange(20, 40)), whole)
    assert total.indices is whole.indices
    assert "kept" in total.indice_dict
    assert torch.equal(total.features[20:40], 2 * whole.features[20:40])

    lost = whole.select_by_index(torch.tensor([1]))
    whole.indices[1] = whole.indices[0]  # a repeat and a new site leave the count as it was
    total = sparse_add(whole, lost)
    assert (len(total.indices), total.indice_dict) == (90, {})


def test_rows_add_by_position():
    a, b = random_tensor("cpu"), random_tensor("cpu", seed=1)
    for total in a + b, a + b.features, b.features + a, spconv.AddTable()([a, b]):
        assert total.indices is a.indices
        assert torch.equal(total.features, a.features + b.features)
    with pytest.raises(ValueError, match="`input`"):
        spconv.JoinTable()([a, random_tensor("cpu", rows=5)])


def test_what_downstream_projects_touch():
    assert float(jit3d.spconv.__version__[2:]) == 3.8
    assert jit3d.spconv.SPCONV_VERSION_NUMBERS == [2, 3, 8]
    assert not hasattr(utils, "VoxelGenerator")
    assert spconv.modules.is_spconv_module(spconv.SparseBatchNorm(4))
    assert spconv.ops.get_conv_output_size([41, 9], [3, -1], [2, 1], [1, 0], [1, 1]) == [21, 1]
    assert spconv.ops.get_deconv_output_size([21], [3], [2], [1], [4], [1]) == [42]

    x = random_tensor("cpu")
    copy = spconv.SparseConvTensor(x.features, x.indices, np.array([7, 8, 9]), torch.tensor(2), x.grid, x.voxel_num, {})
    copy._features = x.features.view(-1, 2, 4)
    for name in "benchmark benchmark_record thrust_allocator _timer force_algo int8_scale".split():  # noqa: SIM905
        setattr(copy, name, getattr(x.replace_feature(x.features), name))
    assert (copy.features.shape, copy.batch_size) == ((90, 2, 4), 2)
    assert [type(extent) for extent in copy.spatial_shape] == [int] * 3


def test_hash_table(device):
    def tensor(*values):
        return torch.tensor(values, device=device)

    table = HashTable(device, torch.int64, torch.int64, max_size=16)
    assert table.query(tensor(5))[1].all()
    table.insert(tensor(9, -2, 9), tensor(1, 2, 3))
    table.insert(tensor(4, -2), tensor(4, 5))
    values, is_missing = table.query(tensor(-2, 4, 9, 10))
    assert (values[:3].tolist(), is_missing.tolist()) == ([2, 4, 1], [False, False, False, True])
    assert table.insert_exist_keys(tensor(4, 5), tensor(7, 8)).tolist() == [0, 1]
    keys, values, count = table.items()
    assert (keys[:3].tolist(), values[:3].tolist(), count.item()) == ([-2, 4, 9], [2, 7, 1], 3)
    assert table.assign_arange_().item() == 3
    assert table.query(keys[:3])[0].tolist() == [0, 1, 2]


def test_voxelizer(device):
    voxelizer = pickle.loads(pickle.dumps(PointToVoxel(**VOXELS, device=device)))
    points = POINTS.T.contiguous().T.to(device)
    voxels, indices, counts, ids = voxelizer.generate_voxel_with_id(points, empty_mean=True)
    assert (indices.tolist(), counts.tolist(), ids.tolist()) == ([[2, 0, 3], [0, 1, 0]], [2, 1], [0, -1, 1, 0])
    assert voxels[..., 3].tolist() == [[1, 5, 3], [3, 3, 3]]
    assert gather_features_by_pc_voxel_id(counts, ids, invalid_value=-7).tolist() == [2, -7, 1, 2]
    assert [len(result) for result in voxelizer(points[:0])] == [0, 0, 0]
    for bad in points[:, :3], points.half(), points.to("meta"):
        with pytest.raises((TypeError, ValueError), match="`pc`"):
            voxelizer(bad)


@pytest.mark.parametrize("empty_mean", [False, True])
def test_float64_points_are_placed_before_they_are_rounded(device, empty_mean):
    voxelizer, points = PointToVoxel(**VOXELS, device=device), POINTS.to(device)
    torch.testing.assert_close(
        voxelizer(points.double(), empty_mean=empty_mean), voxelizer(points, empty_mean=empty_mean)
    )
    edges = [[2 - 1e-12, 0, 0, 1], [-1e-60, 0, 0, 2], [0, np.nan, 0, 3], [0, 0, 1e300, 4]]
    points = torch.tensor(edges, dtype=torch.float64, device=device)
    voxels, indices, _, ids = voxelizer.generate_voxel_with_id(points, empty_mean=empty_mean)
    assert (voxels[:, 0].tolist(), indices.tolist(), ids.tolist()) == ([[2, 0, 0, 1]], [[0, 0, 3]], [0, -1, -1, -1])
    assert [len(result) for result in voxelizer(points[:0]) + voxelizer(points[1:])] == [0] * 6
    with pytest.raises(ValueError, match="`grid_size`"):
        PointToVoxel([1], [0, 2**25], 4, 10, 3, device)(points)


@pytest.mark.parametrize("kind", ["CPU", pytest.param("GPU", marks=pytest.mark.gpu)])
def test_voxelizing_through_tensorview(kind):
    points = tensorview.from_numpy(POINTS.numpy())
    if kind == "CPU":
        results = utils.Point2VoxelCPU3d(**VOXELS).point_to_voxel(points)
    else:
        results = utils.Point2VoxelGPU3d(**VOXELS).point_to_voxel_hash(points.cuda())
    for result, expected in zip(results, PointToVoxel(**VOXELS)(POINTS), strict=True):
        np.testing.assert_array_equal(result.numpy(), expected.numpy(), strict=True)


@pytest.mark.gpu
def test_device_voxelizer_agrees_with_the_plain_one(device):
    expected = PointToVoxel(**VOXELS).generate_voxel_with_id(POINTS)
    points = POINTS.to(device)
    actual = PointToVoxel(**VOXELS, device=device).generate_voxel_with_id(points)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_forked_workers_voxelize(device, monkeypatch):
    random_tensor(device).dense()  # the parent has a context
    monkeypatch.delenv("JIT3D_BACKEND", raising=False)
    voxelizer = PointToVoxel(**VOXELS)
    clouds = [POINTS.roll(shift, 0) for shift in range(4)]
    loader = torch.utils.data.DataLoader(
        clouds, batch_size=None, collate_fn=voxelizer, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    torch.testing.assert_close([*map(tuple, loader)], [*map(voxelizer, clouds)], rtol=0, atol=0)
