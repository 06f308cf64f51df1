"""The forms of a box, and what values rule out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

ROUNDING = 0.01  # A quantised probability may be this far outside 0 to 1.


def are_probabilities(values: NDArray[Any]) -> NDArray[np.bool_]:
    """For each column. A NaN is never kept, so it does no harm."""
    outside = (values < -ROUNDING) | (values > 1 + ROUNDING)
    return np.asarray(~outside.any(axis=tuple(range(values.ndim - 1))))


def are_corners(boxes: NDArray[Any]) -> bool:
    """Whether nearly all the boxes end after they start. Centres and sizes seldom do."""
    inverted = (boxes[..., 2:4] < boxes[..., :2]).any(axis=-1)
    return bool(inverted.sum() <= boxes.any(axis=-1).sum() / 10)


def corners_of(centered: NDArray[Any]) -> NDArray[Any]:
    centres, halves = centered[..., :2], centered[..., 2:4] / 2
    return np.concatenate([centres - halves, centres + halves], axis=-1)


def outlines_of(rotated: NDArray[Any]) -> NDArray[Any]:
    """The four corners, [N,4,2], of rows of x, y, width, height and angle."""
    cos, sin = np.cos(rotated[:, 4:]), np.sin(rotated[:, 4:])
    along, across = np.hstack([cos, sin]) * rotated[:, 2:3] / 2, np.hstack([-sin, cos]) * rotated[:, 3:4] / 2
    return np.stack(
        [rotated[:, :2] + a * along + b * across for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))], 1
    )
