"""Non-maximum suppression of rotated boxes."""

import numpy as np

from lidar_reference import kept_rows
from operators import nms
from operators.rotated_iou import rotated_boxes

DEPLOYED = {
    "PerceptopsRotatedNMS": [
        (
            {"max_output_boxes": 500, "max_candidates": 4096},
            [("float32", [4, 321408, 9]), ("float32", [4, 321408, 1])],
        ),
        (
            {"max_output_boxes": 300, "greedy": 0, "overlap": 2},
            [("float16", [8, 21504, 5]), ("float16", [8, 21504, 15])],
        ),
    ],
}


def sample(rng, batch, size, dtype):
    (_, scores), attributes = nms.sample(rng, batch, size, dtype)
    return [rotated_boxes(rng, batch, size).astype(dtype), scores], attributes


def reference(boxes, scores, *, max_output_boxes=100, **options):
    """For boxes [B,A,W] and scores [B,A,C]."""
    rows = (len(boxes), max_output_boxes)
    out = nms.Detections(
        np.zeros(len(boxes), np.int32),
        np.zeros((*rows, boxes.shape[2]), boxes.dtype),
        np.zeros(rows, scores.dtype),
        np.zeros(rows, np.int32),
        np.zeros(rows, np.int32),
    )
    for image in range(len(boxes)):
        anchor, label = kept_rows(boxes[image], scores[image], max_output_boxes=max_output_boxes, **options)
        out.count[image] = found = len(anchor)
        out.boxes[image, :found] = boxes[image, anchor]
        out.scores[image, :found] = scores[image, anchor, label]
        out.classes[image, :found], out.indices[image, :found] = label, anchor
    return out
