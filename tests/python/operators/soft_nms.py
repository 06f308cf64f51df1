"""Suppression that lowers scores."""

import numpy as np

from operators import nms


def sample(rng, batch, size, dtype):
    low = rng.uniform(0, 30, (batch, size, 2))
    boxes = np.concatenate([low, low + rng.uniform(10, 30, low.shape)], -1)
    return [boxes.astype(dtype), rng.random((batch, size)).astype(dtype)], {"score_threshold": 0.1}


def reference(
    boxes, scores, *, method="linear", iou_threshold=0.3, sigma=0.5, score_threshold=1e-3, offset=0
):
    """For a batch."""
    rows = np.zeros(scores.shape, np.int32)
    out = nms.Detections(
        np.zeros(len(scores), np.int32), np.zeros_like(boxes), np.zeros_like(scores), rows, rows.copy()
    )
    for image, (corners, left) in enumerate(zip(np.float64(boxes), np.float64(scores).copy(), strict=True)):
        areas = (corners[:, 2:] - corners[:, :2] + offset).prod(1)
        for slot in range(len(left)):
            best = left.argmax()
            if left[best] < score_threshold:
                break
            out.count[image] += 1
            out.boxes[image, slot], out.scores[image, slot], out.indices[image, slot] = (
                corners[best],
                left[best],
                best,
            )
            sides = np.minimum(corners[best, 2:], corners[:, 2:]) - np.maximum(
                corners[best, :2], corners[:, :2]
            )
            shared = (sides + offset).clip(0).prod(1)
            iou = shared / (areas[best] + areas - shared)
            lowered = np.where(iou < iou_threshold, 1, 1 - iou if method == "linear" else 0)
            weights = np.exp(-(iou**2) / sigma) if method == "gaussian" else lowered
            left = np.where(left < score_threshold, -1, left * weights)
            left[best] = -1
    return out
