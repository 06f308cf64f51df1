"""The options of `nms` for heads, labels and caps, from Python."""

import tracemalloc

import numpy as np
import pytest

import perceptops
from operators.nms import corners
from sample_calls import assert_same

APART = np.float32([[10 * i, 0, 10 * i + 4, 4] for i in range(4)])


def kept(found):
    return list(
        zip(found.indices[: found.count].tolist(), found.classes[: found.count].tolist(), strict=True)
    )


@pytest.mark.parametrize("channels_first", [True, False])
@pytest.mark.parametrize("best_class_only", [True, False])
def test_views_of_a_head_are_read_in_place(channels_first, best_class_only):
    rng = np.random.default_rng(0)
    head = np.concatenate([corners(rng, 2, 9000), rng.integers(50, size=(2, 9000, 83)) / 50], 2).astype(
        np.float32
    )
    if channels_first:
        head = head.swapaxes(1, 2).copy().swapaxes(1, 2)
    boxes, scores = head[..., :4], head[..., 4:84]
    tracemalloc.start()
    found = perceptops.nms(boxes, scores, best_class_only=best_class_only)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < scores.nbytes / 2
    assert_same(found, perceptops.nms(boxes.copy(), scores.copy(), best_class_only=best_class_only))


def test_the_best_class_is_the_first_of_equals_and_never_the_background():
    scores = np.float32([[0.9, 0.5, 0.5], [np.nan, np.nan, 0.4], [0.9, 0.1, 0.1], [0.1, 0.3, 0.6]])
    options = {"best_class_only": True, "background_class": 0}
    assert kept(perceptops.nms(APART, scores, **options)) == [(3, 2), (0, 1), (1, 2)]
    assert kept(perceptops.nms(APART, scores, max_candidates=3, **options)) == [(3, 2), (0, 1), (1, 2)]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_labels_part_the_boxes(dtype):
    found = perceptops.nms(APART[[0, 0, 0]], [0.9, 0.8, 0.7], labels=np.array([-1, 100, -1], dtype))
    assert kept(found) == [(0, -1), (1, 100)]


def test_a_box_that_its_cap_leaves_out_removes_nothing():
    found = perceptops.nms(
        APART[[0, 1, 1]], [0.9, 0.8, 0.7], labels=[5, 5, 6], max_per_class=1, class_agnostic=True
    )
    assert kept(found) == [(0, 5), (2, 6)]


def test_strict_thresholds_must_be_exceeded():
    boxes, scores = np.float32([[0, 0, 4, 4], [0, 0, 4, 2], [8, 8, 9, 9]]), np.float32([0.9, 0.8, 0.25])
    assert kept(perceptops.nms(boxes, scores, iou_threshold=0.5)) == [(0, 0), (2, 0)]
    assert kept(perceptops.nms(boxes, scores, iou_threshold=0.5, strict=True)) == [(0, 0), (1, 0)]


@pytest.mark.parametrize("strict", [True, False])
def test_no_threshold_takes_every_score_but_nan(strict):
    found = perceptops.nms(APART, [-np.inf, np.nan, -3, 0], score_threshold=None, strict=strict)
    assert kept(found) == [(3, 0), (2, 0), (0, 0)]


def test_very_many_boxes_that_all_stay():
    count = 200_000
    low = np.stack(np.divmod(np.arange(count), 500), 1) * 2
    boxes = np.float32(np.hstack([low, low + 1]))
    scores = np.random.default_rng(0).permutation(2 * count).astype(np.float32)
    found = perceptops.nms(np.vstack([boxes, boxes]), scores, score_threshold=None, max_output_boxes=count)
    np.testing.assert_array_equal(found.scores, np.sort(scores.reshape(2, -1).max(0))[::-1])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"labels": [0.5, 1, 2, 3]}, TypeError, "labels: expected integers"),
        ({"labels": [0, 1, 2]}, ValueError, "labels: expected shape"),
        ({"labels": [0, 1, 2, 2**31]}, ValueError, "labels: expected values that fit int32, got 2147483648"),
        ({"max_per_class": 0}, ValueError, "max_per_class: expected at least 1"),
        ({"max_per_class": -1}, ValueError, "max_per_class: expected"),
        ({"max_per_class": 1.5}, ValueError, "max_per_class: expected"),
        ({"score_threshold": -1}, ValueError, "score_threshold: expected at least 0"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        perceptops.nms(APART, np.ones(4, np.float32), **options)


def test_labels_need_one_column_of_scores():
    with pytest.raises(ValueError, match="scores: expected one column, as labels give the classes"):
        perceptops.nms(APART, np.ones((4, 2), np.float32), labels=[0, 1, 2, 3])
