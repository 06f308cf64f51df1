"""Moves detections from a model's input into the pixels of the picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._detection.boxes import outlines_of
from perceptops._detection.decoding.finished import Arrays, Kept
from perceptops._detection.decoding.masks import Masks
from perceptops._detection.found import Found
from perceptops._detection.head import BoxUnit, Head, Task
from perceptops._detection.preparation import Placement


def _moved(head: Head, kept: Kept, placement: Placement | None) -> Kept:
    extras = kept.extras
    if extras is not None and head.keypoint_shape:
        extras = extras.reshape(-1, *head.keypoint_shape)
    if placement is None:
        return kept._replace(boxes=kept.boxes.astype(np.float32), extras=extras)
    unit = placement.unit if head.box_unit is BoxUnit.FRACTIONS else (1, 1)
    factor, shift = np.array([unit, placement.window[:2]]) / placement.scale

    def points(values: NDArray[Any]) -> NDArray[Any]:
        moved = values * factor - shift
        return np.asarray(np.minimum(np.maximum(moved, 0), placement.picture) if placement.clips else moved)

    if head.task is Task.OBB:
        boxes = np.hstack(
            [kept.boxes[:, :2] * factor - shift, kept.boxes[:, 2:4] * factor, kept.boxes[:, 4:]]
        )
    else:
        boxes = points(kept.boxes.reshape(-1, 2, 2)).reshape(-1, 4)
    if extras is not None and head.task is Task.POSE:
        extras = np.concatenate([points(extras[..., :2]), extras[..., 2:]], axis=-1)
    return kept._replace(boxes=boxes.astype(np.float32), extras=extras)


def place(
    head: Head, kept: Kept, placement: Placement | None, arrays: Arrays, image: int, names: Mapping[int, str]
) -> tuple[Found, Masks | None]:
    """Without a placement, the detections stay in the head's own unit. None shares memory with `arrays`."""
    kept, masks, runs = _moved(head, kept, placement), None, None
    if placement and (masks := Masks.of(head, kept, placement, arrays, image)):
        runs = masks.runs()
        # As in Ultralytics, a box whose mask is empty is no detection.
        rows = [row for row, counts in enumerate(runs) if len(counts) > 1]
        if "prototypes" in head.outputs and len(rows) < len(runs):
            kept, runs = kept.only(rows), [runs[row] for row in rows]
            masks = Masks.of(head, kept, placement, arrays, image)
    boxes, extras = kept.boxes, None if kept.extras is None or masks else kept.extras.astype(np.float32)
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
    return found, masks
