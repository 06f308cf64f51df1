"""`points_in_boxes`, beyond what every operator's tests try."""

import numpy as np
import pytest

import perceptops
from operators.points_in_boxes import reference, sample
from sample_calls import assert_same


@pytest.mark.parametrize("result", ["first", "by_box", "by_point"])
@pytest.mark.parametrize("options", [{}, {"origin": "bottom", "margin": 0.3, "strict": True}])
def test_one_cloud(result, options):
    rng = np.random.default_rng(0)
    ((points,), (boxes,)), _ = sample(rng, 1, 500, np.float32)
    expected = reference(points, boxes, result=result, **options)
    out = np.empty_like(expected, order="C")
    assert perceptops.points_in_boxes(points, boxes, result=result, out=out, **options) is out
    assert_same([out], [expected])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_faces_are_inside_unless_it_is_strict(dtype):
    points = np.array([[0.3, 2, 0], [-0.3, 2, 0], [0.5, -1, 0], [0, 0, 1], [0, 2.001, 0]], dtype)
    box = np.array([[0, 0, 0, 4, 1, 2, np.pi / 2]], dtype)
    assert perceptops.points_in_boxes(points, box).tolist() == [0, 0, 0, 0, -1]
    assert perceptops.points_in_boxes(points[:2], box, strict=True).tolist() == [-1, -1]


def test_padding_holds_nothing():
    assert perceptops.points_in_boxes(np.zeros((1, 3)), [[0] * 7, [0, 0, 0, 1, 1, 1, 0]]).tolist() == [1]


@pytest.mark.parametrize(
    ("points", "boxes", "message"),
    [
        ((9, 2), (4, 7), r"points: expected rows that start \(x, y, z\)"),
        ((9, 3), (4, 5), r"boxes: expected rows that start \(x, y, z, length"),
        ((2, 9, 3), (4, 7), r"points and boxes: expected shapes"),
        ((2, 9, 3), (3, 4, 7), r"boxes: expected shape \[B,T,W\]"),
    ],
)
def test_bad_shapes_are_named(points, boxes, message):
    with pytest.raises(ValueError, match=f"points_in_boxes: {message}"):
        perceptops.points_in_boxes(np.zeros(points), np.zeros(boxes))
