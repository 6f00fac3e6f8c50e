"""The searches and the grouping of jit3d.points, against brute force in torch."""

import contextlib
import math
from pathlib import Path

import pytest
import torch

import jit3d
from jit3d import points
from jit3d.points import Clouds


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def integers(low, high, *shape):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(1))


def squared_distances(queries, cloud):
    x, y, z = (cloud[None] - queries[:, None]).unbind(-1)
    return (x * x + y * y + z * z).nan_to_num(math.inf, math.inf)


def nearest(cloud, queries, k):
    padded = torch.nn.functional.pad(squared_distances(queries, cloud), (0, k), value=math.inf)
    distances, indices = padded.sort(dim=1, stable=True)
    return indices.where(distances.isfinite(), -1)[:, :k].int(), distances[:, :k]


def first_true(hits, samples):
    rows = [row.nonzero().flatten()[:samples].tolist() for row in hits]
    return torch.tensor([row + (row[:1] or [-1]) * (samples - len(row)) for row in rows], dtype=torch.int32)


def spoilt():
    cloud = normal(300, 3)
    cloud[::7, 0], cloud[3::11, 2], cloud[5::13] = math.nan, math.inf, -math.inf
    return cloud


HARD_CLOUDS = {
    "lattice": integers(0, 6, 1200, 3).float(),
    "one place": torch.ones(1200, 3),
    "line": normal(200, 1) * torch.tensor([0.0, 1, 0]),
    "outliers": torch.cat([normal(6, 3) * 1e8, torch.full((2, 3), 3e38), normal(400, 3)]),
    "clusters": normal(4, 3, seed=2).repeat(300, 1) * 100 + normal(1200, 3) * 1e-3,
    "far away": normal(200, 3) + 4e6,
    "not finite": spoilt(),
    "few": normal(5, 3),
}


@pytest.fixture(params=["waves", "packets"])
def either_search(request, monkeypatch, tmp_path, new_contexts):
    """Packets are the default only for clouds too large to check here."""
    if request.param == "packets":
        declaration = (Path(__file__).parents[2] / "configs/ops/neighbours.yaml").read_text()
        (tmp_path / "spaces").mkdir()
        (tmp_path / "spaces/neighbours.yaml").write_text(declaration.replace("PACKETS=0", "PACKETS=1"))
        monkeypatch.setenv("JIT3D_CONFIG_DIR", str(tmp_path))


@pytest.mark.parametrize("name", HARD_CLOUDS)
def test_searches_are_exact(device, either_search, name):
    cloud = HARD_CLOUDS[name]
    queries = torch.cat([cloud[:10], normal(3, 3) * 5])
    index = points.PointIndex(cloud.to(device))
    for k in 1, 16, 70:
        found = points.knn(index, k, queries.to(device))
        torch.testing.assert_close(tuple(found), nearest(cloud, queries, k), rtol=0, atol=0, check_device=False)
    among_themselves = nearest(cloud, cloud, 16)
    for k in 3, 16:
        wanted = tuple(each[:, :k] for each in among_themselves)
        torch.testing.assert_close(tuple(points.knn(index, k)), wanted, rtol=0, atol=0, check_device=False)
    hits = squared_distances(queries, cloud) < 4
    for samples in 5, 70:
        found = points.ball_query(index, 2, samples, queries.to(device))
        assert torch.equal(found.indices.cpu(), first_true(hits, samples))
        assert found.counts.tolist() == hits.sum(1).clamp(max=samples).tolist()


def test_regions_have_their_bounds(device):
    cloud = HARD_CLOUDS["lattice"][:150]
    queries, distances = cloud[:6], squared_distances(cloud[:6], cloud)
    for options, hits in [
        ({"region": "closed_ball"}, distances <= 4),
        ({"region": "closed_cube"}, (cloud[None] - queries[:, None]).abs().amax(-1) <= 2),
        ({"inner_radius": 1.25}, (distances == 0) | (distances == 2) | (distances == 3)),
    ]:
        found = points.ball_query(cloud.to(device), 2, 100, queries.to(device), **options)
        assert torch.equal(found.indices.cpu(), first_true(hits, 100))


def test_a_search_stays_within_its_cloud(device, either_search):
    counts, query_counts = torch.tensor([0, 1010, 2, 0, 40, 0]), torch.tensor([1, 4, 3, 2, 4, 0])
    cloud, queries = normal(1052, 3), normal(14, 3, seed=1)
    pairs = zip(cloud.split(counts.tolist()), queries.split(query_counts.tolist()), strict=True)
    local = torch.cat([nearest(*pair, 3)[0] for pair in pairs])
    starts = (counts.cumsum(0) - counts).repeat_interleave(query_counts)[:, None]

    index = points.PointIndex(cloud.to(device), Clouds.from_counts(counts))
    search = {"queries": queries.to(device), "query_clouds": Clouds.from_ends(query_counts.cumsum(0))}
    assert points.three_nn(index, **search, local=True).indices.tolist() == local.tolist()
    assert points.three_nn(index, **search).indices.tolist() == (local + starts).where(local >= 0, -1).tolist()

    batch = normal(3, 9, 3)
    assert points.knn(batch.to(device), 4).indices.tolist() == [nearest(each, each, 4)[0].tolist() for each in batch]


@pytest.mark.slow
def test_very_many_queries_are_sorted_and_answered_in_their_own_order(device, either_search):
    counts, query_counts = [40, 0, 2, 70], [20000, 5, 9, 13000]
    cloud, queries = normal(sum(counts), 3), normal(sum(query_counts), 3, seed=1)
    queries[::1000, 1] = math.nan
    pairs = zip(cloud.split(counts), queries.split(query_counts), strict=True)
    wanted = tuple(map(torch.cat, zip(*[nearest(*pair, 3) for pair in pairs], strict=True)))
    clouds, query_clouds = (Clouds.from_counts(torch.tensor(each)) for each in (counts, query_counts))
    found = points.three_nn(cloud.to(device), queries.to(device), clouds=clouds, query_clouds=query_clouds, local=True)
    torch.testing.assert_close(tuple(found), wanted, rtol=0, atol=0, check_device=False)


def test_an_index_keeps_its_points(device):
    cloud = normal(20, 3).to(device)
    index = points.PointIndex(cloud)
    cloud.zero_()
    assert points.knn(index, 1).indices.flatten().tolist() == list(range(20))


def test_nothing_may_be_searched_and_grouped(device):
    some, none = normal(4, 3).to(device), torch.empty(0, 3, device=device)
    found = points.knn(none, 2, some)
    assert (found.indices == -1).all() and found.squared_distances.isinf().all() and not found.weights().any()
    assert points.ball_query(some, 1, 5, none).indices.shape == (0, 5)
    assert points.knn(torch.empty(0, 7, 3, device=device), 2).indices.shape == (0, 7, 2)
    assert not points.group(none, found.indices).any()
    some.requires_grad_()
    points.group(some[None], found.indices[None, :0], channels_first=True).sum().backward()
    assert not some.grad.any()


def test_voxel_query_takes_a_window_in_order(device):
    shape = 4, 9, 10
    coords = torch.stack(torch.unravel_index(integers(0, 720, 300).unique().flip(0), (2, *shape)), 1)
    query_coords = torch.cat([integers(0, 2, 25, 1), integers(-3, 11, 25, 3) // torch.tensor([3, 1, 1])], 1)
    query_coords[0, 1:] = torch.tensor([2**31 - 1, -(2**31) + 1, 0])
    centres, queries = coords[:, 1:].float(), query_coords[:, 1:].float()
    in_window = ((coords[None] - query_coords[:, None]).abs() <= torch.tensor([0, 1, 4, 2])).all(-1)
    by_cell = first_true((in_window & (squared_distances(queries, centres) <= 9)).flip(1), 12)

    table = points.voxel_table(torch.cat([coords, coords]).to(device), 2, shape)
    found = points.voxel_query(table, centres.to(device), queries.to(device), query_coords.to(device), (1, 4, 2), 3, 12)
    assert torch.equal(found.cpu(), (len(coords) - 1 - by_cell).where(by_cell >= 0, -1))
    assert (by_cell[:, 0] < 0).any() and (by_cell[:, -1] > by_cell[:, 0]).any()


def assert_same_with_gradients(device, features, ours, theirs):
    mine, exact = features.to(device).clone().requires_grad_(), features.double().requires_grad_()
    result, wanted = ours(mine), theirs(exact)
    upstream = normal(*wanted.shape, seed=3)
    result.backward(upstream.to(device))
    wanted.backward(upstream.double())
    torch.testing.assert_close(result.cpu().double(), wanted, rtol=1e-6, atol=1e-6)
    torch.testing.assert_close(mine.grad.cpu().double(), exact.grad, rtol=1e-5, atol=2e-5)


def rows_of(features, indices):
    return features[indices] * (indices >= 0)[..., None]


@pytest.mark.parametrize("channels", [3, 132])
def test_stacked_grouping(device, channels):
    features, local, weights = normal(30, channels), integers(-1, 10, 20, 5), normal(20, 5)
    rows = torch.cat([local[:8], local[8:].add(10).where(local[8:] >= 0, -1)])
    lists = {
        "indices": local.to(device),
        "clouds": Clouds.from_counts(torch.tensor([10, 0, 20])),
        "query_clouds": Clouds.from_counts(torch.tensor([8, 0, 12])),
    }
    for ours, theirs in [
        (lambda x: points.group(x, **lists), lambda x: rows_of(x, rows)),
        (lambda x: points.group(x, **lists, channels_first=True), lambda x: rows_of(x, rows).mT),
        (lambda x: points.gather(x, rows[:, 0].to(device)), lambda x: rows_of(x, rows[:, 0])),
        (
            lambda x: points.interpolate(x, weights=weights.to(device), **lists),
            lambda x: (rows_of(x, rows) * weights[..., None]).sum(1),
        ),
    ]:
        assert_same_with_gradients(device, features, ours, theirs)


def test_dense_grouping(device):
    indices, weights = integers(0, 7, 2, 6, 3), normal(2, 6, 3)
    lists, scales = indices.to(device), weights.to(device)

    def grouped(x):
        return torch.stack([each[:, own] for each, own in zip(x, indices, strict=True)])

    for ours, theirs in [
        (lambda x: points.group(x, lists, channels_first=True), grouped),
        (lambda x: points.group(x.mT, lists), lambda x: grouped(x).movedim(1, 3)),
        (lambda x: points.gather(x, lists[..., 0], channels_first=True), lambda x: grouped(x)[..., 0]),
        (
            lambda x: points.interpolate(x, lists, scales, channels_first=True),
            lambda x: (grouped(x) * weights[:, None]).sum(-1),
        ),
    ]:
        assert_same_with_gradients(device, normal(2, 4, 7), ours, theirs)


@pytest.mark.parametrize("channels_first", [False, True])
def test_a_row_that_most_lists_name_gets_all_its_gradient(device, channels_first):
    indices = integers(0, 30, 700, 4).where(normal(700, 4) > 1.3, 7)
    assert_same_with_gradients(
        device,
        normal(30, 4),
        lambda x: points.group(x, indices.to(device), channels_first=channels_first),
        lambda x: x[indices].mT if channels_first else x[indices],
    )


def test_bad_data_is_an_error(device):
    cloud = normal(6, 3).to(device)

    def ints(*values):
        return torch.tensor(values, device=device)

    halves, table = Clouds(ints(0, 3, 6)), torch.full((1, 2, 2, 2), 6, device=device)
    for call, message in [
        (lambda: points.gather(cloud, ints(0, 6)), "entry 1 of `indices` is 6, but must be at most 5"),
        (lambda: points.gather(cloud, ints(-2)), "entry 0 of `indices` is -2, but must be at least -1"),
        (lambda: points.gather(cloud, ints(2**32)), "must be at most 5"),
        (lambda: points.gather(cloud, ints(3), clouds=halves, query_clouds=Clouds(ints(0, 1, 1))), "at most 2"),
        (lambda: points.interpolate(cloud, ints([0, 1, 9]), cloud[:1]), "entry 2 of `indices` is 9"),
        (lambda: points.PointIndex(cloud, Clouds.from_counts(ints(2, 3))), "`offsets` is 5, but must be at least 6"),
        (lambda: points.knn(cloud, 2, clouds=Clouds(ints(0, 99, -5, 6))), "entry [12] of `offsets`"),
        (lambda: points.knn(cloud, 2, cloud, clouds=halves, query_clouds=Clouds(ints(1, 3, 6))), "`query_offsets`"),
        (lambda: points.voxel_table(ints([0, 0, 2, 0]), 1, (2, 2, 2)), "has 2 in column 2"),
        (lambda: points.voxel_query(table, cloud, cloud[:1], ints([0, 0, 0, 0]), (1, 1, 1), 1, 2), "only 6 points"),
        (lambda: points.voxel_query(table, cloud, cloud[:1], ints([1, 0, 0, 0]), (1, 1, 1), 1, 2), "batch size"),
        (lambda: points.knn(cloud, 0), "`k`"),
        (lambda: points.knn(cloud, 2, cloud, clouds=halves), "there are 2 clouds, but the queries make 1"),
        (lambda: points.ball_query(cloud, math.nan, 2), "`radius`"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
            jit3d.check()
        with contextlib.suppress(ValueError):  # a later kernel of the same call may have reported it again
            jit3d.check()


@pytest.mark.parametrize("reduce", ["mean", "first"])
def test_vector_pooling_of_a_dense_batch(device, reduce):
    torch.manual_seed(0)
    cloud, queries = torch.rand(2, 40, 3, device=device), torch.rand(2, 5, 3, device=device)
    features = torch.randn(2, 40, 6, device=device, requires_grad=True)
    lists = points.ball_query(cloud, 0.5, 40, queries, padding="minus_one").indices  # some lie outside the cube
    pooled = points.vector_pool(cloud, features, queries, lists, 0.4, (2, 1, 3), reduce=reduce)

    steps = cloud[:, None] - queries[:, :, None]
    x, _, z = ((steps + 0.4) / steps.new_tensor([0.4, 0.8, 0.8 / 3])).long().unbind(-1)
    is_listed = (steps.abs() <= 0.4).all(-1) & (steps.norm(dim=-1) < 0.5)
    members = (3 * x + z).where(is_listed, -1)[:, :, None] == torch.arange(6, device=device)[:, None]
    members &= (members.cumsum(-1) == 1) | (reduce == "mean")
    shares = members / members.sum(-1, keepdim=True).clamp(min=1)
    expected = (shares @ features[:, None]).unflatten(2, (2, 1, 3))
    assert torch.equal(pooled.counts.flatten(2), members.sum(-1).int()) and members.sum() > 30
    torch.testing.assert_close(pooled.features, expected)
    torch.testing.assert_close(pooled.steps.flatten(2, 4), shares @ steps)
    upstream = torch.randn_like(expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, features, upstream) for each in (pooled.features, expected)))
