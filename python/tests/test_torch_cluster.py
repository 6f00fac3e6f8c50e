"""The stand-in for torch_cluster, against searches by brute force."""

import pytest
import torch

from jit3d.extensions import torch_cluster


def lattice(device, sizes, dims=3):
    """Points whose distances are exact and often tie, and each one's cloud."""
    points = torch.randint(4, (sum(sizes), dims), generator=torch.Generator().manual_seed(sum(sizes)))
    return points.float().to(device), torch.repeat_interleave(torch.tensor(sizes)).to(device)


def edges(x, y, batch_x, batch_y, choose):
    """`choose` gets a query's number, and the squared distance and row of each point of its cloud."""
    distances = (y[:, None] - x).square().sum(2).tolist()
    found = [
        (query, row)
        for query, cloud in enumerate(batch_y.tolist())
        for row in choose(query, [(distances[query][row], row) for row in range(len(x)) if batch_x[row] == cloud])
    ]
    return [list(side) for side in zip(*found, strict=True)]


@pytest.mark.parametrize("dims", [1, 3])
def test_searches_among_clouds_that_are_short_or_empty(device, dims):
    (x, batch_x), (y, batch_y) = lattice(device, [20, 0, 2, 9], dims), lattice(device, [4, 2, 3], dims)
    nearest = edges(x, y, batch_x, batch_y, lambda _, points: [row for _, row in sorted(points)[:4]])
    assert torch_cluster.knn(x.squeeze(1), y, 4, batch_x, batch_y).tolist() == nearest
    within = edges(x, y, batch_x, batch_y, lambda _, points: [row for far, row in points if far < 4][:3])
    assert torch_cluster.radius(x, y, 2, batch_x, batch_y, 3, batch_size=6).tolist() == within
    assert torch_cluster.nearest(y, x).tolist() == (y[:, None] - x).square().sum(2).argmin(1).tolist()
    assert torch_cluster.knn(x[:0], y, 2).shape == torch_cluster.radius(x, y[:0], 1).shape == (2, 0)
    with pytest.raises(ValueError, match="its cloud has no finite point"):
        torch_cluster.nearest(y, x, batch_y, batch_x)


@pytest.mark.parametrize("loop", [False, True])
def test_graphs_with_and_without_loops(device, loop):
    x, batch = lattice(device, [25, 2], dims=1)  # a point's copies outnumber its edges

    def expected(choose):
        return edges(x, x, batch, batch, lambda own, points: [row for row in choose(points) if loop or row != own][:3])

    nearest = expected(lambda points: [row for _, row in sorted(points)])
    assert torch_cluster.knn_graph(x, 3, batch, loop, "target_to_source").tolist() == nearest
    within = expected(lambda points: [row for far, row in points if far < 1])
    assert torch_cluster.radius_graph(x, 1, batch, loop, 3).tolist() == within[::-1]


def test_the_cosine_ignores_lengths(device):
    x, y = torch.tensor([[0.0, 1], [9, 1]], device=device), torch.tensor([[1.0, 0]], device=device)
    assert [torch_cluster.knn(x, y, 1, cosine=cosine)[1].item() for cosine in (False, True)] == [0, 1]


def test_searches_that_cannot_be_made_say_why(device):
    x, batch = lattice(device, [2, 2])
    with pytest.raises(ValueError, match="`batch_x` must be sorted"):
        torch_cluster.knn(x, x, 1, batch.flip(0), batch)
    with pytest.raises(ValueError, match="need both"):
        torch_cluster.radius(x, x, 1, batch)
    with pytest.raises(NotImplementedError, match="has 6 coordinates"):
        torch_cluster.knn_graph(x.repeat(1, 2), 1)


def test_cells_are_numbered_with_the_first_axis_fastest(device):
    points = torch.tensor([[0.0, 0], [11, 9], [2, 8], [2, 2], [8, 3]], device=device)
    size = torch.tensor([5.0, 5], device=device)
    assert torch_cluster.grid_cluster(points, size).tolist() == [0, 5, 3, 0, 1]
    assert torch_cluster.grid_cluster(points, size, -size, 3 * size).tolist() == [6, 13, 11, 6, 7]
    assert torch_cluster.grid_cluster(points[:, 0], size[:1]).tolist() == [0, 2, 0, 0, 1]
    assert torch_cluster.grid_cluster(points[:0], size).shape == (0,)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no torch.jit.script")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_scripted_code_calls_them(device):
    def searched(x: torch.Tensor, batch: torch.Tensor) -> list[torch.Tensor]:
        centres = torch_cluster.fps(x, batch, 0.5, random_start=False)
        return [centres, torch_cluster.radius(x, x[centres], 2.0, batch, batch[centres], 4)]

    inputs = lattice(device, [6, 4])
    torch.testing.assert_close(torch.jit.script(searched)(*inputs), searched(*inputs))
    for name in torch_cluster.__all__:
        torch.jit.script(getattr(torch_cluster, name))


def test_what_works_on_graphs_raises_when_it_is_called():
    with pytest.raises(NotImplementedError, match="does not have its `random_walk`"):
        torch_cluster.random_walk()
