"""What boxes' values show of their form, and the change between forms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_CORNERS = "with boxes that end before they start (for centres and sizes pass `box_format` center)"
# A fraction of the input may pass 1 where a box overhangs it. No detector's pixels all stay this small.
_MOST_FRACTION = 2


def are_fractions(boxes: NDArray[Any]) -> bool:
    sizes = np.abs(boxes[np.isfinite(boxes)])
    return bool(sizes.any() and (sizes > _MOST_FRACTION).mean() < 1e-3 and np.median(sizes[sizes > 0]) <= 1)


def are_corners(boxes: NDArray[Any], share: float = 0.9) -> bool:
    """Whether so many of the boxes, less padding, end after they start. Centres and sizes seldom do."""
    filled = boxes[boxes.any(axis=-1)]
    return bool(len(filled) and (filled[:, 2:4] >= filled[:, :2]).all(axis=1).mean() > share)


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
