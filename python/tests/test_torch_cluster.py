"""The stand-in for torch_cluster, against searches by brute force."""

import pytest
import torch

from jit3d.extensions import torch_cluster


def test_cells_are_numbered_with_the_first_axis_fastest(device):
    points = torch.tensor([[0.0, 0], [11, 9], [2, 8], [2, 2], [8, 3]], device=device)
    size = torch.tensor([5.0, 5], device=device)
    assert torch_cluster.grid_cluster(points, size).tolist() == [0, 5, 3, 0, 1]
    assert torch_cluster.grid_cluster(points, size, -size, 3 * size).tolist() == [6, 13, 11, 6, 7]
    assert torch_cluster.grid_cluster(points[:, 0], size[:1]).tolist() == [0, 2, 0, 0, 1]
    assert torch_cluster.grid_cluster(points[:0], size).shape == (0,)


def test_what_works_on_graphs_raises_when_it_is_called():
    with pytest.raises(NotImplementedError, match="does not have its `random_walk`"):
        torch_cluster.random_walk()
