"""The boxes that suppression keeps. They are float32 near the origin, and float64 far from it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from perceptops._call import Library, gather, library_of
from perceptops._call.conversions import WIDE
from perceptops._call.numpy import NUMPY

MOST_ROUNDING = 1e-3
"""float32 holds a value if rounding moves it no more than this, which is so up to about 30,000."""

MOST_SIZES = 2**14
"""So many box or cell sizes from the origin, float32 moves a place by a thousandth of that size."""

# float32 holds a box if rounding moves it by at most these shares of its longer and of its shorter side.
_OF_LONGER, _OF_SHORTER = 1e-4, 1e-2

# From rows of boxes to the columns that place them, and their two sides.
Layout = Callable[[Any], tuple[Any, Any, Any]]


def corner_rows(rows: Any) -> tuple[Any, Any, Any]:
    return rows, abs(rows[..., 2:3] - rows[..., 0:1]), abs(rows[..., 3:4] - rows[..., 1:2])


def rotated_rows(rows: Any) -> tuple[Any, Any, Any]:
    first = 2 if rows.shape[-1] == 5 else 3
    return rows[..., :2], rows[..., first : first + 1], rows[..., first + 1 : first + 2]


def rounding_of(library: Library, array: Any) -> Any:
    return abs(array - library.convert(array, "float32"))


def like_anchors(boxes: Any, anchors: Any) -> Any:
    """Decoded boxes get the type of their deltas, which must so be as wide as the anchors."""
    library = library_of(boxes)
    is_widened = library.type_of(anchors) in WIDE and library.type_of(boxes) in (
        "float32",
        "float16",
        "bfloat16",
    )
    return library.convert(boxes, "float64") if is_widened else boxes


def narrowed(detections: list[Any], layout: Layout) -> list[Any]:
    """The outputs of suppression, with float64 boxes and scores in float32 unless that would move a box."""
    count, boxes, scores, *rest = detections
    # The usual call ends at this test. A type that does not tell its size gets the full one.
    try:
        if boxes.dtype.itemsize < 8 and scores.dtype.itemsize < 8:
            return detections
    except AttributeError:
        pass
    arrays = gather("nms", [boxes, scores])
    library = library_of(arrays[0])
    if all(library.type_of(x) != "float64" for x in arrays):
        return detections
    return [count, *library.compute(partial(_narrow, layout), arrays), *rest]


def _narrow(layout: Layout, library: Library, arrays: list[Any]) -> list[Any]:
    boxes = arrays[0]
    if library.type_of(boxes) == "float64" and (
        not library.may_read(boxes) or _is_far(library.to_host(boxes), layout)
    ):
        return arrays
    return [library.convert(x, "float32") if library.type_of(x) == "float64" else x for x in arrays]


def _is_far(boxes: Any, layout: Layout) -> bool:
    """The kept boxes are few, so NumPy looks at them sooner than a GPU could be asked to."""
    with np.errstate(all="ignore"):
        places, first, second = layout(boxes)
        shorter, longer = np.minimum(first, second), np.maximum(first, second)
        allowed = np.minimum(_OF_LONGER * longer, _OF_SHORTER * shorter)
        is_moved = (rounding_of(NUMPY, places) > allowed) & (shorter > 0)
        return bool(is_moved.any() or (rounding_of(NUMPY, boxes) > MOST_ROUNDING).any())
