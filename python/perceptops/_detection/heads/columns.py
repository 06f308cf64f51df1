"""Tells a row's classes from the extra values that follow them: an angle, keypoints or mask coefficients."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perceptops._detection.boxes import are_probabilities
from perceptops._detection.head import Span, Stated, Task
from perceptops._io.errors import Unsettled

NAME_THE_TASK = "pass `task`, and for a pose model `keypoint_shape`"
_MASK_COEFFICIENTS = 32
_COCO_KEYPOINT_VALUES = 17 * 3
_FEWEST_KEYPOINTS = 4


class Extras(NamedTuple):
    task: Task
    width: int = 0
    keypoint_shape: tuple[int, int] | None = None


def stated_extras(stated: Stated, task: Task | None, coefficients: int | None) -> Extras | None:
    if task is Task.POSE and (shape := stated.keypoint_shape):
        if shape[1] not in (2, 3):
            raise Unsettled(f"a keypoint has 2 or 3 values, not {shape[1]}", "mend `keypoint_shape`")
        return Extras(task, shape[0] * shape[1], shape)
    if task is Task.SEGMENT:
        return Extras(task, coefficients or _MASK_COEFFICIENTS)
    return None if task in (None, Task.POSE) else Extras(task, int(task is Task.OBB))


def name_extras(width: int, task: Task | None) -> Extras:
    """What so many extra values are, if they can be only one thing. `task` is None or pose."""
    if task is None and width < 2:
        return Extras(Task.OBB if width else Task.DETECT, width)
    shapes = [(width // each, each) for each in (3, 2) if width and width % each == 0]
    if len(shapes) != 1 or (task is None and shapes[0][1] == 2):
        raise Unsettled(f"cannot tell what follows the classes of a row ({width} values)", NAME_THE_TASK)
    return Extras(Task.POSE, width, shapes[0])


def extras_in_graph(spans: Sequence[Span], width: int | None) -> int | None:
    """How many columns follow the last probability. None if the graph shows no probability."""
    widths = [span.width for span in spans]
    scored = len(spans) - len(list(takewhile(lambda span: not span.origin.is_probability, reversed(spans))))
    if not scored:
        return None
    if None not in widths[scored:]:
        return sum(filter(None, widths[scored:]))
    if None in widths[:scored] or width is None:
        raise Unsettled("a row's scores are followed by other values, of a number that varies", NAME_THE_TASK)
    return width - sum(filter(None, widths[:scored]))


def extras_in_values(columns: NDArray[Any], stated: Stated) -> int:
    """How many of a saved head's columns follow the leading probabilities."""
    probable = are_probabilities(columns)
    if not probable.all():
        return len(probable) - int(probable.argmin()) if probable[0] else 0
    # A class is likely at few anchors. An angle or a keypoint may lie in 0 to 1 too, but is large at many.
    shares = (columns > 1 / 4).mean(axis=(0, 1)) if columns.size else np.zeros(1)
    if shares[-1] > 1 / 4 > 5 * shares[0] and stated.background_class != len(shares) - 1:
        raise Unsettled("a row's last value is too often large to be a class's score", NAME_THE_TASK)
    return 0


def may_hold_extras(columns: int) -> bool:
    """Whether as many columns after the box are usual for pose, rotated boxes (16, 19) or masks (112)."""
    one_class_with_keypoints = columns % 3 == 1 and columns > 3 * _FEWEST_KEYPOINTS
    return one_class_with_keypoints or 0 < columns - _COCO_KEYPOINT_VALUES <= 4
