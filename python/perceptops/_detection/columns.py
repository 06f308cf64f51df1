"""Tells a row's classes from the extra values that follow them: an angle, keypoints or mask coefficients."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perceptops._detection.head import Origin, Span, Stated, Task
from perceptops._io.errors import Unsettled

CONFIDENT = 0.25  # The usual least score of a detection.
NAME_THE_TASK = "pass `task`, and for a pose model `keypoint_shape`"
_ROUNDING = 0.01  # A quantised probability may be this far outside 0 to 1.
_MASK_COEFFICIENTS = 32
_COCO_KEYPOINT_VALUES = 17 * 3
_FEWEST_KEYPOINTS = 4


class Extras(NamedTuple):
    task: Task
    width: int = 0
    keypoint_shape: tuple[int, int] | None = None


def are_probabilities(values: NDArray[Any]) -> NDArray[np.bool_]:
    """For each column. A NaN is never kept, so it does no harm."""
    outside = (values < -_ROUNDING) | (values > 1 + _ROUNDING)
    return np.asarray(~outside.any(axis=tuple(range(values.ndim - 1))))


def stated_extras(stated: Stated, prototypes: int | None, width: int | None) -> Extras | None:
    """What follows from the statement and the prototypes. `width` is that of the extras, if it is known."""
    task = stated.task or (Task.POSE if stated.keypoint_shape else Task.SEGMENT if prototypes else None)
    if task is Task.POSE and (shape := stated.keypoint_shape):
        if shape[1] not in (2, 3):
            raise Unsettled(f"a keypoint has 2 or 3 values, not {shape[1]}", "mend `keypoint_shape`")
        return Extras(task, shape[0] * shape[1], shape)
    if task is Task.SEGMENT:
        return Extras(task, prototypes or width or _MASK_COEFFICIENTS)
    return None if task in (None, Task.POSE) else Extras(task, int(task is Task.OBB))


def name_extras(width: int, values: NDArray[Any] | None, task: Task | None) -> Extras:
    """What so many extra values are. `task` is None or pose."""
    readings = [Extras(Task.POSE, width, (width // each, each)) for each in (3, 2) if width % each == 0]
    if task is None and width < 2:
        if not width or values is None or not (np.abs(values) > 2 * np.pi).any():
            return Extras(Task.OBB if width else Task.DETECT, width)
    elif values is not None and readings:
        if width % 3 == 0 and are_probabilities(values[..., 2::3]).all():
            readings = readings[:1]
        # Keypoints lie in the picture, where coefficients are about as often negative as not.
        elif task is None and (values < 0).mean() > 1 / 4:
            readings = [Extras(Task.SEGMENT, width)] * (width == _MASK_COEFFICIENTS)
        else:
            readings = readings[-1:] * (width % 2 == 0)
    elif task is None and width == _MASK_COEFFICIENTS:
        readings = []
    if len(readings) != 1 or not width:
        raise Unsettled(
            f"cannot tell what follows the classes of a row ({width} of its values)",
            f"{NAME_THE_TASK}; if they are logits, pass `task` detect `sigmoid`",
        )
    return readings[0]


def _extras_in_graph(spans: Sequence[Span], width: int | None) -> int | None:
    """How many columns follow the last probability."""
    if not any(span.origin is Origin.PROBABILITY for span in spans):
        return None
    after = len(list(takewhile(lambda span: span.origin is not Origin.PROBABILITY, reversed(spans))))
    own, others = (
        [span.width for span in spans[len(spans) - after :]],
        [span.width for span in spans[: len(spans) - after]],
    )
    if None not in own:
        return sum(filter(None, own))
    if None in others or width is None:
        raise Unsettled("a row's scores are followed by other values, of a number that varies", NAME_THE_TASK)
    return width - sum(filter(None, others))


def _extras_in_values(columns: NDArray[Any], stated: Stated) -> int:
    """How many columns follow the leading probabilities."""
    probable = are_probabilities(columns)
    if not probable.all():
        return len(probable) - int(probable.argmin()) if probable[0] else 0
    # A class is likely at few anchors. An angle or a keypoint may lie in 0 to 1 too, but is large at many.
    shares = (columns > CONFIDENT).mean(axis=(0, 1)) if columns.size else np.zeros(1)
    if shares[-1] > 1 / 4 > 5 * shares[0] and stated.background_class != len(shares) - 1:
        raise Unsettled("a row's last value is too often large to be a class's score", NAME_THE_TASK)
    return 0


def count_extras(
    columns: NDArray[Any] | None, spans: Sequence[Span], width: int | None, first: int, stated: Stated
) -> int | None:
    """By the graph, else by the values of the `columns` from the `first` class on. None if neither shows."""
    if (count := _extras_in_graph(spans, width)) is not None and (width is None or count < width - first):
        return count
    return None if columns is None or stated.sigmoid else _extras_in_values(columns, stated)


def may_hold_extras(columns: int) -> bool:
    """Whether as many columns after the box are usual for pose, rotated boxes (16, 19) or masks (112)."""
    one_class_with_keypoints = columns % 3 == 1 and columns > 3 * _FEWEST_KEYPOINTS
    return one_class_with_keypoints or 0 < columns - _COCO_KEYPOINT_VALUES <= 4
