"""BEV pooling through each signature, against index_add in float64.

Values are small integers, so that every order of summing gives the same bits and the comparisons can be exact.
"""

import copy
import json
import math
import pickle

import pytest
import torch

import jit3d
from jit3d.bev import BevMap, _pooling, bevdet, bevfusion, conch

GRID = B, Z, X, Y = 2, 2, 5, 3
CHANNELS = 10
FRUSTUM = 2, 3, 4, 3, 5  # B, N, D, H, W
POINTS = math.prod(FRUSTUM)


class Random:
    def __init__(self, device):
        self.device, self.generator = device, torch.Generator().manual_seed(0)

    def integers(self, low, high, *shape):
        return torch.randint(low, high, shape, generator=self.generator).to(self.device)

    def values(self, *shape, dtype=torch.float32):
        return self.integers(-3, 4, *shape).to(dtype).requires_grad_()

    def coords(self, margin=0):
        return torch.stack([self.integers(-margin, extent + margin, POINTS) for extent in (X, Y, Z, B)], 1)

    def frustum(self):
        return self.values(*FRUSTUM), self.values(*FRUSTUM[:2], *FRUSTUM[3:], CHANNELS)


@pytest.fixture
def random(device):
    yield Random(device)
    jit3d.check()


def is_inside(coords, grid=GRID):
    batch, z, x, y = grid
    return ((coords >= 0) & (coords < coords.new_tensor([x, y, z, batch]))).all(1)


def cells_of(coords, grid=GRID):
    return ((coords[:, 3] * grid[1] + coords[:, 2]) * grid[2] + coords[:, 0]) * grid[3] + coords[:, 1]


def pooled(features, coords, grid=GRID):
    """[B, Z, X, Y, C], differentiably."""
    kept, rows = is_inside(coords, grid), features.flatten(0, -2).double()
    sums = rows.new_zeros(math.prod(grid), rows.shape[1]).index_add(0, cells_of(coords, grid)[kept], rows[kept])
    return sums.view(*grid, -1).to(features.dtype)


def lifted(depth, features):
    return depth[..., None] * features[:, :, None]


def assert_same_with_gradients(random, actual, expected, *inputs):
    assert actual.is_contiguous()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    upstream = random.values(*actual.shape, dtype=actual.dtype).detach()
    gradients = [torch.autograd.grad(result, inputs, upstream, retain_graph=True) for result in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


def runs_of(cells):
    lengths = cells.unique_consecutive(return_counts=True)[1]
    return (lengths.cumsum(0) - lengths).int(), lengths.int()


def conch_arguments(random):
    coords = random.coords()
    cells, order = cells_of(coords).sort()
    return coords[order].int(), *runs_of(cells)


def bevdet_arguments(coords, frustum=FRUSTUM, grid=GRID, channels=CHANNELS):
    batch, z, x, y = grid
    depths, pixels = frustum[2], frustum[3] * frustum[4]
    points = is_inside(coords, grid).nonzero()[:, 0]
    cells, order = cells_of(coords[points][:, [1, 0, 2, 3]], (batch, z, y, x)).sort()
    points = points[order]
    ranks_feat = points // (depths * pixels) * pixels + points % pixels
    return points.int(), ranks_feat, cells.int(), (batch, z, y, x, channels), *runs_of(cells)


# ---- The signatures ----


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_conch(random, dtype):
    features, (coords, starts, lengths) = random.values(POINTS, CHANNELS, dtype=dtype), conch_arguments(random)
    first_kept = int(lengths[0])
    intervals = starts[1:].flip(0), lengths[1:].flip(0)  # in any order, and need not cover the rows
    expected = pooled(features[first_kept:], coords[first_kept:].long())
    grid = conch.bev_pool(features, coords, *intervals, *GRID)
    torch.testing.assert_close(grid, expected, rtol=0, atol=0)

    upstream = random.values(*grid.shape, dtype=dtype)
    (gradient,) = torch.autograd.grad(expected, features, upstream)
    assert torch.equal(*torch.autograd.grad(grid, features, upstream), gradient)
    torch.testing.assert_close(conch.bev_pool_backward(upstream, coords, *intervals), gradient, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.int64, torch.float32])
def test_bevfusion_takes_its_extents_as_tensors_and_drops_outsiders(random, device, dtype):
    features, coords = random.values(POINTS, CHANNELS), random.coords(margin=1)
    grid = bevfusion.bev_pool(features, coords, B, *torch.tensor([Z, X, Y], dtype=dtype, device=device))
    assert_same_with_gradients(random, grid, pooled(features, coords).movedim(4, 1), features)


@pytest.mark.parametrize("wanted", [(0, 1), (0,), (1,)])
def test_bevdet_puts_y_before_x(random, wanted):
    depth, features = inputs = [x.requires_grad_(i in wanted) for i, x in enumerate(random.frustum())]
    coords = random.coords(margin=1)
    grid = bevdet.bev_pool_v2(depth, features, *bevdet_arguments(coords))
    expected = pooled(lifted(depth, features), coords).permute(0, 4, 1, 3, 2)
    assert_same_with_gradients(random, grid, expected, *(inputs[i] for i in wanted))


def test_no_points_give_an_empty_grid(random):
    features, coords = random.values(0, CHANNELS), random.coords()[:0]
    grid = bevfusion.bev_pool(features, coords, *GRID)
    assert_same_with_gradients(random, grid, pooled(features, coords).movedim(4, 1), features)
    assert not conch.bev_pool(features, coords, coords[:, 0], coords[:, 0], *GRID).any()
    assert conch.bev_pool_backward(grid.movedim(1, 4), coords, coords[:, 0], coords[:, 0]).shape == (0, CHANNELS)
    inputs = random.frustum()
    grid = bevdet.bev_pool_v2(*inputs, *bevdet_arguments(coords))
    assert not any(result.any() for result in (grid, *torch.autograd.grad(grid.sum(), inputs)))


def test_any_layout_works(random):
    coords = random.coords().T.contiguous().T
    unaligned, transposed = random.values(POINTS, CHANNELS + 3)[:, 1:-2], random.values(CHANNELS, POINTS).T
    for features in unaligned, transposed, random.values(1, CHANNELS).expand(POINTS, -1):
        grid = bevfusion.bev_pool(features, coords, *GRID)
        assert_same_with_gradients(random, grid, pooled(features, coords).movedim(4, 1), features)
        assert torch.equal(torch.autograd.grad(grid.sum(), features)[0], torch.ones_like(features))

    depth = random.values(*FRUSTUM, 2)[..., 1]
    features = random.values(*FRUSTUM[:2], CHANNELS, *FRUSTUM[3:]).movedim(2, 4)
    grid = bevdet.bev_pool_v2(depth, features, *bevdet_arguments(coords))
    expected = pooled(lifted(depth, features), coords).permute(0, 4, 1, 3, 2)
    assert_same_with_gradients(random, grid, expected, depth, features)


@pytest.fixture
def builds(monkeypatch):
    """The passes of each map that is built."""
    passes, build = [], _pooling.Pooling.build
    monkeypatch.setattr(_pooling.Pooling, "build", lambda *arguments: passes.append(arguments[2]) or build(*arguments))
    return passes


def test_a_map_holds_only_the_passes_that_can_follow(random, builds):
    features, intervals = random.values(POINTS, CHANNELS), conch_arguments(random)
    conch.bev_pool_backward(conch.bev_pool(features, *intervals, *GRID), *intervals)
    bevfusion.bev_pool(features, intervals[0], *GRID)
    bevfusion.bev_pool(features.detach(), intervals[0], *GRID)
    with torch.no_grad():
        bevdet.bev_pool_v2(*random.frustum(), *bevdet_arguments(random.coords()))
    assert builds == ["both", "backward", "both", "forward", "forward"]


# ---- Maps that are kept ----


def test_a_map_is_built_once_and_owns_its_source(random, builds):
    coords = random.coords(margin=1)
    coords[0] = torch.tensor([2**32, 0, 0, 0])  # which int32 would wrap into the grid
    source = coords.clone()
    bev_map = BevMap.from_coords(source, GRID)
    source.zero_()
    with torch.inference_mode():
        bev_map.pool(random.values(POINTS, CHANNELS))
    for dtype, channels_first in (torch.float32, True), (torch.bfloat16, False):
        features = random.values(*FRUSTUM, CHANNELS, dtype=dtype)
        expected = pooled(features, coords).movedim(4, 1 if channels_first else 4)
        assert_same_with_gradients(random, bev_map.pool(features, channels_first=channels_first), expected, features)
    assert len(builds) == 1


def test_positions_are_truncated_toward_zero(random):
    lower, step = (-1.0, 2.0, 0.0), (0.5, 0.25, 2.0)
    steps = torch.stack([random.integers(-6, 4 * extent + 4, *FRUSTUM) / 4 for extent in (X, Y, Z)], -1)
    batch = torch.arange(B, device=steps.device).repeat_interleave(POINTS // B)
    coords = torch.cat([steps.view(-1, 3).long(), batch[:, None]], 1)
    positions = steps * steps.new_tensor(step) + steps.new_tensor(lower)
    bev_map, (depth, features) = BevMap.from_positions(positions, GRID, lower, step, y_before_x=True), random.frustum()
    expected = pooled(lifted(depth, features), coords).permute(0, 4, 1, 3, 2)
    for inputs in (features, depth), (lifted(depth, features),):
        assert_same_with_gradients(random, bev_map.pool(*inputs, channels_first=True), expected, depth, features)


def test_a_used_map_copies_and_pickles(random):
    features, bev_map = random.values(POINTS, CHANNELS), BevMap.from_coords(random.coords(), GRID)
    expected = bev_map.pool(features)
    for twin in copy.deepcopy(bev_map), pickle.loads(pickle.dumps(bev_map)):
        assert torch.equal(twin.pool(features), expected)


def test_a_map_that_an_earlier_release_pickled_loads(random):
    features, coords = random.values(POINTS, CHANNELS), random.coords().int()
    fields = {"grid": _pooling.Grid(*GRID), "points": POINTS, "source": {"coords": coords}, "quantisation": {}}
    geometry = pickle.loads(b"\x80\x02cjit3d.bev._pooling\nGeometry\n)\x81.")  # which then gets its attributes
    vars(geometry).update(fields)
    assert torch.equal(BevMap(geometry).pool(features), BevMap.from_coords(coords, GRID).pool(features))


# ---- Torch's modes ----


def test_autocast_mixes_dtypes(random, device):
    (depth, features), coords = random.frustum(), random.coords()
    expected = pooled(lifted(depth, features), coords).movedim(4, 1)
    with torch.autocast(device.type, torch.bfloat16):
        halves = features @ torch.eye(CHANNELS, device=device)
        assert halves.dtype == torch.bfloat16
        kept = BevMap.from_coords(coords, GRID).pool(halves, depth, channels_first=True)
        ranked = bevdet.bev_pool_v2(depth, halves, *bevdet_arguments(coords))
    assert_same_with_gradients(random, kept, expected, depth, features)
    assert_same_with_gradients(random, ranked, expected.transpose(3, 4), depth, features)


def test_deterministic_mode_rebuilds_a_map_and_repeats_its_bits(random, request):
    (depth, features), coords = random.frustum(), random.coords()
    bev_map = BevMap.from_coords(coords, GRID)
    bev_map.pool(features, depth, channels_first=True)
    expected = pooled(lifted(depth, features), coords).movedim(4, 1)
    request.getfixturevalue("deterministic")
    assert_same_with_gradients(random, bev_map.pool(features, depth, channels_first=True), expected, depth, features)

    depth, ranks = depth.softmax(2), bevdet_arguments(coords)
    reversed_ranks = *(vector.flip(0) for vector in ranks[:3]), ranks[3], *runs_of(ranks[2].flip(0))
    assert torch.equal(
        bevdet.bev_pool_v2(depth, features, *ranks), bevdet.bev_pool_v2(depth, features, *reversed_ranks)
    )


def test_compile_steps_around_every_form(random):
    (depth, features), coords = random.frustum(), random.coords()
    ranks, intervals, bev_map = bevdet_arguments(coords), conch_arguments(random), BevMap.from_coords(coords, GRID)

    def model(depth, features):
        points = lifted(depth, features).flatten(0, -2)
        return (
            bevfusion.bev_pool(points, coords, *GRID)
            + bevdet.bev_pool_v2(depth, features * 2, *ranks).transpose(3, 4)
            + (bev_map.pool(points) + conch.bev_pool(points.detach(), *intervals, *GRID)).movedim(4, 1)
        ).contiguous()

    compiled = torch.compile(model, backend="aot_eager")
    results = [function(depth, features) for function in (compiled, model)]
    gradients = [torch.autograd.grad(result.square().sum(), (depth, features)) for result in results]
    torch.testing.assert_close((results[0], gradients[0]), (results[1], gradients[1]), rtol=0, atol=0)


@pytest.mark.gpu
def test_a_graph_captures_a_map_without_keeping_it(random):
    features, coords, graph = random.values(POINTS, CHANNELS).detach(), random.coords(), torch.cuda.CUDAGraph()
    BevMap.from_coords(coords, GRID).pool(features)
    bev_map = BevMap.from_coords(coords, GRID)
    with torch.cuda.graph(graph):
        grid = bev_map.pool(features)
    assert torch.equal(bev_map.pool(features), pooled(features, coords))
    features.neg_()
    graph.replay()
    assert torch.equal(grid, pooled(features, coords))


# ---- Bad input ----


def test_bad_input_is_named(random):
    features, (coords, starts, lengths) = random.values(POINTS, CHANNELS), conch_arguments(random)
    (depth, pixels), ranks, bev_map = random.frustum(), bevdet_arguments(coords), BevMap.from_coords(coords, GRID)
    positions = coords[:, :3].float().view(B, -1, 3)
    for message, function, *arguments in [
        ("`image_feats` has dtype", conch.bev_pool, features.double(), coords, starts, lengths, *GRID),
        ("`image_feats` has shape", conch.bev_pool, features[1:], coords, starts, lengths, *GRID),
        ("`interval_lengths` has shape", conch.bev_pool, features, coords, starts, lengths[1:], *GRID),
        ("`grid_cells_y` is 0", conch.bev_pool, features, coords, starts, lengths, B, Z, X, 0),
        ("`grad_output.shape` is", conch.bev_pool_backward, features, coords, starts, lengths),
        ("`coords` has dtype", bevfusion.bev_pool, features, coords.float(), *GRID),
        ("`coords` is on meta", bevfusion.bev_pool, features, coords.to("meta"), *GRID),
        ("`H` is 4294967301", bevfusion.bev_pool, features, coords, B, Z, 2**32 + X, Y),
        ("`W` is tensor", bevfusion.bev_pool, features, coords, B, Z, X, torch.tensor(3.5)),
        ("`W` is 3.0", bevfusion.bev_pool, features, coords, B, Z, X, 3.0),
        ("fewer than 2\\^31", bevfusion.bev_pool, features, coords, B, Z, 2**20, 2**20),
        ("`feat` has shape", bevdet.bev_pool_v2, depth, pixels[..., 1:], *ranks),
        ("`ranks_feat` has shape", bevdet.bev_pool_v2, depth, pixels, ranks[0][1:], *ranks[1:]),
        ("`bev_feat_shape` is", bevdet.bev_pool_v2, depth, pixels, *ranks[:3], GRID, *ranks[4:]),
        ("`interval_starts` is of type", bevdet.bev_pool_v2, depth, pixels, *ranks[:4], None, None),
        ("`coords` has shape", BevMap.from_coords, coords[:, :3], GRID),
        ("`positions` has shape", BevMap.from_positions, positions[:1], GRID, (0, 0, 0), (1, 1, 1)),
        ("`step` is", BevMap.from_positions, positions, GRID, (0, 0, 0), (1, 0, 1)),
        ("`features` has shape", bev_map.pool, features[1:]),
        ("`features` has shape", bev_map.pool, pixels.transpose(2, 3), depth),
        ("`depth` has shape", bev_map.pool, pixels, depth[1:]),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            function(*arguments)


def assert_fault(message, function, *arguments):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
        jit3d.check()


@pytest.fixture(params=[False, True], ids=["atomic", "deterministic"])
def either_mode(request):
    if request.param:
        request.getfixturevalue("deterministic")


def changed(vector, index, value):
    copy = vector.long().clone()
    copy[index] = value
    return copy


def test_ranks_that_would_lose_a_point_raise(random, either_mode):
    inputs, (points, pixels, cells, shape, starts, lengths) = random.frustum(), bevdet_arguments(random.coords())
    good = {"points": points, "pixels": pixels, "cells": cells, "shape": shape, "starts": starts, "lengths": lengths}
    for message, bad in [
        ("`ranks_bev` is 60", {"cells": changed(cells, cells == cells[-1], math.prod(GRID))}),
        ("`ranks_depth` is 2147483647", {"points": changed(points, 0, int(points[0]) + 2**32)}),
        (
            "not the only one for point",
            {"points": changed(points, 0, points[-1]), "pixels": changed(pixels, 0, pixels[-1])},
        ),
        ("the runs of", {"starts": starts[:-1], "lengths": lengths[:-1]}),
        ("the runs of", {"starts": starts[:0], "lengths": lengths[:0]}),
        ("the runs of", {"lengths": changed(lengths, 30, lengths[30] + lengths[31])}),
        ("the runs of", {"cells": cells.flip(0)}),
        ("`starts` is 2147483647", {"starts": changed(starts, 0, 2**32)}),
    ]:
        assert_fault(message, bevdet.bev_pool_v2, *inputs, *(good | bad).values())
    shuffled = good | {"starts": starts.flip(0), "lengths": lengths.flip(0)}
    assert torch.equal(bevdet.bev_pool_v2(*inputs, *shuffled.values()), bevdet.bev_pool_v2(*inputs, *good.values()))


def test_intervals_that_would_lose_a_point_raise(random):
    features, (coords, starts, lengths) = random.values(POINTS, CHANNELS), conch_arguments(random)
    upstream = random.values(*GRID, CHANNELS)
    assert_fault(
        "not the only one",
        conch.bev_pool,
        features,
        changed(coords, starts[9], coords[0].long()),
        starts,
        lengths,
        *GRID,
    )
    longer = changed(lengths, 3, lengths[3] + 1)
    assert_fault(f"overlap at point {starts[4]}", conch.bev_pool_backward, upstream, coords, starts, longer)


@pytest.mark.parametrize("value", [2**32, -(2**63)])
def test_a_cell_that_int32_would_wrap_into_the_grid_is_cropped(random, value):
    features, coords = random.values(POINTS, CHANNELS), random.coords()
    cropped = bevfusion.bev_pool(features[1:], coords[1:], *GRID)
    assert torch.equal(bevfusion.bev_pool(features, changed(coords, (0, 1), value), *GRID), cropped)


def test_a_position_of_nan_raises(random):
    features, positions = random.values(POINTS, CHANNELS), random.values(B, POINTS // B, 3).detach()
    positions[0, 9, 1] = math.nan
    assert_fault("point 9 is NaN", BevMap.from_positions(positions, GRID, (0, 0, 0), (1, 1, 1)).pool, features)


# ---- A real rig ----


def bevdet_positions(calibration):
    """[1, cameras, 59, 16, 44, 3], as BEVDet lifts nuScenes' images."""
    depth, row, column = torch.meshgrid(*(torch.arange(n, dtype=torch.float64) for n in (59, 16, 44)), indexing="ij")
    pixels = torch.stack([703 * column / 43 / 0.44, (255 * row / 15 + 140) / 0.44, torch.ones_like(row)], -1)
    positions = []
    for camera in calibration["cameras"]:
        intrinsics, pose = (torch.tensor(camera[key], dtype=torch.float64) for key in ("intrinsics", "cam2ego"))
        positions.append((1 + depth[..., None]) * pixels @ intrinsics.inverse().T @ pose[:3, :3].T + pose[:3, 3])
    return torch.stack(positions)[None].float()


def test_a_real_rig_keeps_the_recorded_points(random, shared, device):
    positions = bevdet_positions(json.loads((shared / "bev-fps/data/nuscenes_calib.json").read_text())).to(device)
    grid, lower, step = (1, 1, 128, 128), (-51.2, -51.2, -5), (0.8, 0.8, 8)
    depth, features = torch.ones_like(positions[..., 0]), positions.new_ones(1, 6, 16, 44, CHANNELS)
    bev_map = BevMap.from_positions(positions, grid, lower, step, y_before_x=True)
    counts = bev_map.pool(features, depth, channels_first=True)
    assert (counts[0, 0].sum(), counts[0, 0].count_nonzero(), counts.max()) == (179_324, 11_431, 464)

    cells = ((positions - positions.new_tensor(lower)) / positions.new_tensor(step)).long().view(-1, 3)
    coords = torch.nn.functional.pad(cells, (0, 1))
    assert torch.equal(bevdet.bev_pool_v2(depth, features, *bevdet_arguments(coords, depth.shape, grid)), counts)
    points, kept = lifted(depth, features).flatten(0, -2), is_inside(coords, grid)
    assert torch.equal(bevfusion.bev_pool(points[kept], coords[kept], *grid), counts.transpose(3, 4))


def test_wide_coordinates_do_not_wrap_into_the_grid(random):
    features, coords = random.values(POINTS, CHANNELS), random.coords()
    coords[::3, 0] += 2**32
    coords[1::3, 1] = -(2**63)  # as from a NaN
    grid = BevMap.from_coords(coords, GRID).pool(features)
    assert_same_with_gradients(random, grid, pooled(features, coords), features)
