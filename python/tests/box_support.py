"""Boxes for the tests, and their geometry in float64: by Shapely for areas, and by NumPy for points."""

import numpy as np
import pytest

shapely = pytest.importorskip("shapely")


def random_boxes(seed, count, spread=4.0):
    uniform = np.random.default_rng(seed).uniform
    low, high = [-spread, -spread, -1, 0.5, 0.5, 0.5, -7], [spread, spread, 1, 5, 3, 3, 7]
    return uniform(low, high, (count, 7)).astype(np.float32)


def random_points(seed, count, spread=5.0):
    return np.random.default_rng(seed).uniform([-spread, -spread, -2], [spread, spread, 2], (count, 3)).astype("f4")


def polygons(boxes, origins):
    x, y, _, length, width, _, heading = np.moveaxis(boxes.astype(np.float64), -1, 0)[..., None]
    corners = (length * [1, -1, -1, 1] + 1j * width * [1, 1, -1, -1]) / 2 * np.exp(1j * heading)
    corners += (x - origins[..., :1]) + 1j * (y - origins[..., 1:2])
    return shapely.polygons(np.stack([corners.real, corners.imag], -1))


def true_overlap(a, b, measure="iou", dims=2):
    """Of boxes that broadcast. A fixed grid makes Shapely's clipping robust where edges coincide."""
    a, b = np.broadcast_arrays(a.astype(np.float64), b.astype(np.float64))
    shared = shapely.area(shapely.intersection(polygons(a, a), polygons(b, a), grid_size=1e-11))
    if dims == 3:
        top, bottom = ([box[..., 2] + sign * box[..., 5] / 2 for box in (a, b)] for sign in (1, -1))
        shared = shared * np.maximum(np.minimum(*top) - np.maximum(*bottom), 0)
    own, other = (box[..., 3 : 3 + dims].prod(-1) for box in (a, b))
    return shared / {"iou": own + other - shared, "iof": own, "intersection": 1}[measure]


def true_nms(boxes, scores, threshold, groups=None):
    conflicts = true_overlap(boxes[:, None], boxes[None]) > threshold
    if groups is not None:
        conflicts &= groups[:, None] == groups[None]
    kept = []
    for index in np.argsort(-scores, kind="stable").tolist():
        if not conflicts[index, kept].any():
            kept.append(index)
    return kept


def in_frames(points, boxes):
    """[T, N, 3]: each point as each box sees it."""
    offsets = points.astype(np.float64)[None] - boxes[:, None, :3]
    turned = (offsets[..., 0] + 1j * offsets[..., 1]) * np.exp(-1j * boxes[:, None, 6].astype(np.float64))
    return np.stack([turned.real, turned.imag, offsets[..., 2]], -1)


def true_mask(points, boxes, margin=0.0):
    return (np.abs(in_frames(points, boxes)) < boxes[:, None, 3:6] / 2 + np.array([margin, margin, 0])).all(-1)


def true_first(points, boxes, margin=0.0):
    mask = true_mask(points, boxes, margin)
    return np.where(mask.any(0), mask.argmax(0), -1)


def true_grid_pool(points, features, boxes, grid, reduce, max_points):
    """From torch's own operators on `features`, so that it has a gradient."""
    cells = ((in_frames(points, boxes) / boxes[:, None, 3:6] + 0.5) * grid).astype(int)
    members = {}
    for box, row in zip(*true_mask(points, boxes).nonzero(), strict=True):
        members.setdefault((box, *cells[box, row]), []).append(row)
    pooled = features.new_zeros(len(boxes), *grid, features.shape[1])
    for cell, rows in members.items():
        taken = features[rows[:max_points]]
        pooled[cell] = taken.max(0).values if reduce == "max" else taken.mean(0)
    return pooled


def true_point_pool(points, features, boxes, samples):
    rows = np.concatenate([points, features], 1)
    pooled = [np.resize(rows[held], (samples, rows.shape[1])) for held in true_mask(points, boxes)]
    return np.stack(pooled)  # resizing nothing gives zeros
