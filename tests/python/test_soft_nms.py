"""`soft_nms`, beyond what every operator's tests try."""

import numpy as np
import pytest

import perceptops
from operators.soft_nms import reference, sample
from sample_calls import assert_same


@pytest.mark.parametrize("method", ["linear", "gaussian", "hard"])
@pytest.mark.parametrize("offset", [0, 1])
def test_one_image(method, offset):
    rng = np.random.default_rng(0)
    (boxes, scores), _ = sample(rng, 1, 80, np.float32)
    expected = reference(boxes, scores, method=method, offset=offset)
    assert_same(
        perceptops.soft_nms(boxes[0], scores[0], method=method, offset=offset), [x[0] for x in expected], 1e-5
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_both_thresholds_are_reached_at_equality(dtype):
    boxes = np.array([[0, 0, 10, 1], [0, 0, 3, 1], [20, 0, 21, 1]], dtype)
    found = perceptops.soft_nms(boxes, np.array([1, 0.5, 0.1], dtype), iou_threshold=0.3, score_threshold=0.1)
    np.testing.assert_allclose(found.scores, [1, 0.35, 0.1], rtol=1e-6)


def test_a_bad_sigma_is_named():
    with pytest.raises(ValueError, match="soft_nms: sigma: expected a positive number, got 0"):
        perceptops.soft_nms(np.zeros((1, 4)), np.ones(1), method="gaussian", sigma=0)
