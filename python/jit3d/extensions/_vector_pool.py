"""The four functions of `pointnet2_stack_cuda` behind PV-RCNN++'s vector pooling.

Two of them fill a buffer and tell how much they needed. Their callers try again if that was more than it holds.
"""

import torch
from torch import Tensor

from .._checks import FLOATS, require
from ..points import Clouds, PointIndex, Segments, gather, group_ranks, three_nn
from ._outputs import store
from ._whole_regions import Pairs, pairs_within, ranks_in_runs

_BALL, _FIRST_POINT = 1, 1  # of `neighbor_type` and `pooling_type`, whose 0 is the cube and the mean
_MOST_LOCAL_NEIGHBOURS = 1000


def _pairs(
    xyz: Tensor, counts: Tensor, new_xyz: Tensor, new_counts: Tensor, distance: float, shape: int, most: int | None
) -> Pairs:
    index, queries = PointIndex(xyz, Clouds.from_counts(counts)), Clouds.from_counts(new_counts)
    return pairs_within(index, new_xyz, queries, distance, "closed_ball" if shape == _BALL else "closed_cube", most)


def query_stacked_local_neighbor_idxs_wrapper_stack(
    xyz: Tensor,
    counts: Tensor,
    new_xyz: Tensor,
    new_counts: Tensor,
    neighbours: Tensor,
    start_len: Tensor,
    total: Tensor,
    average_length: int,
    distance: float,
    nsample: int,
    neighbor_type: int,
) -> None:
    most = min(nsample, _MOST_LOCAL_NEIGHBOURS) if nsample > 0 else _MOST_LOCAL_NEIGHBOURS
    queries, rows = _pairs(xyz, counts, new_xyz, new_counts, distance, neighbor_type, most)
    offsets = torch.searchsorted(queries, torch.arange(len(new_xyz) + 1, device=queries.device))
    store("start_len", start_len, torch.stack([offsets[:-1], offsets.diff()], 1))
    store("cumsum", total, offsets[-1:])
    neighbours[: len(rows)] = rows[: len(neighbours)]


def query_three_nn_by_stacked_local_idxs_wrapper_stack(
    xyz: Tensor,
    new_xyz: Tensor,
    centres: Tensor,
    idx: Tensor,
    dist2: Tensor,
    neighbours: Tensor,
    start_len: Tensor,
    m: int,
    cells: int,
) -> None:
    """Each query's list, as the function above left it, is a cloud of its own. The nearest fills spare places."""
    require("new_xyz_grid_centers", centres, shape=(m, cells, 3))
    if not m:
        return
    places, distances = three_nn(
        gather(xyz, neighbours),
        centres.flatten(0, 1),
        clouds=Clouds.from_counts(start_len[:, 1]),
        query_clouds=Clouds(torch.arange(m + 1, device=xyz.device) * cells),
    )
    rows, is_found = torch.nn.functional.pad(neighbours, (0, 1), value=-1)[places], places >= 0
    store("new_xyz_grid_idxs", idx, rows.where(is_found, rows[:, :1]))
    store("new_xyz_grid_dist2", dist2, distances.where(is_found, distances[:, :1]))


def _cells_of(steps: Tensor, grid: tuple[int, int, int], distance: float) -> Tensor:
    """As in the original, only the flat number is clamped: a point on a far face is in the next line of cells."""
    cell_size = (2 * torch.tensor(distance, dtype=torch.float32) / torch.tensor(grid)).to(steps.device)
    x, y, z = ((steps + distance) / cell_size).floor().long().unbind(1)
    return ((x * grid[1] + y) * grid[2] + z).clamp(0, grid[0] * grid[1] * grid[2] - 1)


def vector_pool_wrapper(
    xyz: Tensor,
    counts: Tensor,
    features: Tensor,
    new_xyz: Tensor,
    new_counts: Tensor,
    new_features: Tensor,
    new_local_xyz: Tensor,
    cell_counts: Tensor,
    members: Tensor,
    grid_x: int,
    grid_y: int,
    grid_z: int,
    distance: float,
    use_xyz: bool,
    capacity: int,
    nsample: int,
    neighbor_type: int,
    pooling_type: int,
) -> int:
    """Writes each cell's sums, which the caller divides, and lists its `members` as row, query and cell."""
    require("support_features", features, dtype=FLOATS, shape=(len(xyz), "C"))
    cells, takes_first = grid_x * grid_y * grid_z, pooling_type == _FIRST_POINT
    most = nsample if nsample > 0 and not takes_first else None
    queries, rows = _pairs(xyz, counts, new_xyz, new_counts, distance, neighbor_type, most)
    steps = xyz[rows].float() - new_xyz[queries].float()
    slots = queries * cells + _cells_of(steps, (grid_x, grid_y, grid_z), distance)
    if takes_first:
        kept = (group_ranks(slots) == 0).nonzero().flatten()
        kept = kept[ranks_in_runs(queries[kept]) < nsample] if nsample > 0 else kept
        rows, steps, slots = rows[kept], steps[kept], slots[kept]
    if len(rows) > capacity:
        return len(rows)

    members[: len(rows)] = torch.stack([rows, slots // cells, slots % cells], 1)
    by_slot = Segments.from_index(slots, len(new_xyz) * cells)
    blocks = features.unflatten(1, (-1, new_features.shape[1] // cells))
    folded = blocks[:, -1] if takes_first else blocks.sum(1)  # the original writes each block over the one before
    store("new_features", new_features, Segments(by_slot.offsets, rows[by_slot.order]).reduce(folded.detach()))
    store("point_cnt_of_grid", cell_counts, by_slot.counts)
    if use_xyz:
        store("new_local_xyz", new_local_xyz, by_slot.reduce(steps))
    return len(rows)


def vector_pool_grad_wrapper(grad_out: Tensor, cell_counts: Tensor, members: Tensor, grad_features: Tensor) -> None:
    cells = cell_counts.shape[1]
    shares = grad_out.unflatten(1, (cells, -1)) / cell_counts.clamp(min=1)[..., None]
    rows, queries, own_cells = members.long().unbind(1)
    by_row = Segments.from_index(rows, len(grad_features))
    sums = Segments(by_row.offsets, (queries * cells + own_cells)[by_row.order]).reduce(shares.detach().flatten(0, 1))
    store("grad_support_features", grad_features, sums.repeat(1, grad_features.shape[1] // sums.shape[1]))
