"""The stand-ins for torch_scatter, and for the voxelizers and dynamic scatter of mmcv and BEVFusion."""

import itertools
import math

import pytest
import torch

import jit3d
from jit3d.extensions import mmcv_ext, torch_scatter, voxel_layer
from jit3d.points import voxel_cells, voxelize

REDUCTIONS = pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])  # the kernels take the first


def integers(device, shape, least, most):
    return torch.randint(least, most, shape, generator=torch.Generator().manual_seed(math.prod(shape))).to(device)


def one_by_one(src, index, dim, size, reduce):
    """The values and arguments, an element at a time. `index` has the shape of `src`."""
    src, index = src.movedim(dim, -1).cpu(), index.movedim(dim, -1).cpu()
    values, arguments = [], []
    for *outer, target in itertools.product(*map(range, (*src.shape[:-1], size))):
        line = src[tuple(outer)]
        places = (index[tuple(outer)] == target).nonzero()[:, 0].tolist()
        total, count = line[places].sum(), max(len(places), 1)
        best = (min if reduce == "min" else max)(places, key=line.tolist().__getitem__, default=len(line))
        mean = total / count if src.is_floating_point() else total // count
        values.append(total if reduce == "sum" or not places else mean if reduce == "mean" else line[best])
        arguments.append(best)
    return [
        each.view(*src.shape[:-1], size).movedim(-1, dim) for each in (torch.stack(values), torch.tensor(arguments))
    ]


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no torch.jit.script")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_scripted_code_calls_them(device):
    def pooled(src: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
        means = torch_scatter.segment_mean_csr(src, torch.arange(0, 10, 3, device=src.device))
        return means + torch_scatter.scatter_max(src, index, 0)[0] + torch_scatter.scatter(src, index, 0, reduce="mul")

    src, index = integers(device, (9, 2), 1, 5).float().requires_grad_(), torch.arange(9, device=device) % 3
    results = [function(src, index) for function in (pooled, torch.jit.script(pooled))]
    assert torch.equal(*results)
    assert torch.equal(*[torch.autograd.grad(each.sum(), src)[0] for each in results])
    for name in torch_scatter.__all__:
        torch.jit.script(getattr(torch_scatter, name))


def assert_reduces(function, src, index, dim, size, reduce):
    src = src.requires_grad_(src.is_floating_point())
    actual, (expected, arguments) = function(src), one_by_one(src, index, dim, size, reduce)
    if reduce in ("min", "max"):
        actual, found = actual
        assert found.dtype == torch.int64 and found.tolist() == arguments.tolist()
    assert actual.is_contiguous()
    torch.testing.assert_close(actual.cpu(), expected)
    if src.requires_grad:
        upstream = torch.rand_like(expected)
        slopes = [torch.autograd.grad(each, src, upstream)[0] for each in (actual.cpu(), expected)]
        torch.testing.assert_close(*slopes)


@REDUCTIONS
@DTYPES
def test_scatter_along_any_axis_by_a_vector_or_by_an_index_for_each_element(device, dtype, reduce):
    src, function = integers(device, (2, 9, 3), -2, 3).to(dtype), getattr(torch_scatter, f"scatter_{reduce}")
    vector, each = integers(device, (9,), 0, 4), integers(device, (2, 9, 3), 1, 4)
    assert_reduces(lambda x: function(x, vector, 1, dim_size=5), src, vector[:, None].expand(2, 9, 3), 1, 5, reduce)
    assert_reduces(lambda x: function(x, each), src, each, 2, 4, reduce)
    assert_reduces(lambda x: function(x, each[..., 0], -2), src, each[..., :1].expand(2, 9, 3), 1, 4, reduce)


@REDUCTIONS
@DTYPES
def test_runs_that_are_empty_or_leave_rows_out(device, dtype, reduce):
    src, function = integers(device, (2, 6, 3), -2, 3).to(dtype), getattr(torch_scatter, f"segment_{reduce}_csr")
    indptr = torch.tensor([[1, 3, 3, 5], [0, 1, 5, 6]], device=device)
    index = torch.tensor([[-1, 0, 0, 2, 2, -1], [0, 1, 1, 1, 1, 2]])[..., None].expand(2, 6, 3)
    assert_reduces(lambda x: function(x, indptr[0]), src[0].clone(), index[0], 0, 3, reduce)
    assert_reduces(lambda x: function(x, indptr[:1]), src, index[[0, 0]], 1, 3, reduce)
    assert_reduces(lambda x: function(x, indptr), src, index, 1, 3, reduce)


def test_what_out_holds_takes_part_except_in_runs(device):
    src, index = torch.tensor([1.0, 3, 8], device=device), torch.tensor([0, 0, 1], device=device)
    for reduce, expected in ("add", [6, 10, 2]), ("mean", [3, 10, 2]), ("min", [1, 2, 2]), ("mul", [6, 16, 2]):
        out = torch.full_like(src, 2)
        assert torch_scatter.scatter(src, index, out=out, reduce=reduce) is out and out.tolist() == expected
    values, arguments = torch_scatter.segment_max_coo(src, index, torch.full_like(src, 3))
    assert (values.tolist(), arguments.tolist()) == ([3, 8, 3], [3, 2, 3])
    torch_scatter.segment_csr(src, torch.tensor([0, 2, 3, 3], device=device), out)
    assert out.tolist() == [4, 8, 0]


def test_gathering_repeats_each_segment(device):
    src = torch.tensor([[1.0, 2], [3, 4], [5, 6]], device=device)
    expected = [[1, 2], [1, 2], [5, 6]]
    assert torch_scatter.gather_csr(src, torch.tensor([0, 2, 2, 3], device=device)).tolist() == expected
    assert torch_scatter.gather_coo(src, torch.tensor([0, 0, 2], device=device)).tolist() == expected


def test_the_composites_are_torchs_on_each_group(device):
    src = (integers(device, (6, 2, 2), -20, 20) / 4 + 100).requires_grad_()
    index, upstream = torch.tensor([2, 0] * 3, device=device), torch.rand_like(src)
    for name, per_row in ("softmax", True), ("log_softmax", True), ("logsumexp", False), ("std", False):
        actual = getattr(torch_scatter, f"scatter_{name}")(src, index, dim=0)
        expected = getattr(src.view(3, 2, 2, 2), name)(0)
        assert per_row or not actual[1].any()
        pair = (actual, expected.flatten(0, 1)) if per_row else (actual[[2, 0]], expected)
        torch.testing.assert_close(*pair)
        slopes = [torch.autograd.grad(each, src, upstream[: len(each)])[0] for each in pair]
        torch.testing.assert_close(*slopes)


@DTYPES
def test_nothing_to_scatter_and_bad_arguments(device, dtype):
    src, index = torch.ones(3, 2, dtype=dtype, device=device), torch.tensor([0, 1, 2], device=device)
    assert torch_scatter.scatter_mean(src[:0], index[:0], 0).shape == (0, 2)
    assert torch_scatter.scatter_max(src[:, :0], index, 0)[1].shape == (3, 0)
    assert torch_scatter.segment_csr(src[:0], index[:2] * 0, reduce="min").tolist() == [[0, 0]]
    with pytest.raises(ValueError, match="`reduce` is 'median'"):
        torch_scatter.scatter(src, index, 0, reduce="median")
    with pytest.raises(ValueError, match="lacks axis 2"):
        torch_scatter.scatter(src, index, 2)
    with pytest.raises(ValueError, match=r"`indptr`|`offsets`"):
        torch_scatter.segment_csr(src, index * 2)
        jit3d.check()


@pytest.mark.slow
def test_the_packages_are_supplied_only_where_they_are_absent(python, tmp_path):
    (tmp_path / "torch_cluster.py").touch()
    script = """
import os; os.environ.pop("JIT3D_BACKEND", None)
import jit3d; jit3d.install_aliases()
import torch, torch_cluster, torch_scatter
from torch_scatter.composite import scatter_softmax
from torch_scatter.utils import broadcast
from torch_scatter.composite.softmax import scatter_log_softmax
from torch_scatter.scatter import scatter_sum
from pointops.query import knn_query
import pointops._C, torch_scatter.segment_csr
from pointops import _C
import pointops.utils as utils
assert utils.offset2batch is pointops.offset2batch and callable(_C.knn_query_cuda)
assert callable(torch_scatter.scatter) and callable(torch_scatter.segment_csr)
print(torch_cluster.__name__, torch_scatter.scatter_max(torch.tensor([1.0, 4, 2]), torch.tensor([0, 0, 1]))[0].tolist())
"""
    assert python("-c", script) == "torch_cluster [4.0, 2.0]"


# ---- Voxels ----

SIZE, RANGE = [0.5, 1.0, 2.0], [0.0, -1.0, 0.0, 2.0, 1.0, 4.0]
POINTS = [[1.7, 0.5, 1, 10], [0.1, -1, 3, 11], [2, 0, 0, 12], [1.6, 0.9, 0, 13], [1.5, 0, 1, 14], [0, 0, math.nan, 15]]
CELLS_XYZ = [[3, 1, 0], [0, 0, 1], [-1] * 3, [3, 1, 0], [3, 1, 0], [-1] * 3]


def test_each_projects_voxelizer_has_its_own_order_of_coordinates(device):
    points = torch.tensor([*POINTS, [0, 0, 0, 16]], device=device)
    size, bounds, count = torch.tensor(SIZE), torch.tensor(RANGE), torch.tensor(0)
    cells = points.new_zeros(6, 3, dtype=torch.int32)
    voxel_layer.dynamic_voxelize(points[:6], cells, SIZE, RANGE, 3)
    assert cells.tolist() == CELLS_XYZ
    mmcv_ext.dynamic_voxelize_forward(points[:6], size, bounds, cells, NDim=3)
    assert cells.flip(1).tolist() == CELLS_XYZ

    outputs = voxels, coords, counts = points.new_zeros(9, 2, 4), cells.new_zeros(9, 3), cells.new_zeros(9)
    mmcv_ext.hard_voxelize_forward(points[:6], size, bounds, *outputs, count, max_points=2, max_voxels=9, NDim=3)
    assert count == 2 and coords[:2].flip(1).tolist() == CELLS_XYZ[:2] and counts.tolist() == [2, 1] + [0] * 7
    assert voxels[:3, :, 3].tolist() == [[10, 13], [11, 0], [0, 0]]
    assert voxel_layer.hard_voxelize(points, *[each[:2] for each in outputs], SIZE, RANGE, 2, 2, 3, True) == 2
    assert coords[:2].tolist() == CELLS_XYZ[:2]
    with pytest.raises(TypeError, match="points"):
        voxel_layer.hard_voxelize(points.double(), *outputs, SIZE, RANGE, 2, 9, 3, True)
    with pytest.raises(ValueError, match="voxel_size"):
        voxel_layer.dynamic_voxelize(points[:6], cells, [0, 1, 1], RANGE, 3)


@pytest.mark.parametrize("on_cpu", [False, True])
def test_the_typed_voxelizers(device, on_cpu):
    points = torch.tensor(POINTS, device="cpu" if on_cpu else device)
    assert voxel_cells(points.double(), SIZE, RANGE).flip(1).tolist() == CELLS_XYZ
    voxels = voxelize(points, SIZE, RANGE, 2, 100, order="xyz")
    assert voxels.coords.tolist() == CELLS_XYZ[:2] and voxels.counts.tolist() == [2, 1]
    assert voxels.points[..., 3].tolist() == [[10, 13], [11, 0]]
    assert voxel_cells(points[:0], SIZE, RANGE).shape == (0, 3) and not len(
        voxelize(points[:0], SIZE, RANGE, 2, 9).coords
    )
    with pytest.raises(ValueError, match="5 bounds"):
        voxel_cells(points, SIZE, RANGE[1:])


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize(("least", "most", "scale"), [(0, 3, 1), (-1, 3, 2**30 - 1), (-2, 0, 1)])
def test_dynamic_scatter_sorts_the_voxels_and_drops_negative_points(device, reduce, least, most, scale):
    coords = (integers(device, (60, 3), least, most) * scale).int()
    features = integers(device, (60, 2), 0, 3).float().requires_grad_()
    reduced, voxel_coords, voxel_of, counts = mmcv_ext.dynamic_point_to_voxel_forward(features, coords, reduce)
    distinct = sorted({tuple(row) for row in coords.tolist() if min(row) >= 0})
    index = [distinct.index(tuple(row)) if min(row) >= 0 else -1 for row in coords.tolist()]
    assert voxel_coords.tolist() == list(map(list, distinct)) and voxel_of.tolist() == index
    assert counts.tolist() == [index.count(voxel) for voxel in range(len(distinct))]

    expected = one_by_one(features, voxel_of[:, None].expand(60, 2), 0, len(distinct) + 1, reduce)[0][:-1].to(device)
    torch.testing.assert_close(reduced, expected)
    upstream, gradient = torch.rand_like(reduced), torch.zeros_like(features)
    voxel_layer.dynamic_point_to_voxel_backward(gradient, upstream, features, reduced, voxel_of, counts, reduce)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, features, upstream)[0])
