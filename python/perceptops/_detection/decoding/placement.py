"""Moves detections from a model's input into the pixels of the picture."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._detection.boxes import outlines_of
from perceptops._detection.decoding.finished import Arrays, Kept
from perceptops._detection.decoding.masks import Masks
from perceptops._detection.found import Found
from perceptops._detection.head import BoxUnit, Head, Task
from perceptops._detection.preparation import Placement


@lru_cache(maxsize=64)
def to_picture(placement: Placement, unit: BoxUnit | None) -> NDArray[np.float32]:
    """Rows for a box's four values: a factor, what is then subtracted, and the picture's edge."""
    (x, y), (left, top, _, _) = placement.scale, placement.window
    across, down = placement.unit if unit is BoxUnit.FRACTIONS else (1, 1)
    return np.array([(across / x, down / y) * 2, (left / x, top / y) * 2, placement.picture * 2], np.float32)


def _points(values: NDArray[Any], move: NDArray[np.float32], clips: bool) -> NDArray[Any]:
    moved: NDArray[Any] = values * move[0]
    moved -= move[1]
    if clips:
        np.minimum(np.maximum(moved, 0, out=moved), move[2], out=moved)
    return moved


def _moved(head: Head, kept: Kept, placement: Placement | None) -> Kept:
    boxes, scores, classes, anchors, extras = kept
    boxes = boxes.astype(np.float32)
    if extras is not None and head.keypoint_shape:
        extras = extras.reshape(-1, *head.keypoint_shape)
    if placement:
        move = to_picture(placement, head.box_unit)
        if head.task is Task.OBB:
            boxes[:, :4] *= move[0]
            boxes[:, :2] -= move[1, :2]
        else:
            boxes = _points(boxes, move, placement.clips)
        if extras is not None and head.task is Task.POSE:
            extras = np.concatenate(
                [_points(extras[..., :2], move[:, :2], placement.clips), extras[..., 2:]], -1
            )
    return Kept(boxes, scores, classes, anchors, extras)


def place(
    head: Head,
    kept: Kept,
    placement: Placement | None,
    arrays: Arrays,
    image: int,
    names: Mapping[int, str],
    runs_of: Callable[[int, int], list[NDArray[Any]]] | None = None,
) -> tuple[Found, Kept]:
    """Also gives the rows that were moved. Without a placement, they stay in the head's own unit.

    `runs_of` takes an image and its number of detections, where the masks are already under way. The result
    shares no memory with `arrays`.
    """
    kept, runs = _moved(head, kept, placement), None
    if runs_of:
        runs = runs_of(image, len(kept.scores))
    elif placement and (masks := Masks.of(head, kept, placement, arrays, image)):
        runs = masks.runs()
    if runs and "prototypes" in head.outputs and min(map(len, runs)) == 1:
        # As in Ultralytics, a box whose mask is empty is no detection.
        rows = [row for row, counts in enumerate(runs) if len(counts) > 1]
        kept, runs = kept.only(rows), [runs[row] for row in rows]
    boxes = kept.boxes
    extras = kept.extras.astype(np.float32) if kept.extras is not None and runs is None else None
    if head.task is Task.OBB:
        outlines = outlines_of(boxes)
        boxes = np.hstack([outlines.min(axis=1), outlines.max(axis=1)])
    found = Found(
        boxes,
        kept.scores.astype(np.float32),
        kept.classes.astype(np.int32),
        kept.anchors.astype(np.int32),
        size=placement.picture[::-1] if placement else None,
        labels=[names.get(number) or None for number in kept.classes.tolist()] if names else None,
        rotated_boxes=kept.boxes if head.task is Task.OBB else None,
        keypoints=extras if head.task is Task.POSE else None,
        mask_coefficients=extras if head.task is Task.SEGMENT else None,
        runs=runs,
    )
    return found, kept
