"""Greedy non-maximum suppression."""

from collections import namedtuple

import numpy as np

from operators import logistic, quiet

Detections = namedtuple("Detections", "count boxes scores classes indices")


def corners(rng, *shape):
    low = rng.uniform(0, 60, (*shape, 2))
    return np.concatenate([low, low + rng.uniform(8, 40, (*shape, 2))], -1)


def head_tensors(dtype, batch, anchors, classes, *box_classes):
    return [(dtype, [batch, anchors, *box_classes, 4]), (dtype, [batch, anchors, classes])]


DEPLOYED = {
    "EfficientNMS_TRT": [
        ({"max_output_boxes": 100}, head_tensors("float32", 1, 8400, 80)),
        ({"max_output_boxes": 300}, head_tensors("float16", 32, 25200, 80)),
        ({"max_output_boxes": 100}, head_tensors("float32", 2, 1000, 80, 80)),
        ({"max_output_boxes": 1000, "class_agnostic": 1}, head_tensors("float32", 2, 268569, 1)),
        ({"max_output_boxes": 20000, "max_candidates": 0}, head_tensors("float32", 1, 100000, 1)),
        (
            {"max_output_boxes": 100, "score_activation": 1, "box_coding": 1},
            [*head_tensors("float32", 8, 49104, 90), ("float32", [1, 49104, 4])],
        ),
    ],
    "PerceptopsNMS": [
        ({"max_output_boxes": 300}, [*head_tensors("bfloat16", 8, 8400, 80), ("float32", [2])]),
        ({"max_output_boxes": 5000}, [*head_tensors("float32", 1, 33600, 15), ("float32", [2])]),
    ],
}


def sample(rng, batch, size, dtype):
    arrays = [corners(rng, batch, size).astype(dtype), rng.random((batch, size, 3)).astype(dtype)]
    return arrays, {"score_threshold": 0.3, "iou_threshold": 0.45, "max_output_boxes": 20}


def _sorted_corners(boxes):
    """A NaN spreads to both ends of its axis."""
    first, second = boxes[:, :2], boxes[:, 2:]
    return np.concatenate([np.minimum(first, second), np.maximum(first, second)], axis=1)


def _decode(boxes, anchors, box_format):
    """Corners [n,4] in float32."""
    if box_format == "corners":
        return boxes if anchors is None else _sorted_corners(boxes) + _sorted_corners(anchors)
    centre, size = boxes[:, :2], boxes[:, 2:]
    if anchors is not None:
        centre = centre * anchors[:, 2:] + anchors[:, :2]
        size = np.exp(size.astype(np.float64)).astype(np.float32) * anchors[:, 2:]
    return np.concatenate([centre - size / 2, centre + size / 2], axis=1)


def _overlaps(box, others, threshold):
    width = np.minimum(box[2], others[:, 2]) - np.maximum(box[0], others[:, 0])
    height = np.minimum(box[3], others[:, 3]) - np.maximum(box[1], others[:, 1])
    shared = width * height
    areas = (others[:, 2] - others[:, 0]) * (others[:, 3] - others[:, 1])
    iou = shared / ((box[2] - box[0]) * (box[3] - box[1]) + areas - shared)
    return (width > 0) & (shared > 0) & (iou >= np.float32(threshold))


def _suppress(corners, groups, iou_threshold, limit):
    """The positions that greedy suppression keeps. Only boxes of one group remove each other."""
    corners = _sorted_corners(corners)
    waiting, kept = np.arange(len(corners)), []
    while len(waiting) and len(kept) < limit:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        removed = (groups[waiting] == groups[best]) & _overlaps(
            corners[best], corners[waiting], iou_threshold
        )
        waiting = waiting[~removed]
    return np.array(kept, dtype=int)


@quiet
def reference(
    boxes,
    scores,
    *,
    anchors=None,
    score_threshold=0.25,
    iou_threshold=0.45,
    max_output_boxes=100,
    max_candidates=None,
    background_class=None,
    class_agnostic=False,
    sigmoid=False,
    box_format="corners",
):
    batched = scores.ndim > 2
    if not batched:
        boxes, scores = boxes[None], scores[None] if scores.ndim == 2 else scores[None, :, None]
    batch, anchor_count, class_count = scores.shape[:3]
    boxes = boxes if boxes.ndim == 4 else boxes[:, :, None]
    boxes = np.broadcast_to(boxes, (batch, anchor_count, class_count, 4))
    if anchors is not None:
        anchors = np.broadcast_to(anchors, (batch, anchor_count, 4)).astype(np.float32)
    lowest = np.float32(score_threshold)
    if sigmoid:
        lowest = np.float32(-np.inf if lowest < 0 else np.log(np.float64(lowest / (np.float32(1) - lowest))))
    lowest = np.array(lowest).astype(scores.dtype).astype(np.float32)

    rows = (batch, max_output_boxes)
    out = Detections(
        np.zeros(batch, np.int32),
        np.zeros((*rows, 4), boxes.dtype),
        np.zeros(rows, scores.dtype),
        np.zeros(rows, np.int32),
        np.zeros(rows, np.int32),
    )
    for image in range(batch):
        table = scores[image].reshape(anchor_count, class_count).astype(np.float32)
        anchor, label = np.nonzero((table >= lowest) & (np.arange(class_count) != background_class))
        best_first = np.argsort(-table[anchor, label], kind="stable")[: max_candidates or None]
        anchor, label = anchor[best_first], label[best_first]
        priors = None if anchors is None else anchors[image, anchor]
        corners = _decode(boxes[image, anchor, label].astype(np.float32), priors, box_format)
        kept = _suppress(corners, label * (not class_agnostic), iou_threshold, max_output_boxes)
        score = table[anchor[kept], label[kept]]
        out.count[image] = found = len(kept)
        out.boxes[image, :found] = corners[kept]
        out.scores[image, :found] = logistic(score) if sigmoid else score
        out.classes[image, :found] = label[kept]
        out.indices[image, :found] = anchor[kept]
    return out if batched else Detections(*(part[0] for part in out))
