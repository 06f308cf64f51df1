"""`nms_rotated` against a plain loop over shapely's overlaps."""

import numpy as np
import pytest

import perceptops
from lidar_reference import cars, kept_rows
from sample_calls import assert_same, samples

pytest.importorskip("shapely")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def nms_rotated(request):
    def on_gpu(boxes, scores, **options):
        torch = pytest.importorskip("torch")
        found = perceptops.nms_rotated(torch.tensor(boxes).cuda(), torch.tensor(scores).cuda(), **options)
        assert_same([x.cpu() for x in found], expected := perceptops.nms_rotated(boxes, scores, **options))
        return expected

    return perceptops.nms_rotated if request.param == "cpu" else on_gpu


def random_options(rng, count):
    def sometimes(value, otherwise=None):
        return value if rng.random() < 0.3 else otherwise

    return {
        "overlap": str(rng.choice(["iou", "iou3d", "probiou"])),
        "greedy": sometimes(False, True),
        "num_boxes": sometimes(int(rng.integers(count))),
        "score_threshold": sometimes(None, 0.25),
        "iou_threshold": float(rng.choice([0.01, 0.2, 0.45, 0.7])),
        "max_output_boxes": sometimes(7, count * 3),
        "max_candidates": sometimes(count // 2),
        "max_per_class": sometimes(4),
        "background_class": sometimes(1),
        **{name: sometimes(True, False) for name in ("class_agnostic", "best_class_only", "strict")},
    }


@pytest.mark.parametrize("seed", range(40))
def test_any_options_on_scenes_with_ties_copies_and_junk(nms_rotated, seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(20, 120))
    options = random_options(rng, count)
    boxes = cars(rng, count, width=int(rng.choice([7, 9] if options["overlap"] == "iou3d" else [5, 7])))
    boxes[:8] = boxes[8:16]
    boxes[:4, 4 if boxes.shape[1] == 5 else 6] += np.pi
    is_junk = rng.random(boxes.shape) < 0.02
    boxes[is_junk] = rng.choice([np.nan, np.inf, -np.inf, 0, -1], is_junk.sum())
    scores = np.float32(rng.integers(-2, 9, (count, 1 + seed % 3)) / 8)
    scores[rng.random(scores.shape) < 0.03] = np.nan
    if scores.shape[1] == 1:
        options["labels"] = rng.choice([-(2**31), 1, 33, 65], count)

    anchors, classes = kept_rows(boxes, scores, **options)
    found = nms_rotated(boxes, scores, **options)
    assert found.count == len(anchors)
    kept = [x[: len(anchors)] for x in found[1:]]
    columns = classes if scores.shape[1] > 1 else 0
    assert_same(kept, [boxes[anchors], scores[anchors, columns], np.int32(classes), np.int32(anchors)])
    assert not any(x[len(anchors) :].any() for x in found[1:])


@pytest.mark.parametrize("overlap", ["iou", "iou3d", "probiou"])
@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (0.01, 0), (1, 3e7), (1e-12, 0), (1e12, 0)])
@pytest.mark.parametrize("threshold", [0, 0.05, 0.6])
def test_many_boxes_of_all_sizes_follow_rotated_iou(nms_rotated, overlap, scale, origin, threshold):
    """No shortcut past a pair may change a verdict."""
    rng = np.random.default_rng(0)
    boxes = cars(rng, 1500, width=7)
    boxes[:, 3:5] *= np.exp(rng.normal(-0.5, 1, (1500, 2)))
    boxes[:, :6] *= scale
    boxes[:, :2] += origin
    overlaps = perceptops.rotated_iou(boxes, boxes, overlap=overlap)
    removes, alive = np.triu((overlaps > 0) & (overlaps >= np.float32(threshold)), 1), np.ones(1500, bool)
    for i in range(1500):
        alive &= ~(removes[i] & alive[i])
    for greedy, stays in ((True, alive), (False, ~removes.any(0))):
        found = nms_rotated(
            boxes,
            np.ones(1500, np.float32),
            overlap=overlap,
            greedy=greedy,
            iou_threshold=threshold,
            max_output_boxes=1500,
        )
        assert found.indices[: found.count].tolist() == np.flatnonzero(stays).tolist()


def test_right_at_the_threshold(nms_rotated):
    def count(second, **options):
        return nms_rotated(np.float32([[0, 0, 4, 2, 0], second]), np.float32([0.9, 0.8]), **options).count

    assert count([0, 0, 4, 1, 0], iou_threshold=0.5) == 1
    assert count([0, 0, 4, 1, 0], iou_threshold=0.5, strict=True) == 2
    assert count([0, 0, 4, 2, 0], iou_threshold=1) == 1
    assert count([4, 0, 4, 2, 0], iou_threshold=0) == 2  # they share an edge, and no area


def test_decoded_rows_go_in_as_they_are(nms_rotated):
    rows, count = samples()["decode_boxes_3d"]()
    for image, used in enumerate(count):
        rows[image, used:] = 1  # they would win if they were read
    options = {"iou_threshold": 0.01, "max_output_boxes": 30}
    found = nms_rotated(rows, rows[..., 8:], labels=rows[..., 7], num_boxes=count, **options)
    assert_same(
        nms_rotated(rows, rows[..., 8], labels=rows[..., 7].astype(int), num_boxes=count, **options), found
    )
    for image, used in enumerate(count):
        own = rows[image, :used]
        anchors, classes = kept_rows(own, own[:, 8:], labels=np.int32(own[:, 7]), **options)
        assert found.count[image] == len(anchors) > 3
        assert_same(
            [found.boxes[image, : len(anchors)], found.classes[image, : len(anchors)]],
            [own[anchors], classes],
        )


def test_each_class_may_have_its_own_box(nms_rotated):
    boxes = np.float32([[[0, 0, 4, 2, 1], [0, 0, 4, 2, 1]], [[0, 0, 4, 2, 1], [9, 9, 4, 2, 1]]])
    found = nms_rotated(boxes, np.float32([[0.9, 0.8], [0.7, 0.6]]), max_output_boxes=3)
    assert (found.indices.tolist(), found.classes.tolist()) == ([0, 0, 1], [0, 1, 1])
    assert found.boxes[2].tolist() == [9, 9, 4, 2, 1]


@pytest.mark.parametrize(
    ("width", "options", "message"),
    [
        (4, {}, r"boxes: expected rows of \(x, y, w, h, angle\)"),
        (6, {}, r"boxes: expected rows of \(x, y, w, h, angle\)"),
        (5, {"overlap": "iou3d"}, "boxes: expected rows that start .* as overlap is iou3d"),
        (5, {"overlap": "bev"}, "overlap: expected one of .*probiou"),
        (5, {"num_boxes": [1, 2, 3]}, r"num_boxes: expected shape \[B\]"),
        (5, {"labels": np.zeros((2, 9), int)}, "scores: expected one column"),
        (5, {"max_per_class": 0}, "max_per_class: expected at least 1"),
        (5, {"iou_threshold": -1}, "iou_threshold: expected at least 0"),
    ],
)
def test_errors_name_the_cause(width, options, message):
    with pytest.raises(ValueError, match=f"^nms_rotated: {message}"):
        perceptops.nms_rotated(np.ones((2, 9, width)), np.ones((2, 9, 3)), **options)
