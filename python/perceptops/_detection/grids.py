"""A YOLO's three grids, and what a head shows of the size of its input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._detection.head import Layout, Size

STRIDES = (8, 16, 32)
_CELLS_PER_COARSEST = 21  # 16 + 4 + 1 cells cover a cell of the coarsest grid.
_MOST_OBLONG = 8
_CAMERA_ASPECTS = (16 / 9, 3 / 2, 4 / 3)
# Centres lie up to this share outside the input, where an object is cut by its edge.
_OVERHANG = 0.1
# On YOLOX's real heads, boxes a true row apart differ about half as much as those four cells further.
_CLEARLY_ALIKE = 0.8


def count_cells(size: Size) -> int:
    return sum((size[0] // stride) * (size[1] // stride) for stride in STRIDES)


def grid_cells(size: Size) -> NDArray[np.float32]:
    """The column, row and stride of each cell, in the order of a head."""
    grids = [(size[0] // stride, size[1] // stride, stride) for stride in STRIDES]
    return np.array(
        [(x, y, stride) for width, height, stride in grids for y in range(height) for x in range(width)],
        np.float32,
    )


def sizes_with(anchors: int, per_cell: int = 1) -> list[Size]:
    """Every likely input that has so many anchors: 3,024 are those of 384x384, and of 512x288."""
    coarsest, rest = divmod(anchors, _CELLS_PER_COARSEST * per_cell)
    sides = [
        (across, coarsest // across)
        for across in range(1, coarsest + 1)
        if not rest and coarsest % across == 0
    ]
    return [(x * STRIDES[-1], y * STRIDES[-1]) for x, y in sides if max(x, y) <= _MOST_OBLONG * min(x, y)]


def _by_likeness(boxes: NDArray[Any], sizes: list[Size]) -> Size | None:
    """A cell's box is like that of the cell below it, which shows how long a row of the finest grid is."""
    finest = np.nan_to_num(boxes[: sizes[0][0] * sizes[0][1] // STRIDES[0] ** 2].astype(np.float64))

    def unlikeness(cells: int) -> float:
        return float(np.abs(finest[cells:] - finest[:-cells]).mean()) if cells < len(finest) else 0.0

    best = min(sizes, key=lambda size: unlikeness(size[0] // STRIDES[0]))
    row = best[0] // STRIDES[0]
    return best if unlikeness(row) < _CLEARLY_ALIKE * unlikeness(row + STRIDES[-1] // STRIDES[0]) else None


def possible_sizes(boxes: NDArray[Any], layout: Layout) -> list[Size]:
    """The inputs that [A,4] boxes may come from. A square wins unless a camera's shape fits too."""
    sizes = sizes_with(len(boxes), layout.anchors_per_cell)
    if len(sizes) < 2:
        return sizes
    if evident := _by_likeness(boxes, sizes):
        return [evident]
    if layout is not Layout.YOLOX:
        reach = np.nan_to_num(boxes[:, :2]).max(axis=0) / (1 + _OVERHANG)
        sizes = [size for size in sizes if (reach <= size).all()] or sizes
    usual = [
        size for size in sizes if np.isclose(max(size) / min(size), (1, *_CAMERA_ASPECTS), rtol=0.02).any()
    ]
    return usual if any(width == height for width, height in usual) else sizes


def fits_a_square(anchors: int) -> bool:
    return any(width == height for per_cell in (1, 3) for width, height in sizes_with(anchors, per_cell))
