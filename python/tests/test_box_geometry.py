"""The operators on boxes where geometry is fragile, both as native code and as kernels."""

import subprocess

import numpy as np
import pytest
import torch

from box_support import random_boxes, random_points, true_first, true_mask, true_nms, true_overlap
from conftest import CHECKOUT
from jit3d import ops

CAR = np.array([0, 0, 0, 4, 2, 1.5, 0], np.float32)


@pytest.fixture(params=["native", "kernels"])
def run(request, tmp_path):
    """Gives one result of an operator. CPU tensors never reach a kernel, so those run through the command."""

    def native(operator, result, **arguments):
        values = {name: torch.tensor(each) if np.ndim(each) else each for name, each in arguments.items()}
        results = getattr(ops, operator)(**values, **({result: True} if operator == "points_in_boxes" else {}))
        return getattr(results, result, results).numpy()

    def kernels(operator, result, **arguments):
        for name, value in arguments.items():
            if np.ndim(value):
                np.save(tmp_path / name, value)
                arguments[name] = f"{name}.npy"
        command = [CHECKOUT / "build/jit3d", "run", operator, *(f"{name}={each}" for name, each in arguments.items())]
        finished = subprocess.run([*command, f"{result}=result.npy"], cwd=tmp_path, capture_output=True, text=True)
        if finished.returncode:
            raise ValueError(finished.stderr)
        return np.load(tmp_path / "result.npy")

    return native if request.param == "native" else kernels


def changed(boxes, **columns):
    boxes = np.array(boxes, np.float32)
    for name, values in columns.items():
        boxes[..., ["x", "y", "z", "length", "width", "height", "heading"].index(name)] = values
    return boxes


def fragile_pairs():
    boxes, others, random = random_boxes(0, 100), random_boxes(1, 100, spread=2), np.random.default_rng(2)
    x, y, _, length, width, _, heading = boxes.T
    tiny = 10.0 ** random.uniform(-8, -2, 100) * random.choice([-1, 1], 100)
    far = np.array([1e5, -3e4, 50, 0, 0, 0, 0], np.float32)
    needles = changed(boxes, length=20, width=0.2)
    return {
        "any": (boxes, others),
        "nearly parallel": (boxes, changed(boxes, heading=heading + tiny)),
        "nearly in place": (boxes, changed(boxes, x=x + tiny)),
        "quarter turns": (boxes, changed(boxes, heading=heading + np.pi / 2 * random.integers(-8, 8, 100))),
        "the same, turned": (boxes, changed(boxes, length=width, width=length, heading=heading + np.pi / 2)),
        "end to end": (boxes, changed(boxes, x=x + length * np.cos(heading), y=y + length * np.sin(heading))),
        "sharing two sides": (boxes, changed(boxes, x=x + 0.3 * np.cos(heading), y=y + 0.3 * np.sin(heading))),
        "far away": (boxes + far, others + far),
        "many turns": (changed(boxes, heading=heading * 1e6), others),
        "a speck in a field": (changed(boxes, length=0.01, width=0.02), changed(others, length=300, width=200)),
        "needles": (needles, changed(needles, heading=heading + 10 * tiny)),
    }


@pytest.mark.parametrize(("measure", "dims"), [("iou", 2), ("iou", 3), ("iof", 2), ("intersection", 3)])
def test_overlap_is_shapelys(run, measure, dims):
    families = fragile_pairs()
    a, b = (np.concatenate(side) for side in zip(*families.values(), strict=True))
    got = run("box_overlap_aligned", "overlap", a=a, b=b, measure=measure, dims=dims)
    scale = a[:, 3:6].prod(1) if measure == "intersection" else 1
    errors = np.abs(got - true_overlap(a, b, measure, dims)) / scale
    for name, error in zip(families, errors.reshape(len(families), -1).max(1), strict=True):
        assert error < (1e-5 if name == "needles" else 2e-6), name  # a heading's rounding counts by length over width
    assert got.min() >= 0 and (measure == "intersection" or got.max() <= 1)


@pytest.mark.parametrize("dims", [2, 3])
def test_equal_boxes_give_exactly_one_and_separate_ones_exactly_zero(run, dims):
    boxes = random_boxes(3, 70)
    got = run("box_overlap", "overlap", a=boxes[None], b=boxes[None], dims=dims)[0]
    expected = true_overlap(boxes[:, None], boxes[None], dims=dims)
    assert (got.diagonal() == 1).all() and np.array_equal(got == 0, expected == 0)
    np.testing.assert_allclose(got, expected, atol=2e-6)


def test_touching_and_empty_boxes_overlap_nothing(run):
    touching = [changed(CAR, x=4), changed(CAR, y=-2, x=1), changed(CAR, x=4, y=2), changed(CAR, z=1.5)]
    empty = [CAR * 0, changed(CAR, width=0), changed(CAR, length=-4, width=-2), changed(CAR, height=-1)]
    broken = [np.where(np.arange(7) == column, value, CAR) for column in range(7) for value in (np.nan, np.inf, 1e30)]
    boxes = np.array([CAR, *touching, *empty, *broken], np.float32)[None]
    for measure in "iou", "iof":
        got = run("box_overlap", "overlap", a=boxes, b=boxes, dims=3, measure=measure)[0]
        assert got[0].tolist() == got[:, 0].tolist() == [1] + [0] * (len(got) - 1)
        assert not got[1 + len(touching) :].any()


def suppress(run, boxes, **arguments):
    batched = {name: each[None] if np.ndim(each) else each for name, each in arguments.items()}
    kept = run("box_nms", "kept", boxes=boxes[None], **{"limit": len(boxes)} | batched)[0]
    return kept[kept >= 0].tolist()


@pytest.mark.parametrize("threshold", [0, 0.1, 0.5])
def test_nms_is_greedy_and_the_lowest_index_wins_a_tie(run, threshold):
    boxes, random = random_boxes(4, 100, spread=6), np.random.default_rng(5)
    scores, groups = (
        random.choice(np.float32([-1, -0.0, 0, 0.5, np.inf]), 100),
        random.integers(2, size=100, dtype="i4"),
    )
    kept = suppress(run, boxes, scores=scores, groups=groups, threshold=threshold)
    assert kept == true_nms(boxes, scores, threshold, groups)


def test_nms_follows_a_chain_through_every_chunk(run):
    chain = changed(np.tile(CAR, (9300, 1)), x=np.arange(9300) * 1.5)  # only neighbours overlap by over 0.4
    assert suppress(run, chain, threshold=0.4, limit=600) == list(range(0, 1200, 2))
    # With the first box twice, each chunk's first box falls to the latest of thousands of survivors.
    assert suppress(run, chain[[0, *range(9300)]], threshold=0.4) == [0, *range(3, 9301, 2)]


def test_nms_of_degenerate_boxes_and_scores(run):
    halves = np.stack([CAR, changed(CAR, length=2), CAR])
    assert suppress(run, halves, threshold=0.5) == [0, 1]
    assert suppress(run, halves, threshold=1) == [0, 1, 2]
    assert suppress(run, halves, threshold=0, scores=np.float32([np.nan, -np.inf, -5])) == [2]
    assert suppress(run, np.stack([CAR * 0, CAR * np.nan, CAR, CAR * 0]), threshold=0) == [0, 1, 2, 3]
    assert suppress(run, halves[:0], threshold=0.5, scores=np.float32([]), limit=2) == []


def test_points_in_boxes_far_from_the_origin_and_among_outliers(run):
    shift = np.float32([3000, -2000, 10])
    points, boxes = random_points(6, 500) + shift, random_boxes(7, 40) + np.pad(shift, (0, 4))
    points[::50], points[1::50, 0], points[2::50, 1], boxes[3, 6], boxes[5, 0] = np.nan, np.inf, -1e30, np.nan, np.inf
    with np.errstate(invalid="ignore"):
        expected = true_mask(points, boxes, 0.01)
    assert np.array_equal(run("points_in_boxes", "mask", points=points, boxes=boxes[None], margin=0.01), expected)


def test_a_box_holds_its_top_and_bottom_but_not_its_sides(run):
    points = np.float32([[0, 0, 0.75], [0, 0, -0.75], [2, 0, 0], [0, -1, 0], [0, 0, 1.5]])
    for options, expected in [
        ({}, [0, 0, -1, -1, -1]),
        ({"margin": 1e-5}, [0, 0, 0, 0, -1]),
        ({"z_is_bottom": 1}, [0, -1, -1, -1, 0]),
    ]:
        assert run("points_in_boxes", "first", points=points, boxes=CAR[None, None], **options).tolist() == expected


def test_stacked_samples_may_be_empty_but_their_offsets_must_rise(run):
    points, boxes = random_points(8, 90), random_boxes(9, 4 * 9).reshape(4, 9, 7)
    first = run("points_in_boxes", "first", points=points, boxes=boxes, offsets=np.int32([0, 0, 50, 50, 90]))
    assert first.tolist() == [*true_first(points[:50], boxes[1]), *true_first(points[50:], boxes[3])]
    for wrong in (
        [0, 60, 50, 70, 90],
        [0, 10, 20, 30, 91],
        [0, 10, 20, 30, 89],
        [1, 10, 20, 30, 90],
        [-1, 10, 20, 30, 90],
    ):
        with pytest.raises(ValueError, match="of `offsets` is"):
            run("points_in_boxes", "first", points=points, boxes=boxes, offsets=np.int32(wrong))
    with pytest.raises(ValueError, match="cannot share 90 `points` equally"):
        run("points_in_boxes", "first", points=points, boxes=boxes)


def test_a_cells_maximum_is_its_first_and_nan_beats_every_number(run):
    features = np.float32([[0, 1, -np.inf], [2, np.nan, -np.inf], [2, np.nan, -np.inf], [9, 9, 9]])
    scene = {"points": np.zeros((4, 3), np.float32), "boxes": CAR[None, None], "features": features}
    assert run("roi_grid_pool", "argmax", **scene, grid="1x1x1", max_points=3).ravel().tolist() == [1, 1, 0]
