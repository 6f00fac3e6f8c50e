"""Segments, reductions over them, ranks and curve codes, against torch and against values worked out elsewhere."""

import contextlib
import math

import numpy as np
import pytest
import torch

import jit3d
from jit3d import ops
from jit3d.points import Segments, curve_codes, group_ranks

REDUCTIONS = pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])


def integers(device, count, least, most):
    return torch.randint(least, most, (count,), generator=torch.Generator().manual_seed(count)).to(device)


def assert_maps(keys):
    segments = Segments.from_keys(keys)
    distinct, index, counts = keys.unique(return_inverse=True, return_counts=True)
    assert torch.equal(segments.keys, distinct)
    assert torch.equal(segments.index, index)
    assert torch.equal(segments.counts, counts)
    assert torch.equal(segments.order, keys.argsort(stable=True))


def reduce_each(features, index, count, reduce):
    """In float64. Given a dimension, torch's `min` and `max` send the gradient to the first of equal rows."""
    reduced = []
    for segment in range(count):
        rows = features.double().cpu()[index.cpu() == segment]
        result = getattr(rows, reduce if len(rows) else "sum")(0)
        reduced.append(result if isinstance(result, torch.Tensor) else result.values)
    return torch.stack(reduced).to(features)


def assert_reduces(segments, features, index, reduce):
    """Whole numbers, which add up exactly and tie often."""
    features = features.detach().requires_grad_()
    actual, expected = segments.reduce(features, reduce), reduce_each(features, index, len(segments.counts), reduce)
    torch.testing.assert_close(actual, expected)
    upstream = torch.rand_like(actual)
    torch.testing.assert_close(*[torch.autograd.grad(each, features, upstream)[0] for each in (actual, expected)])


@pytest.mark.parametrize(
    ("count", "least", "most"),
    [(0, 0, 1), (1, -5, 5), (3000, 7, 8), (5000, 0, 900), (2049, -(2**63), 2**63 - 1), (1024, 2**40, 2**40 + 300)],
)
def test_keys_are_grouped_as_by_unique(device, count, least, most):
    assert_maps(integers(device, count, least, most))


def test_ranks_count_the_earlier_equal_keys(device):
    keys = torch.tensor([5, -1, 5, 5, 9, -1], dtype=torch.int32, device=device)
    assert group_ranks(keys).tolist() == [0, 0, 1, 2, 0, 1]


@REDUCTIONS
@pytest.mark.parametrize("shape", [(), (8,), (3, 2)])
def test_reductions_by_index_and_their_gradients(device, reduce, shape):
    index = integers(device, 300, 0, 40) ** 3 // 4000  # of 0 to 15, some empty and some long
    features = integers(device, 300 * math.prod(shape), -3, 4).view(300, *shape).float()
    assert_reduces(Segments.from_index(index, 18), features, index, reduce)


@REDUCTIONS
def test_runs_of_every_length_around_those_at_which_they_are_cut(device, reduce):
    counts = torch.tensor([0, 1, 15, 16, 17, 31, 32, 0, 33, 47, 48, 2047, 2064, 2065, 0], device=device)
    index = torch.repeat_interleave(counts)
    features = integers(device, 4 * len(index), -900, 900).view(-1, 4).float()
    assert_reduces(Segments.from_counts(counts), features, index, reduce)


@REDUCTIONS
def test_rows_that_no_segment_lists_get_no_gradient(device, reduce):
    offsets, order = torch.tensor([1, 3, 4], device=device).int(), torch.tensor([0, 2, 4, 1, 3], device=device).int()
    index = torch.tensor([-1, 1, 0, -1, 0])
    assert_reduces(Segments(offsets, order), integers(device, 10, 0, 99).view(5, 2).float(), index, reduce)


@pytest.mark.slow
@pytest.mark.parametrize("reduce", ["mean", "min"])
def test_16_bit_rows_are_summed_in_float32(device, reduce):
    index = integers(device, 3000, 0, 3)
    features = integers(device, 24000, 100, 200).view(3000, 8).bfloat16()
    assert_reduces(Segments.from_index(index), features, index, reduce)


def test_nan_beats_every_number_and_infinities_are_numbers(device):
    features = torch.tensor([1, math.nan, 9, math.nan, -math.inf, -math.inf, math.inf], device=device)
    segments = Segments.from_ends(torch.tensor([4, 6, 6, 7], device=device))
    for values, rows in segments.min(features), segments.max(features):
        torch.testing.assert_close(values.cpu(), torch.tensor([math.nan, -math.inf, 0, math.inf]), equal_nan=True)
        assert rows.tolist() == [1, 4, -1, 6]


def test_a_sum_has_the_same_bits_wherever_its_segment_lies(device):
    features = torch.rand(400, 4, device=device)
    alone = Segments.from_counts(torch.tensor([390], device=device)).reduce(features[10:])
    assert torch.equal(Segments.from_counts(torch.tensor([10, 390], device=device)).reduce(features)[1:], alone)


@REDUCTIONS
def test_no_rows_and_no_segments(device, reduce):
    nothing, features = integers(device, 0, 0, 1), torch.ones(3, 4, device=device, requires_grad=True)
    assert Segments.from_index(nothing).reduce(features[:0], reduce).shape == (0, 4)
    assert Segments.from_index(nothing, 2).reduce(features[:0], reduce).tolist() == [[0] * 4] * 2
    Segments.from_keys(nothing).reduce(features[:0], reduce).sum().backward()
    Segments.from_counts(nothing).reduce(features, reduce).sum().backward()
    assert not features.grad.any()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda of: Segments.from_index(of([0, 2**40, 1]), 2), "`index`"),
        (lambda of: Segments.from_index(of([0, -1, 1])), "`index`"),
        (lambda of: Segments(of([0, 4])), "`offsets`"),
        (lambda of: Segments(of([0, 3, 2])), "`offsets`"),
        (lambda of: Segments(of([-1, 3])), "`offsets`"),
        (lambda of: Segments(of([0, 3]), of([0, 3, 1])), "`order`"),
        (lambda of: Segments(of([0, 3]), of([0, 1, 1])), "at most once"),
    ],
)
def test_a_bad_entry_is_an_error(device, make, message):
    features = torch.ones(3, 4, device=device, requires_grad=True)
    with pytest.raises(ValueError, match=message):
        make(lambda values: torch.tensor(values, device=device)).reduce(features).sum().backward()
        jit3d.check()
    with contextlib.suppress(ValueError):  # a later kernel may have met the same entry
        jit3d.check()


def test_bad_arguments_are_named(device):
    index = integers(device, 3, 0, 2)
    with pytest.raises(TypeError, match="`keys` has dtype"):
        Segments.from_keys(index.float())
    with pytest.raises(ValueError, match="`index`"):
        Segments.from_index(index).reduce(torch.ones(4, 2, device=device))
    with pytest.raises(ValueError, match="median"):
        Segments.from_index(index).reduce(torch.ones(3, 2, device=device), "median")
    with pytest.raises(ValueError, match="`features` has none"):
        ops.segment_reduce(features=torch.ones(0, 2, device=device), offsets=index, order=index)
    with pytest.raises(ValueError, match="`order` is 'peano'"):
        curve_codes(index[None], order="peano")


@pytest.mark.slow
def test_the_pillars_of_a_scan(device, shared):
    cells = torch.from_numpy(np.load(shared / "bev-fps/data/kitti_000001.npy")).double().mul(5).floor().long() + 512
    keys = (cells[:, 1] * 1024 + cells[:, 0]).to(device)
    assert_maps(keys)
    counts = Segments.from_keys(keys).reduce(torch.ones(len(keys), device=device))
    assert (len(counts), counts.max()) == (24442, 231)


# ---- Curves ----


def test_codes_are_those_that_pointcept_gives(device):
    cells = torch.tensor([[0, 0, 1], [0, 1, 0], [1, 0, 0], [1, 1, 1], [1, 2, 3], [3, 0, 0], [5, 6, 7]], device=device)
    assert curve_codes(cells).tolist() == [1, 2, 4, 7, 29, 36, 477]
    assert curve_codes(cells, depth=3, order="hilbert").tolist() == [3, 7, 1, 5, 48, 29, 342]
    assert curve_codes(cells + 16, depth=4, order="hilbert").tolist() == [1, 3, 7, 5, 36, 9, 368]
    batch = torch.arange(7, device=device)
    swapped = curve_codes(cells[:, [1, 0, 2]].int(), batch, 5, ["z-trans", "hilbert-trans"])
    assert torch.equal(swapped, curve_codes(cells, None, 5, ["z", "hilbert"]) + (batch << 15))


def test_hilberts_curve_visits_every_cell_in_single_steps(device):
    cells = torch.cartesian_prod(*[torch.arange(8, device=device)] * 3)
    codes, order = curve_codes(cells, depth=3, order="hilbert").sort()
    assert codes.tolist() == list(range(512))
    assert (cells[order].diff(dim=0).abs().sum(1) == 1).all()


def test_a_sample_that_does_not_fit_above_the_code_is_an_error(device):
    cells = torch.full((1, 3), -1, device=device)
    assert curve_codes(cells, depth=21).tolist() == [2**63 - 1]
    with pytest.raises(ValueError, match="`batch`"):
        curve_codes(cells, torch.tensor([1], device=device), depth=21)
        jit3d.check()
