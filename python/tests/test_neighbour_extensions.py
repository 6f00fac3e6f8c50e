"""The stand-ins for searches and grouping, called as their projects call them."""

import pytest
import torch

from jit3d.extensions import mmcv_ext, pointops
from jit3d.extensions import pointnet2_batch_cuda as dense
from jit3d.extensions import pointnet2_stack_cuda as stacked
from test_neighbours import first_true, integers, nearest, normal, squared_distances

COUNTS, QUERY_COUNTS = torch.tensor([100, 0, 2]).int(), torch.tensor([5, 1, 2]).int()
XYZ, QUERIES, FEATURES = normal(102, 3), normal(8, 3, seed=1), normal(102, 4, seed=2)
STARTS = torch.tensor([0] * 5 + [100] * 3)[:, None]  # of each query's cloud
IS_OWN = torch.arange(3).repeat_interleave(QUERY_COUNTS)[:, None] == torch.arange(3).repeat_interleave(COUNTS)
SQUARES = squared_distances(QUERIES, XYZ).where(IS_OWN, torch.inf)


@pytest.fixture
def call(device):
    """Runs a function on the device, and copies back the tensors that it may have written."""

    def run(function, *arguments, **keywords):
        moved = [each.to(device) if isinstance(each, torch.Tensor) else each for each in arguments]
        result = function(*moved, **keywords)
        for mine, theirs in zip(arguments, moved, strict=True):
            if mine is not theirs:
                mine.copy_(theirs)
        return torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.cpu, result)

    return run


def ints(*shape):
    return torch.full(shape, 7, dtype=torch.int32)


def floats(*shape):
    return torch.full(shape, 7.0)


def gradient(function, features, upstream):
    return torch.autograd.functional.vjp(function, features, upstream)[1]


def test_dense_searches(call):
    xyz, queries = XYZ.view(2, 51, 3), QUERIES.view(2, 4, 3)
    squares = torch.cat([squared_distances(*each) for each in zip(queries, xyz, strict=True)])
    call(dense.ball_query_wrapper, 2, 51, 4, 0.7, 5, queries, xyz, idx := ints(2, 4, 5))
    assert torch.equal(idx.flatten(0, 1), first_true(squares < 0.49, 5).clamp(min=0))
    call(mmcv_ext.ball_query_forward, queries, xyz, idx, b=2, n=51, m=4, min_radius=0.5, max_radius=1, nsample=5)
    assert torch.equal(idx.flatten(0, 1), first_true((squares >= 0.25) & (squares < 1), 5).clamp(min=0))

    wanted, distances = nearest(XYZ[:2], QUERIES, 3)
    idx, dist2 = ints(1, 8, 3), floats(1, 8, 3)
    call(mmcv_ext.three_nn_forward, QUERIES[None], XYZ[None, :2], dist2, idx, b=1, n=8, m=2)
    assert torch.equal(idx[0], wanted.clamp(min=0)) and torch.equal(dist2[0], distances)
    call(mmcv_ext.knn_forward, XYZ[None, :2], QUERIES[None], idx.fill_(7), dist2, b=1, n=2, m=8, nsample=3)
    assert torch.equal(idx[0], wanted.clamp(min=0)) and torch.equal(dist2[0], distances.clamp(max=1e10))


def test_dense_grouping(call):
    features, idx, weight = normal(2, 4, 9), integers(0, 9, 2, 5, 3).int(), normal(2, 5, 3)

    def grouped(x):
        return torch.stack([each[:, own] for each, own in zip(x, idx, strict=True)])

    for name, formula, lists, sizes in [
        ("group_points", grouped, [idx], {"n": 9, "npoints": 5, "nsample": 3}),
        ("gather_points", lambda x: grouped(x)[..., 0], [idx[..., 0]], {"n": 9, "npoints": 5}),
        ("three_interpolate", lambda x: (grouped(x) * weight[:, None]).sum(-1), [idx, weight], {"m": 9, "n": 5}),
    ]:
        wanted = formula(features)
        call(getattr(mmcv_ext, f"{name}_forward"), features, *lists, out := floats(*wanted.shape), b=2, c=4, **sizes)
        torch.testing.assert_close(out, wanted)
        call(getattr(mmcv_ext, f"{name}_backward"), out, *lists, grad := torch.zeros(2, 4, 9), b=2, c=4, **sizes)
        torch.testing.assert_close(grad, gradient(formula, features, out))


def test_stacked_balls_and_their_features(call):
    rows = first_true(SQUARES < 1, 6)
    is_empty = rows[:, 0] < 0
    call(
        mmcv_ext.stack_ball_query_forward,
        QUERIES,
        QUERY_COUNTS,
        XYZ,
        COUNTS,
        idx := ints(8, 6),
        max_radius=1,
        nsample=6,
    )
    assert idx[is_empty].unique(dim=0).tolist() == [[-1, 0, 0, 0, 0, 0]]
    assert torch.equal(idx[~is_empty].long(), (rows - STARTS)[~is_empty])

    def grouped(x):
        return x[idx + STARTS].mT * IS_OWN.any(1)[:, None, None]

    idx[is_empty], sizes = 0, {"b": 3, "m": 8, "c": 4, "nsample": 6}
    call(mmcv_ext.stack_group_points_forward, FEATURES, COUNTS, idx, QUERY_COUNTS, out := floats(8, 4, 6), **sizes)
    assert torch.equal(out, grouped(FEATURES))
    call(mmcv_ext.stack_group_points_backward, out, idx, QUERY_COUNTS, COUNTS, grad := floats(102, 4), n=102, **sizes)
    torch.testing.assert_close(grad, gradient(grouped, FEATURES, out))


def test_stacked_three_nearest_and_their_features(call):
    distances, rows = (each[:, :3] for each in SQUARES.sort(1))
    call(stacked.three_nn_wrapper, QUERIES, QUERY_COUNTS, XYZ, COUNTS, dist2 := floats(8, 3), idx := ints(8, 3))
    assert torch.equal(dist2, distances) and torch.equal(idx.long(), rows.where(distances.isfinite(), STARTS))

    def mixed(x):
        return (x[idx] * QUERIES[..., None]).sum(1)

    call(stacked.three_interpolate_wrapper, FEATURES, idx, QUERIES, out := floats(8, 4))
    torch.testing.assert_close(out, mixed(FEATURES))
    call(stacked.three_interpolate_grad_wrapper, out, idx, QUERIES, grad := floats(102, 4))
    torch.testing.assert_close(grad, gradient(mixed, FEATURES, out))


def test_voxel_query(call):
    table, xyz = torch.tensor([2, -1, 0, 1]).int().view(1, 1, 1, 4), torch.tensor([[2.0, 0, 0], [3, 0, 0], [0, 0, 0]])
    coords = torch.tensor([[0, 0, 0, 1], [0, 0, 0, 9]]).int()
    queries = coords[:, 1:].flip(1).float()
    call(stacked.voxel_query_wrapper, 2, 1, 1, 4, 3, 1.0, 0, 0, 2, queries, xyz, coords, table, idx := ints(2, 3))
    assert idx.tolist() == [[2, 0, 2], [-1, 0, 0]]


@pytest.mark.slow
def test_sampling(call):
    line, counts = torch.arange(10.0)[:, None].repeat(1, 3), torch.tensor([5, 5]).int()
    call(stacked.farthest_point_sampling_wrapper, 2, 5, 3, line.view(2, 5, 3), floats(2, 5), idx := ints(2, 3))
    assert idx.tolist() == [[0, 4, 2]] * 2
    call(stacked.stack_farthest_point_sampling_wrapper, line, floats(10), counts, idx := ints(4), counts // 2)
    assert idx.tolist() == [0, 4, 5, 9]


def region_rows(is_ball, distance):
    is_inside = distance**2 >= SQUARES if is_ball else (XYZ - QUERIES[:, None]).abs().amax(-1) <= distance
    return [row.nonzero().flatten() for row in is_inside & IS_OWN]


@pytest.mark.slow
@pytest.mark.parametrize(("is_ball", "takes_first", "nsample"), [(0, 0, -1), (1, 0, 5), (0, 1, -1), (1, 1, 3)])
def test_vector_pooling(call, is_ball, takes_first, nsample):
    members = []
    for query, rows in enumerate(region_rows(is_ball, 2)):
        own = []
        for row in rows.tolist():
            x, y, z = ((XYZ[row] - QUERIES[query] + 2) // torch.tensor([2, 4, 1])).int().tolist()
            if len(own) != nsample and not (takes_first and any(cell == (x + y) * 4 + z for *_, cell in own)):
                own.append([row, query, (x + y) * 4 + z])
        members += own
    rows, queries, cells = torch.tensor(members).T

    def sums(values):
        return values.new_zeros(64, values.shape[1]).index_add(0, queries * 8 + cells, values)

    def folded(x):
        return sums(x[rows, :2] + x[rows, 2:])

    def pool(capacity):
        outputs = floats(8, 16), floats(8, 24), ints(8, 8), ints(capacity, 3)
        settings = 2, 1, 4, 2.0, True, capacity, nsample, is_ball, takes_first
        return call(
            stacked.vector_pool_wrapper, XYZ, COUNTS, FEATURES, QUERIES, QUERY_COUNTS, *outputs, *settings
        ), *outputs

    _, pooled, steps, counts, listed = pool(pool(1)[0])
    assert listed.tolist() == members and torch.equal(counts.view(64, 1), sums(torch.ones(len(rows), 1).int()))
    torch.testing.assert_close(pooled.view(64, 2), sums(FEATURES[rows, 2:]) if takes_first else folded(FEATURES))
    torch.testing.assert_close(steps.view(64, 3), sums(XYZ[rows] - QUERIES[queries]))
    call(stacked.vector_pool_grad_wrapper, pooled, counts, listed, grad := floats(102, 4))
    shares = pooled.view(64, 2) / counts.view(64, 1).clamp(min=1)
    torch.testing.assert_close(grad, gradient(folded, FEATURES, shares))


@pytest.mark.parametrize(("nsample", "distance"), [(-1, 2.0), (2, 2.0), (-1, 0.0)])
def test_three_nearest_of_local_neighbours(call, nsample, distance):
    lists = [rows[:nsample] if nsample > 0 else rows for rows in region_rows(False, distance)]
    listed, spans, total = ints(800), ints(8, 2), ints(1)
    search = stacked.query_stacked_local_neighbor_idxs_wrapper_stack
    call(search, XYZ, COUNTS, QUERIES, QUERY_COUNTS, listed, spans, total, 100, distance, nsample, 0)
    assert listed[:total].tolist() == torch.cat(lists).tolist()

    centres, idx, dist2 = normal(8, 2, 3), ints(8, 2, 3), floats(8, 2, 3)
    search = stacked.query_three_nn_by_stacked_local_idxs_wrapper_stack
    call(search, XYZ, QUERIES, centres, idx, dist2, listed[:total], spans, 8, 2)
    for query, rows in enumerate(lists):
        places, distances = nearest(XYZ[rows], centres[query], 3)
        wanted = rows[places.where(places >= 0, places[:, :1])].tolist() if len(rows) else [[-1] * 3] * 2
        assert idx[query].tolist() == wanted
        assert torch.equal(dist2[query], distances.where(places >= 0, distances[:, :1]))


POINTCEPT = XYZ, COUNTS.cumsum(0), QUERIES, QUERY_COUNTS.cumsum(0)


def test_pointops_searches_and_groups(call):
    xyz, offset, queries, query_offset = POINTCEPT
    squares, rows = (each[:, :3] for each in SQUARES.sort(1))
    is_found = squares.isfinite()
    idx, distances = call(pointops.knn_query, 3, *POINTCEPT)
    assert torch.equal(idx.long(), rows.where(is_found, -1))
    torch.testing.assert_close(distances, squares.clamp(max=1e10).sqrt())
    assert call(pointops.knn_query, 1, xyz, offset)[0].flatten().tolist() == list(range(102))

    neighbours = FEATURES[rows] * is_found[..., None]
    wanted = torch.cat([(xyz[rows] - queries[:, None]) * is_found[..., None], neighbours], -1)
    torch.testing.assert_close(
        call(pointops.knn_query_and_group, FEATURES, *POINTCEPT, nsample=3, with_xyz=True)[0], wanted
    )
    weights = torch.nn.functional.normalize(1 / squares.sqrt(), p=1)[..., None]
    mixed = call(pointops.interpolation, xyz, queries, FEATURES, offset, query_offset)
    torch.testing.assert_close(mixed, (neighbours * weights).sum(1))
    torch.testing.assert_close(call(pointops.subtraction, mixed, FEATURES, idx), mixed[:, None] - neighbours)
    summed = call(pointops.aggregation, FEATURES, neighbours, wanted[..., :2], idx)
    torch.testing.assert_close(summed, (2 * neighbours * wanted[..., [0, 1, 0, 1]]).sum(1))

    dilated = call(pointops.query_and_group, 2, xyz, queries, FEATURES, None, offset, query_offset, 1, False)
    assert dilated.tolist() == idx[:6, ::2].tolist() + idx[6:, :2].tolist()
    assert pointops.batch2offset(pointops.offset2batch(offset)).tolist() == offset.tolist()


def test_pointops_shells(call):
    idx, distances = call(pointops.ball_query, 4, 2.5, 0.5, *POINTCEPT)
    anyhow, _ = call(pointops.random_ball_query, 4, 2.5, 0.5, *POINTCEPT)
    for query, squares in enumerate(SQUARES):
        shell = [row for row in squares.argsort().tolist() if 0.25 <= squares[row] < 6.25]
        thinned = [shell[i * len(shell) // 4] for i in range(4)] if len(shell) > 4 else shell
        assert idx[query].tolist() == thinned + [-1] * (4 - len(thinned))
        assert len(set(anyhow[query].tolist()) & set(shell)) == len(thinned)
    torch.testing.assert_close(distances, SQUARES.gather(1, idx.clamp(min=0).long()).sqrt().where(idx >= 0, 1e5))
