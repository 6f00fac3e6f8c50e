"""The stand-ins for boxes, BEV pooling and in-group ranks, called as their projects call them."""

import numpy as np
import pytest
import torch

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
from jit3d.extensions import (
    bev_pool_ext,
    ingroup_inds_cuda,
    iou3d_nms_cuda,
    mmcv_ext,
    roiaware_pool3d_cuda,
    roipoint_pool3d_cuda,
)

BOXES, POINTS = random_boxes(0, 20), random_points(1, 1000)
ON_BOTTOMS = BOXES - np.outer(BOXES[:, 5] / 2, np.arange(7) == 2).astype(np.float32)
UPRIGHT = BOXES * np.float32([1] * 6 + [0])
FLAT = BOXES[:, [0, 1, 3, 4, 6]]
IN_ORDER = -np.arange(20.0)


@pytest.fixture
def written(device):
    """Calls a function with arrays and then an output of the expected shape, and compares."""

    def check(function, inputs, expected, device=device, **keywords):
        output = torch.full(expected.shape, 7, dtype=torch.float32 if expected.dtype.kind == "f" else torch.int32)
        function(*[torch.tensor(each, device=device) for each in inputs], output := output.to(device), **keywords)
        np.testing.assert_allclose(output.cpu(), expected, atol=1e-5)

    return check


def test_overlaps(written):
    pairs, rows = (BOXES[:, None], BOXES[None, :6]), (BOXES[:10], BOXES[10:])
    for function in iou3d_nms_cuda.boxes_overlap_bev_gpu, mmcv_ext.iou3d_boxes_overlap_bev_forward:
        written(function, (BOXES, BOXES[:6]), true_overlap(*pairs, "intersection"))
    for function in iou3d_nms_cuda.boxes_aligned_overlap_bev_gpu, iou3d_nms_cuda.paired_boxes_overlap_bev_gpu:
        written(function, rows, true_overlap(*rows, "intersection")[:, None])
    written(iou3d_nms_cuda.boxes_iou_bev_gpu, (BOXES, BOXES[:6]), true_overlap(*pairs))
    written(iou3d_nms_cuda.boxes_iou_bev_cpu, (BOXES, BOXES[:6]), true_overlap(*pairs), "cpu")
    written(iou3d_nms_cuda.boxes_aligned_iou_bev_cpu, rows, true_overlap(*rows)[:, None], "cpu")
    written(mmcv_ext.box_iou_rotated, (FLAT, FLAT[:6]), true_overlap(*pairs).ravel(), mode_flag=0, aligned=False)
    written(mmcv_ext.box_iou_rotated, (FLAT[:10], FLAT[10:]), true_overlap(*rows, "iof"), mode_flag=1, aligned=True)
    with pytest.raises(ValueError, match=r"`ans_iou` has shape \[20\], but must hold \[20, 20\]"):
        written(iou3d_nms_cuda.boxes_iou_bev_gpu, (BOXES, BOXES), IN_ORDER)


@pytest.mark.parametrize(
    ("openpcdet", "mmcv", "as_seen"),
    [("nms_gpu", "iou3d_nms3d_forward", BOXES), ("nms_normal_gpu", "iou3d_nms3d_normal_forward", UPRIGHT)],
)
def test_nms_of_sorted_boxes(device, openpcdet, mmcv, as_seen):
    boxes, expected = torch.tensor(BOXES, device=device), true_nms(as_seen, IN_ORDER, 0.1)
    keep = torch.empty(20, dtype=torch.int64)
    assert keep[: getattr(iou3d_nms_cuda, openpcdet)(boxes, keep, 0.1)].tolist() == expected
    keep, count = boxes.new_zeros(20, dtype=torch.int64), boxes.new_zeros((), dtype=torch.int64)
    getattr(mmcv_ext, mmcv)(boxes, keep, count, nms_overlap_thresh=0.1)
    assert keep[:count].tolist() == expected


def test_mmcvs_nms_rotated_takes_no_notice_of_labels(device):
    labels = torch.arange(20, device=device)
    dets, order = torch.cat([torch.tensor(FLAT, device=device), labels[:, None]], 1), labels.flip(0)
    kept = mmcv_ext.nms_rotated(dets, labels.float(), order, dets[order], labels, 0.1, True)
    assert kept.tolist() == true_nms(BOXES, -IN_ORDER, 0.1)


@pytest.mark.parametrize("offset", [0, 1])
def test_mmcvs_nms_of_corners(device, offset):
    corners = np.hstack([FLAT[:, :2] - FLAT[:, 2:4] / 2, FLAT[:, :2] + FLAT[:, 2:4] / 2 - offset])
    boxes, scores = torch.tensor(corners, device=device), torch.arange(20.0, device=device)
    assert mmcv_ext.nms(boxes, scores, iou_threshold=0.1, offset=offset).tolist() == true_nms(UPRIGHT, -IN_ORDER, 0.1)
    backwards = boxes.new_tensor([[0, 0, 4, 4], [4, 4, 0, 0]])
    assert mmcv_ext.nms(backwards, scores[:2], iou_threshold=0.1, offset=offset).tolist() == [1, 0]


@pytest.mark.parametrize("count", [0, 2, 5, 12])
def test_mmcvs_sorted_vertices_enclose_their_polygon(device, count):
    places = torch.randperm(24, device=device)
    angles = places * (2 * np.pi / max(count, 1))
    vertices, mask = torch.stack([angles.cos(), angles.sin()], 1), places < count
    order = mmcv_ext.diff_iou_rotated_sort_vertices_forward(vertices[None, None], mask[None, None], mask.sum())
    x, y = vertices[order[0, 0]].T
    area = (x[:-1] * y[1:] - y[:-1] * x[1:]).sum() / 2
    assert area.item() == pytest.approx(count / 2 * np.sin(2 * np.pi / max(count, 1)), abs=1e-5)


def test_each_project_has_its_own_rule_for_points_in_boxes(written):
    first, mask, wider = true_first(POINTS, BOXES), true_mask(POINTS, BOXES), true_mask(POINTS, BOXES, 0.01)
    assert wider.sum() > mask.sum()
    written(roiaware_pool3d_cuda.points_in_boxes_gpu, (BOXES[None], POINTS[None]), first[None])
    written(roiaware_pool3d_cuda.points_in_boxes_cpu, (BOXES, POINTS), wider, "cpu")
    written(mmcv_ext.points_in_boxes_part_forward, (ON_BOTTOMS[None], POINTS[None]), first[None])
    written(mmcv_ext.points_in_boxes_all_forward, (ON_BOTTOMS[None], POINTS[None]), mask.T[None])
    written(mmcv_ext.points_in_boxes_cpu_forward, (ON_BOTTOMS, POINTS), mask, "cpu")


@pytest.mark.parametrize(
    ("forward", "backward", "rois", "method"),
    [
        (roiaware_pool3d_cuda.forward, roiaware_pool3d_cuda.backward, BOXES, 0),
        (mmcv_ext.roiaware_pool3d_forward, mmcv_ext.roiaware_pool3d_backward, ON_BOTTOMS, 1),
    ],
)
def test_roi_aware_pooling(device, forward, backward, rois, method):
    features, grid = torch.randn(1000, 4, device=device, requires_grad=True), (2, 1, 3)
    rois, points = torch.tensor(rois, device=device), torch.tensor(POINTS, device=device)
    pooled, gradient = torch.zeros(20, *grid, 4, device=device), torch.zeros_like(features)
    argmax, lists = pooled.int(), pooled.int()
    forward(rois, points, features, argmax, lists, pooled, method)
    rois.zero_()
    backward(lists, argmax, upstream := torch.rand_like(pooled), gradient, method)
    expected = true_grid_pool(POINTS, features, BOXES, grid, ["max", "mean"][method], max_points=3)
    torch.testing.assert_close(pooled, expected)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, features, upstream)[0])
    with pytest.raises(ValueError, match="`pts_idx_of_voxels`"):
        backward(lists.clone(), argmax, upstream, gradient, method)


@pytest.mark.parametrize(
    ("forward", "rois"), [(roipoint_pool3d_cuda.forward, BOXES), (mmcv_ext.roipoint_pool3d_forward, ON_BOTTOMS)]
)
def test_roi_point_pooling(device, forward, rois):
    points, features = POINTS[:100], POINTS[100:200, :2]
    pooled, is_empty = torch.zeros(1, 20, 4, 5, device=device), torch.zeros(1, 20, dtype=torch.int32, device=device)
    forward(*[torch.tensor(each[None], device=device) for each in (points, rois, features)], pooled, is_empty)
    assert np.array_equal(pooled[0].cpu(), true_point_pool(points, features, BOXES, 4))
    assert is_empty.any() and is_empty[0].tolist() == (~true_mask(points, BOXES).any(1)).tolist()


def test_bev_pooling_takes_lengths_before_starts(device):
    features = torch.rand(5, 8, device=device)
    cells = torch.tensor([[0, 1, 0, 0]] * 2 + [[2, 0, 0, 1]] * 3, dtype=torch.int32, device=device)
    intervals, grid = (cells.new_tensor([2, 3]), cells.new_tensor([0, 2])), (2, torch.tensor(1), torch.tensor(3.0), 2)
    pooled = bev_pool_ext.bev_pool_forward(features, cells, *intervals, *grid)
    x, y, z, batch = cells.long().T
    torch.testing.assert_close(pooled, features.new_zeros(2, 1, 3, 2, 8).index_put((batch, z, x, y), features, True))
    assert torch.equal(bev_pool_ext.bev_pool_backward(pooled, cells, *intervals, *grid), pooled[batch, z, x, y])


def test_in_group_ranks(device):
    groups = torch.tensor([4, 0, 4, 4, 9, 0], device=device)
    ingroup_inds_cuda.forward(groups, ranks := torch.full_like(groups, -1))
    assert ranks.tolist() == [0, 0, 1, 2, 0, 1]


@pytest.mark.parametrize(("target", "weight"), [([0, 3, 2, 1], []), ([0, 2, 2, 1], [0.5, 2, 3])])
def test_the_focal_loss_of_mmcv(device, target, weight):
    target, weight = torch.tensor(target, device=device), torch.tensor(weight, device=device)
    scores = torch.tensor([[0.3, -1, 2], [0, 60, -60], [5, -3, -60], [1, 60, 0.5]], device=device)
    exact, truth = scores.double().requires_grad_(), torch.nn.functional.one_hot(target, 4)[:, :3].double()
    entropy = torch.nn.functional.binary_cross_entropy_with_logits(exact, truth, reduction="none")
    expected = entropy * (truth - exact.sigmoid()) ** 2 * (0.75 - 0.5 * truth)
    expected = expected * weight[target, None] if len(weight) else expected
    loss, gradient = torch.empty_like(scores), torch.empty_like(scores)
    mmcv_ext.sigmoid_focal_loss_forward(scores, target, weight, loss, gamma=2.0, alpha=0.25)
    mmcv_ext.sigmoid_focal_loss_backward(scores, target, weight, gradient, gamma=2.0, alpha=0.25)
    torch.testing.assert_close(loss, expected.float())
    torch.testing.assert_close(gradient, torch.autograd.grad(expected.sum(), exact)[0].float())
