"""Farthest point sampling through each signature, against the strict rule in NumPy and against recorded indices."""

import copy
import pickle

import numpy as np
import pytest
import torch

import jit3d
from jit3d import fps
from jit3d._runtime import open_device
from jit3d.extensions import mmcv_ext


def strict(cloud, samples, start=0):
    """Stops when the cloud runs out."""
    points = (cloud if cloud.dtype == torch.float64 else cloud.float()).detach().cpu().numpy()
    nearest, chosen = np.full(len(points), np.inf, points.dtype), []
    for _ in range(min(samples, len(points))):
        chosen.append(int(nearest.argmax()) if chosen else start)
        nearest = np.minimum(nearest, sum(np.square(points - points[chosen[-1]]).T))
        nearest[chosen[-1]] = -1
    return chosen


def padded(indices, length, filler):
    return indices + [filler] * (length - len(indices))


def strict_stack(points, sizes, counts):
    firsts = np.cumsum([0, *sizes])
    return [
        first + index
        for first, size, count in zip(firsts, sizes, counts, strict=False)
        for index in padded(strict(points[first : first + size], count), count, 0)
    ]


@pytest.fixture
def random(device):
    generator = torch.Generator().manual_seed(0)
    yield lambda *shape: torch.rand(shape, generator=generator).to(device)
    jit3d.check()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_the_module_gives_int64_indices(random, dtype):
    points = random(3, 200, 3).to(dtype).requires_grad_()
    indices = fps.FarthestPointSampling(40)(points)
    assert indices.dtype == torch.int64 and indices.device == points.device
    assert indices.tolist() == [strict(cloud, 40) for cloud in points]


def test_ties_go_to_the_lowest_index_and_repeated_points_come_last(device):
    points = torch.tensor([[[0.0, 0, 0], [0, 0, 0], [1, 0, 0], [-1, 0, 0], [1, 0, 0]]], device=device)
    assert fps.furthest_point_sample(points, 7).tolist() == [[0, 2, 3, 1, 4, 0, 0]]


@pytest.mark.slow
def test_a_matrix_of_distances_gives_what_its_points_do(random, device):
    points = (8 * random(2, 300, 5)).floor()  # whose distances are exact, and often tie
    distances = (points[:, :, None] - points[:, None]).square().sum(3)
    expected = [padded(strict(cloud, 300), 302, 0) for cloud in points]
    assert fps.furthest_point_sample_with_dist(distances - 20, 302).tolist() == expected
    assert fps.furthest_point_sample_with_dist(distances[:0], 2).shape == (0, 2)
    distances[:, :, 7] = torch.nan
    assert fps.furthest_point_sample_with_dist(distances, 2).tolist() == [[0, 7]] * 2
    with pytest.raises(ValueError, match="`points_dist` has shape"):
        fps.furthest_point_sample_with_dist(points, 2)
    with pytest.raises(ValueError, match="has no points"):
        fps.furthest_point_sample_with_dist(distances[:, :0, :0], 2)


@pytest.mark.slow
def test_mmcvs_extension_fills_its_output(random):
    points = (8 * random(2, 30, 3)).floor()
    distances = (points[:, :, None] - points[:, None]).square().sum(3)
    for function, source in (
        (mmcv_ext.furthest_point_sampling_forward, points),
        (mmcv_ext.furthest_point_sampling_with_dist_forward, distances),
    ):
        indices = points.new_zeros(2, 9, dtype=torch.int32)
        function(source, points.new_empty(2, 30), indices, b=2, n=30, m=9)
        assert indices.tolist() == [strict(cloud, 9) for cloud in points]


def test_any_layout_works(random):
    wide = random(2, 90, 5)
    for points in wide[..., 1:4], wide[:, ::2, :3], random(2, 3, 70).transpose(1, 2), wide[:1, :, :3].expand(2, -1, -1):
        assert fps.farthest_point_indices(points, 9).tolist() == [strict(cloud, 9) for cloud in points]


def test_nothing_to_do(random, device):
    none = torch.zeros(0, dtype=torch.int32, device=device)
    assert fps.farthest_point_indices(random(0, 9, 3), 4).shape == (0, 4)
    assert fps.furthest_point_sample(random(2, 9, 3), 0).shape == (2, 0)
    assert fps.stack_farthest_point_sample(random(0, 3), none, 4).shape == (0,)
    assert fps.farthest_point_sampling(random(0, 3), none, none).shape == (0,)
    assert fps.fps(random(0, 3)).shape == fps.fps(random(0, 3), none).shape == (0,)
    samples, indices = fps.sample_farthest_points(random(1, 0, 3), K=2, random_start_point=True)
    assert samples.tolist() == [[[0, 0, 0]] * 2] and indices.tolist() == [[-1, -1]]


def test_mmcv_pads_with_the_first_point(random):
    points = random(2, 30, 3)
    indices = fps.furthest_point_sample(points, 33)
    assert indices.dtype == torch.int32
    assert indices.tolist() == [padded(strict(cloud, 33), 33, 0) for cloud in points]


def test_openpcdet_takes_a_number_a_list_or_a_tensor(random, device):
    sizes = [300, 5, 41]
    points, counts = random(sum(sizes), 3), torch.tensor(sizes, dtype=torch.int32, device=device)
    for npoint, samples in (8, [8, 8, 8]), ([9, 0, 4], [9, 0, 4]), (torch.tensor([1, 7, 3], device=device), [1, 7, 3]):
        indices = fps.stack_farthest_point_sample(points, counts, npoint)
        assert indices.dtype == torch.int32
        assert indices.tolist() == strict_stack(points, sizes, samples)


def test_pointcept_takes_cumulative_ends(random, device):
    points = random(100, 3)
    ends, sample_ends = torch.tensor([[60, 60, 63, 100], [15, 15, 20, 29]], device=device)
    indices = fps.farthest_point_sampling(points, ends, sample_ends.int())
    assert indices.dtype == torch.int32
    assert indices.tolist() == strict_stack(points, [60, 0, 3, 37], [15, 0, 5, 9])


def test_pytorch3d_pads_and_differentiates(random, device):
    points, lengths, counts = random(3, 50, 5).requires_grad_(), [50, 4, 0], [6, 9, 2]
    samples, indices = fps.sample_farthest_points(points, torch.tensor(lengths, device=device), counts)
    chosen = [strict(cloud[:length], count) for cloud, length, count in zip(points, lengths, counts, strict=True)]
    assert indices.dtype == torch.int64 and indices.tolist() == [padded(row, 9, -1) for row in chosen]

    expected, gradient = torch.zeros_like(samples), torch.zeros_like(points)
    for cloud, row in enumerate(chosen):
        expected[cloud, : len(row)], gradient[cloud, row] = points[cloud, row], 1
    assert torch.equal(samples, expected)
    assert torch.equal(torch.autograd.grad(samples.sum(), points)[0], gradient)
    assert fps.sample_farthest_points(points.double())[0].dtype == torch.float32


def test_torch_cluster_takes_a_batch_or_pointers(random, device):
    sizes = [21, 0, 10]
    points, batch = random(31, 3), torch.tensor([0] * 21 + [2] * 10, device=device)
    half = strict_stack(points, sizes, [11, 0, 5])
    assert fps.fps(points, batch, random_start=False).dtype == torch.int64
    assert fps.fps(points, batch, random_start=False, batch_size=5).tolist() == half
    assert fps.fps(points, ptr=[0, 21, 21, 31], random_start=False).tolist() == half
    assert fps.fps(points, batch, ptr=torch.tensor([0, 21, 21, 31]), random_start=False).tolist() == half
    ratios = torch.tensor([0.1, 1, 1.2], device=device)
    assert fps.fps(points, batch, ratios, False).tolist() == strict_stack(points, sizes, [3, 0, 12])
    assert fps.fps(points[:, None], random_start=False).tolist() == strict(points, 16)


def test_torch_cluster_rounds_the_count_in_float32(random):
    assert 100 * 0.07 > 7
    assert len(fps.fps(random(100, 3), ratio=0.07)) == 7


def test_random_starts_cover_each_cloud_and_follow_the_seed(random, device):
    points, lengths = random(40, 4, 3), torch.tensor([4, 2] * 20, device=device)

    def draw():
        torch.manual_seed(1)
        batched = fps.sample_farthest_points(points, lengths, 2, random_start_point=True)[1]
        return batched.tolist(), (fps.fps(points.flatten(0, 1), ptr=range(0, 161, 4)).view(40, 2) % 4).tolist()

    batched, stacked = draw()
    assert (batched, stacked) == draw()
    assert {row[0] for row in batched[1::2]} == {0, 1} and {row[0] for row in stacked} == {0, 1, 2, 3}
    for cloud, length, of_batch, of_stack in zip(points, lengths, batched, stacked, strict=True):
        assert of_batch == strict(cloud[:length], 2, of_batch[0]) and of_stack == strict(cloud, 2, of_stack[0])


def test_clouds_of_like_size_share_a_plan(random):
    fps.fps(random(130, 3))
    context = open_device(random(1).get_device())
    before = context.query()
    for size in range(131, 256, 20):
        fps.fps(random(size, 3))
    assert context.query() == before


def test_the_module_copies_pickles_compiles_and_ignores_autocast(random, device, deterministic):
    points, module = random(2, 60, 3), fps.FarthestPointSampling(7)
    expected = [strict(cloud, 7) for cloud in points]
    for twin in copy.deepcopy(module), pickle.loads(pickle.dumps(module)), torch.compile(module, backend="aot_eager"):
        with torch.autocast(device.type, torch.bfloat16):
            assert twin(points).tolist() == expected


def integers(*values):
    return torch.tensor(values)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fps.farthest_point_indices(x[None], 11), ValueError, "`num_samples` is 11"),
        (lambda x: fps.FarthestPointSampling(2.0), TypeError, "`num_samples`"),
        (lambda x: fps.farthest_point_indices(x, 1), ValueError, "`points` has shape"),
        (lambda x: fps.farthest_point_indices(x[None].int(), 1), TypeError, "`points` has dtype"),
        (lambda x: fps.farthest_point_indices(x[None].to("meta"), 1), ValueError, "`points` is on meta"),
        (lambda x: fps.furthest_point_sample(x[None, :, :2], 1), ValueError, "`xyz` has shape"),
        (lambda x: fps.furthest_point_sample(x[None, :0], 1), ValueError, "`xyz`, which has no points"),
        (lambda x: fps.furthest_point_sample(x[None], 2**32 + 1), ValueError, "`npoint`"),
        (lambda x: fps.stack_farthest_point_sample(x, integers(6, 5), 1), ValueError, "`xyz_batch_cnt` adds up"),
        (lambda x: fps.stack_farthest_point_sample(x, integers(-1, 5), 1), ValueError, r"`xyz_batch_cnt\[0\]`"),
        (lambda x: fps.stack_farthest_point_sample(x, integers(5, 5), [1]), ValueError, "`npoint` has 1 entries"),
        (lambda x: fps.stack_farthest_point_sample(x, integers(10, 0), 1), ValueError, "cloud 1, which has no points"),
        (lambda x: fps.farthest_point_sampling(x, integers(6, 4), integers(1, 2)), ValueError, "`offset` falls"),
        (lambda x: fps.farthest_point_sampling(x, integers(11), integers(1)), ValueError, r"`offset\[0\]` is 11"),
        (lambda x: fps.farthest_point_sampling(x, integers(10), integers(1.0)), TypeError, "`new_offset` has dtype"),
        (lambda x: fps.sample_farthest_points(x[None], integers(11)), ValueError, r"`lengths\[0\]` is 11"),
        (lambda x: fps.sample_farthest_points(x[None], K=-1), ValueError, "`K` is -1"),
        (lambda x: fps.fps(x, (torch.arange(10, device=x.device) % 2)), ValueError, "`batch` must be sorted"),
        (lambda x: fps.fps(x, torch.arange(10, device=x.device), batch_size=9), ValueError, "`batch_size` is 9"),
        (lambda x: fps.fps(x, torch.arange(10, device=x.device), ptr=[0, 10]), ValueError, "`ptr` and `batch`"),
        (lambda x: fps.fps(x, ratio=float("nan")), ValueError, "`ratio` is nan"),
    ],
)
def test_bad_input_is_named(random, call, error, message):
    with pytest.raises(error, match=message):
        call(random(10, 3))


# ---- Recorded indices ----

ONE_CLOUD = {
    "module": lambda x, m: fps.FarthestPointSampling(m)(x[None])[0],
    "mmcv": lambda x, m: fps.furthest_point_sample(x[None], m)[0],
    "openpcdet": lambda x, m: fps.stack_farthest_point_sample(x, integers(len(x)), m),
    "pointcept": lambda x, m: fps.farthest_point_sampling(x, integers(len(x)), integers(m)),
    "pytorch3d": lambda x, m: fps.sample_farthest_points(x[None], K=m)[1][0],
    "torch_cluster": lambda x, m: fps.fps(x, ratio=(m - 0.5) / len(x), random_start=False),
}


def recorded(shared, name):
    return np.load(shared / f"bev-fps/golden/{name}.npy")


def scan(shared, name, device):
    return torch.from_numpy(np.load(shared / f"bev-fps/data/{name}.npy")).to(device)[:, :3]


def uniform_clouds(clouds, size):
    """SplitMix64 from state 1, whose top 24 bits make each coordinate."""
    bits = np.arange(1, clouds * size * 3 + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return torch.from_numpy((bits >> np.uint64(40)).astype(np.float32) / 2**24).view(clouds, size, 3)


@pytest.mark.parametrize("form", ONE_CLOUD)
def test_every_signature_gives_the_recorded_bunny(shared, device, form):
    indices = ONE_CLOUD[form](scan(shared, "bunny", device), 4096).cpu().numpy()
    for rule in "strict", "mmcv", "pytorch3d":
        np.testing.assert_array_equal(indices, recorded(shared, f"bunny_m4096_{rule}").ravel())


def test_a_lidar_sweep_differs_from_the_peers_only_as_documented(shared, device):
    indices = ONE_CLOUD["mmcv"](scan(shared, "kitti_000001", device), 16384).cpu().numpy()
    for rule, differences in ("strict", 0), ("mmcv", 12), ("pytorch3d", 2):
        theirs = recorded(shared, f"kitti_000001_m16384_{rule}").ravel()
        assert (indices != theirs).sum() == differences and set(indices) == set(theirs)


@pytest.mark.parametrize(
    ("clouds", "size", "samples"),
    [
        (4, 1024, 256),
        (32, 1024, 512),
        pytest.param(8, 16384, 4096, marks=pytest.mark.gpu),
        pytest.param(1, 1000000, 16384, marks=pytest.mark.gpu),
    ],
)
def test_recorded_batches_whole_and_stacked(shared, device, clouds, size, samples):
    points, expected = (
        uniform_clouds(clouds, size).to(device),
        recorded(shared, f"uniform_{clouds}x{size}_m{samples}_strict"),
    )
    np.testing.assert_array_equal(fps.farthest_point_indices(points, samples).cpu(), expected.reshape(clouds, -1))
    stacked = fps.stack_farthest_point_sample(points.flatten(0, 1), torch.full((clouds,), size), samples)
    np.testing.assert_array_equal(stacked.cpu() % size, expected.ravel())


# ---- Streams ----


@pytest.mark.gpu
def test_calls_without_counts_on_the_gpu_do_not_wait(random):
    points = random(2, 200, 3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [
            fps.furthest_point_sample(points, 20)[0],
            fps.sample_farthest_points(points, K=[20, 3])[1][0],
            fps.fps(points[0], ratio=0.1, random_start=False),
        ]
        assert len(fps.fps(points[0])) == 100
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert [result.tolist() for result in results] == [strict(points[0], 20)] * 3


@pytest.mark.gpu
def test_a_graph_captures_the_module(random):
    points, module, graph = random(2, 200, 3), fps.FarthestPointSampling(20), torch.cuda.CUDAGraph()
    module(points)
    with torch.cuda.graph(graph):
        indices = module(points)
    points.copy_(random(2, 200, 3))
    graph.replay()
    assert indices.tolist() == [strict(cloud, 20) for cloud in points]
