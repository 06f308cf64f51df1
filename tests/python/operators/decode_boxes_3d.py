"""A PointPillars head's boxes."""

from collections import namedtuple

import numpy as np

from operators import RANGE, logistic, quiet

Boxes3D = namedtuple("Boxes3D", "boxes count")


DEPLOYED = {
    "DecodeBbox3DPlugin": [
        ({}, [("float32", [batch, 248, 216, width]) for width in (8, 28, 8)]) for batch in (1, 8)
    ],
}


def sample(rng, batch, size, _dtype):
    return [rng.normal(size=(batch, size, 3, width)).astype(np.float32) for width in (8, 28, 8)], {
        "point_cloud_range": RANGE,
        "anchors": [3.9, 1.6, 1.5, 0.0, 3.9, 1.6, 1.5, 1.57, 0.8, 0.6, 1.7, 0.0, 0.8, 0.6, 1.7, 1.57],
        "anchor_bottom_height": [-1.78, -0.6],
        "score_threshold": 0.6,
    }


@quiet
def reference(
    class_logits,
    deltas,
    direction_logits,
    *,
    point_cloud_range,
    anchors,
    anchor_bottom_height,
    score_threshold=0.0,
    dir_offset=0.78539,
    dir_limit_offset=0.0,
    num_dir_bins=2,
):
    batch, height, width, _ = class_logits.shape
    classes = len(anchor_bottom_height)
    grid = (batch, height, width, 2 * classes)
    logits = class_logits.reshape(*grid, classes).astype(np.float64)
    delta = deltas.reshape(*grid, 7).astype(np.float64)
    direction = direction_logits.reshape(*grid, 2)
    anchor = np.array(anchors, np.float64).reshape(2 * classes, 4)
    diagonal = np.sqrt(anchor[:, 0] ** 2 + anchor[:, 1] ** 2)
    period = 2 * np.pi / num_dir_bins
    angle = delta[..., 6] + anchor[:, 3]
    turns = np.floor((angle - dir_offset) / period + dir_limit_offset)

    rows = np.empty((*grid, 9), np.float32)
    x_low, y_low, _, x_high, y_high, _ = point_cloud_range
    rows[..., 0] = np.linspace(x_low, x_high, width)[:, None] + delta[..., 0] * diagonal
    rows[..., 1] = np.linspace(y_low, y_high, height)[:, None, None] + delta[..., 1] * diagonal
    rows[..., 2] = np.repeat(anchor_bottom_height, 2) + anchor[:, 2] * (delta[..., 2] + 0.5)
    rows[..., 3:6] = anchor[:, :3] * np.exp(delta[..., 3:6])
    rows[..., 6] = angle + period * ((direction[..., 0] <= direction[..., 1]) - turns)
    rows[..., 7] = logits.argmax(axis=-1)
    rows[..., 8] = logistic(logits.max(axis=-1))

    out = Boxes3D(np.zeros((batch, height * width * 2 * classes, 9), np.float32), np.zeros(batch, np.int32))
    for n in range(batch):
        passing = rows[n][rows[n, ..., 8] >= np.float32(score_threshold)]
        out.count[n] = len(passing)
        out.boxes[n, : len(passing)] = passing
    return out
