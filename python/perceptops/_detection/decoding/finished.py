"""Reads one image's detections from outputs that need no NMS."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perceptops._detection.boxes import ROUNDING, are_corners, corners_of
from perceptops._detection.decoding.steps import sigmoid
from perceptops._detection.head import MAP_ROLES, Head, Layout, Role, Task
from perceptops._detection.heads.columns import NAME_THE_TASK
from perceptops._detection.limits import Limits
from perceptops._io.errors import Unsettled

Arrays = Mapping[str, Any]
# A fraction of the input may pass 1 where a box overhangs it. No detector's pixels all stay this small.
_MOST_FRACTION = 2


class Kept(NamedTuple):
    """One image's detections, best first, in the head's own unit."""

    boxes: NDArray[Any]  # Corners; or centre, size and angle if they are rotated.
    scores: NDArray[Any]
    classes: NDArray[Any]
    anchors: NDArray[Any]
    extras: NDArray[Any] | None = None

    def only(self, rows: Any) -> "Kept":
        return Kept._make(None if array is None else array[rows] for array in self)


def after_nms(head: Head, roles: Mapping[Role, str]) -> Head:
    """The head that NMS makes of a raw one. Its maps stay."""
    maps = {role: name for role, name in head.outputs.items() if role in MAP_ROLES}
    return replace(head, layout=Layout.FINISHED, outputs={**roles, **maps}, centered=False, sigmoid=False)


def count_images(head: Head, arrays: Arrays) -> int:
    main = arrays[head.main]
    if main.ndim > 2:
        return len(main)
    if head.columns.image is not None:
        return int(main[:, head.columns.image].max(initial=0)) + 1
    return int(arrays[head.outputs["count"]].size) if "count" in head.outputs else 1


def _rows_of(head: Head, arrays: Arrays, image: int) -> Any:
    """The index of an image's rows. Some exporters list all the images' rows together."""
    main = arrays[head.main]
    counts = arrays[head.outputs["count"]].reshape(-1) if "count" in head.outputs else None
    if main.ndim > 2:
        return image, np.s_[: None if counts is None else max(0, int(counts[image]))]
    if head.columns.image is not None:
        return main[:, head.columns.image] == image
    return np.s_[:] if counts is None else np.s_[int(counts[:image].sum()) : int(counts[: image + 1].sum())]


def selected(head: Head, arrays: Arrays, image: int) -> Kept:
    """From our own NMS, which has applied the limits and ordered the rows."""
    roles, rows = head.outputs, _rows_of(head, arrays, image)
    anchors, extras = arrays[roles["indices"]][rows], None
    if "extras" in roles:
        extras = arrays[roles["extras"]][rows]
    elif "anchor_extras" in roles:
        extras = arrays[roles["anchor_extras"]][image, anchors]
    boxes, scores, classes = arrays[roles["boxes"]], arrays[roles["scores"]], arrays[roles["classes"]]
    return Kept(boxes[rows], scores[rows], classes[rows], anchors, extras)


def _split(head: Head, rows: NDArray[Any]) -> dict[Role, NDArray[Any]]:
    at = head.columns
    if rows.shape[1] != at.width + head.extras:
        raise ValueError(
            f"this head is not served: {head.main} has {rows.shape[1]} columns, not {at.width + head.extras}"
        )
    parts: dict[Role, NDArray[Any]] = {"boxes": rows[:, at.box : at.box + 4], "scores": rows[:, at.score]}
    if at.number is not None:
        parts["classes"] = rows[:, at.number]
    if head.task is Task.OBB:
        parts["boxes"] = rows[:, [0, 1, 2, 3, -1]]
    elif head.extras:
        parts["extras"] = rows[:, at.width :]
    return parts


def best_of(head: Head, arrays: Arrays, image: int, limits: Limits) -> Kept:
    """From a model's own finished rows, which may be unordered, padded or weak."""
    rows = _rows_of(head, arrays, image)
    given: dict[Role, NDArray[Any]] = {
        role: arrays[name][rows]
        for role, name in head.outputs.items()
        if role in ("rows", "boxes", "scores", "classes", "extras")
    }
    if "rows" in given:
        given |= _split(head, given["rows"])
    scores = given["scores"].reshape(-1).astype(np.float32)
    scores = sigmoid(scores) if head.sigmoid else scores
    numbers = given["classes"].reshape(-1) if "classes" in given else np.zeros(len(scores))
    # A score of 0, or a negative class, pads the rows.
    allowed = (scores >= limits.score_threshold) & (scores > 0) & (numbers >= 0)
    if limits.background_class is not None:
        allowed &= numbers != limits.background_class
    order = np.flatnonzero(allowed)
    order = order[np.argsort(-scores[order], kind="stable")[: limits.max_output_boxes]]
    boxes, classes = given["boxes"][order].astype(np.float32), numbers[order].astype(np.int32)
    if (classes != numbers[order]).any():
        raise Unsettled(f"the classes of {head.main} are no whole numbers", "pass another `layout`")
    if head.layout is Layout.TENSORFLOW:
        boxes = boxes[:, [1, 0, 3, 2]]
    elif head.centered and head.task is not Task.OBB:
        boxes = corners_of(boxes)
    return Kept(boxes, scores[order], classes, order, given["extras"][order] if "extras" in given else None)


def refuse_contradictions(head: Head, kept: Kept) -> None:
    """Values never decide how a head is read, but they can show that a default is wrong."""
    if head.exporter or not len(kept.scores):
        return
    if kept.scores[0] > 1 + ROUNDING:
        raise Unsettled(
            f"the scores reach {kept.scores[0]:.3g}",
            "if they are logits pass `sigmoid`"
            + f"; if not all are scores, {NAME_THE_TASK}" * head.layout.is_yolo,
        )
    if head.box_unit is None and head.input_size and 0 < np.abs(kept.boxes[:, :4]).max() <= _MOST_FRACTION:
        raise Unsettled(
            "the boxes seem to be fractions of the input",
            "pass `box_unit` fractions, or insist with `box_unit` pixels",
        )
    if not head.centered and not are_corners(kept.boxes):
        raise Unsettled("the boxes end before they start", "for centres and sizes pass `box_format` center")
