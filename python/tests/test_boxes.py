"""The typed functions of jit3d.boxes: layouts, options, gradients and errors."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import jit3d
from box_support import (
    random_boxes,
    random_points,
    true_first,
    true_grid_pool,
    true_mask,
    true_nms,
    true_overlap,
    true_point_pool,
)
from jit3d import _runtime, boxes
from jit3d.points import Clouds

BOXES, POINTS = random_boxes(0, 2 * 12).reshape(2, 12, 7), random_points(1, 2 * 300).reshape(2, 300, 3)
SCORES = np.random.default_rng(2).random((2, 12), np.float32)


@pytest.fixture
def on_device(device):
    return lambda array: torch.tensor(array, device=device)


@pytest.mark.parametrize("measure", ["iou", "iof", "intersection"])
def test_overlap_in_each_layout(on_device, measure):
    function, a = getattr(boxes, measure), on_device(BOXES).requires_grad_()
    expected = true_overlap(BOXES[:, :, None], BOXES[:, None, :5], measure)
    flat, padded = a[..., [0, 1, 3, 4, 6]], torch.nn.functional.pad(a, (0, 2))
    for got, wanted in [
        (function(a, a[:, :5]), expected),
        (function(flat[1], flat[1, :5]), expected[1]),
        (function(padded[0, :, :7], padded[0, :5, :7]), expected[0]),
        (function(a, a.flip(1), dims=3, aligned=True), true_overlap(BOXES, BOXES[:, ::-1], measure, 3)),
        (function(a[0, :0], a[0]), np.zeros((0, 12))),
        (function(a[0], a[0, :0]), np.zeros((12, 0))),
    ]:
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got.cpu(), wanted, atol=1e-5)
    assert torch.equal(function(a.half(), a.half()), function(a.half().float(), a.half().float()))


def test_nms_and_its_options(on_device):
    each, scores = on_device(BOXES), on_device(SCORES)
    expected = [true_nms(BOXES[i], SCORES[i], 0.05) for i in range(2)]
    kept = boxes.nms(each[0], scores[0], 0.05)
    assert kept.dtype == torch.int64 and kept.tolist() == expected[0] and len(kept) < 12
    assert boxes.nms(each[0], scores[0], 0.05, limit=3).tolist() == expected[0][:3]
    assert boxes.nms(each[0], scores[0], 0.05, min_score=0.4).tolist() == [i for i in expected[0] if SCORES[0, i] > 0.4]
    assert boxes.nms(each[0], None, 0, groups=on_device(np.arange(12))).tolist() == list(range(12))
    upright = BOXES[0] * np.float32([1] * 6 + [0])
    assert boxes.nms(each[0], scores[0], 0.05, ignore_heading=True).tolist() == true_nms(upright, SCORES[0], 0.05)
    assert boxes.nms(each[0, :0], scores[0, :0], 0.5).shape == (0,)

    indices, counts = boxes.nms_padded(each, scores, 0.05, limit=15)
    assert counts.tolist() == [len(row) for row in expected]
    assert indices.tolist() == [row + [-1] * (15 - len(row)) for row in expected]


@pytest.mark.parametrize("threshold", [0.7, 0.9])
def test_nms_keeps_a_box_at_the_threshold(on_device, threshold):
    pair = on_device([[0, 0, 0, 10, 1, 1, 0], [0, 0, 0, 10 * threshold, 1, 1, 0]])
    assert boxes.nms(pair, None, threshold).tolist() == [0, 1]


def test_nms_tells_groups_apart_by_all_their_bits(on_device):
    groups = on_device([0, 2**32, 2**32, -(2**40)])
    assert boxes.nms(on_device([[1.0] * 7] * 4), None, 0.5, groups=groups).tolist() == [0, 1, 3]


def test_counts_that_leave_points_out_are_an_error(on_device):
    clouds = Clouds.from_counts(on_device([2]))
    with pytest.raises(ValueError, match="offsets"):
        boxes.points_in_boxes(on_device(POINTS[0]), on_device(BOXES[:1]), clouds=clouds)
        jit3d.check()


def test_points_in_boxes_in_each_layout(on_device):
    points, each = on_device(POINTS), on_device(BOXES)
    first, mask = (np.stack(list(map(truth, POINTS, BOXES))) for truth in (true_first, true_mask))
    stacked = {"points": points.flatten(0, 1), "boxes": each, "clouds": Clouds.from_counts(torch.tensor([300, 300]))}
    assert boxes.points_in_boxes(points, each).tolist() == first.tolist()
    assert boxes.points_in_boxes(points[1], each[1]).tolist() == first[1].tolist()
    assert boxes.points_in_boxes(**stacked).tolist() == first.ravel().tolist()
    assert boxes.points_in_boxes(points, each[:, :0]).unique().tolist() == [-1]
    assert boxes.points_in_boxes_mask(points, each).tolist() == mask.tolist()
    assert boxes.points_in_boxes_mask(**stacked).tolist() == np.concatenate(mask, 1).tolist()
    assert boxes.points_in_boxes_mask(points[0, :0], each[0]).shape == (12, 0)
    assert boxes.points_in_boxes_mask(points[0], each[0, :0]).shape == (0, 300)


@pytest.mark.parametrize("reduce", ["max", "mean"])
def test_grid_pooling_and_its_gradient(on_device, reduce):
    features = on_device(np.random.default_rng(3).normal(size=(2, 300, 5)).astype(np.float32)).requires_grad_()
    got = boxes.roi_grid_pool(on_device(POINTS), features, on_device(BOXES), (3, 1, 2), reduce=reduce, max_points=2)
    expected = torch.stack([true_grid_pool(POINTS[i], features[i], BOXES[i], (3, 1, 2), reduce, 2) for i in range(2)])
    torch.testing.assert_close(got, expected)
    upstream = torch.rand_like(got)
    torch.testing.assert_close(*[torch.autograd.grad(each, features, upstream)[0] for each in (got, expected)])

    alone = boxes.roi_grid_pool(on_device(POINTS[0, :0]), features[0, :0].half(), on_device(BOXES[0]), 2, reduce=reduce)
    assert alone.shape == (12, 2, 2, 2, 5) and alone.dtype == torch.float16 and not alone.any()


def test_point_pooling_repeats_too_few_points_and_zeroes_an_empty_box(on_device):
    rois, features = BOXES[0].copy(), POINTS[1, :, :2]
    rois[4, 2] = 100
    pooled, indices, counts = boxes.roi_point_pool(on_device(POINTS[0]), on_device(features), on_device(rois), 8)
    assert np.array_equal(pooled.cpu(), true_point_pool(POINTS[0], features, rois, 8))
    assert counts.tolist() == true_mask(POINTS[0], rois).sum(1).clip(max=8).tolist()
    assert indices[4].tolist() == [-1] * 8 and torch.equal(on_device(POINTS[0])[indices[0]], pooled[0, :, :3])


def test_a_wrong_argument_is_named(on_device):
    each, points = on_device(BOXES[0]), on_device(POINTS[0])
    too_long = Clouds(torch.tensor([0, 2**32]))
    for name, error, call in [
        ("a", TypeError, lambda: boxes.iou(BOXES[0], each)),
        ("b", TypeError, lambda: boxes.iou(each, each.double())),
        ("a", ValueError, lambda: boxes.iou(each[:, :6], each)),
        ("b", ValueError, lambda: boxes.iou(each, each[:, :5])),
        ("b", ValueError, lambda: boxes.iou(each, each[:3], aligned=True)),
        ("dims", ValueError, lambda: boxes.iou(each[:, :5], each[:, :5], dims=3)),
        ("boxes", ValueError, lambda: boxes.nms(each[None], None, 0.5)),
        ("scores", ValueError, lambda: boxes.nms(each, each[:5, 0], 0.5)),
        ("threshold", ValueError, lambda: boxes.nms(each, None, -0.1)),
        ("min_score", ValueError, lambda: boxes.nms(each, None, 0.5, min_score=0.1)),
        ("boxes", ValueError, lambda: boxes.points_in_boxes(points, each[None])),
        (
            "offsets",
            ValueError,
            lambda: boxes.points_in_boxes(points, each[None], clouds=too_long),
        ),
        ("features", ValueError, lambda: boxes.roi_grid_pool(points, points[:9], each, 2)),
        ("reduce", ValueError, lambda: boxes.roi_grid_pool(points, points, each, 2, reduce="avg")),
        ("grid", ValueError, lambda: boxes.roi_grid_pool(points, points, each, 257)),
        ("samples", ValueError, lambda: boxes.roi_point_pool(points, points, each, 0)),
    ]:
        with pytest.raises(error, match=f"`{name}`"):
            call()
            jit3d.check()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_loader_needs_no_backend_and_no_compiler(monkeypatch):
    def work(_):
        each, points = torch.tensor(BOXES[0]), torch.tensor(POINTS[0])
        return boxes.iou(each, each), boxes.points_in_boxes(points, each), len(_runtime._devices)

    monkeypatch.delenv("JIT3D_BACKEND", raising=False)
    monkeypatch.setenv("PATH", "")
    [(iou, first, contexts)] = DataLoader([0], num_workers=1, collate_fn=work, multiprocessing_context="fork")
    assert iou.diagonal().eq(1).all() and first.tolist() == true_first(POINTS[0], BOXES[0]).tolist() and contexts == 0
