"""A YOLO's grids, and the sizes of input that fit a head."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._detection.head import Size

STRIDES = (8, 16, 32)
_OTHER_STRIDES = ((8, 16, 32, 64), (4, 8, 16, 32), (16, 32))  # P6, P2 and tiny models.
_MOST_OBLONG = 8
_MOST_CELLS_AWAY = 2


def count_cells(size: Size, strides: tuple[int, ...] = STRIDES) -> int:
    return sum((size[0] // stride) * (size[1] // stride) for stride in strides)


def grid_cells(size: Size, per_cell: int = 1) -> NDArray[np.float32]:
    """The column, row and stride of each anchor, in the order of a head."""
    grids = []
    for stride in STRIDES:
        rows, columns = np.indices((size[1] // stride, size[0] // stride)).reshape(2, -1)
        grids += [np.column_stack([columns, rows, np.full_like(rows, stride)])] * per_cell
    return np.concatenate(grids).astype(np.float32)


def sizes_with(anchors: int, per_cell: int = 1) -> list[Size]:
    """Every likely input that has so many anchors: 3,024 are those of 384x384, and of 512x288."""
    side = STRIDES[-1]
    coarsest, rest = divmod(anchors, count_cells((side, side)) * per_cell)
    sides = [(x, coarsest // x) for x in range(1, coarsest + 1) if not rest and coarsest % x == 0]
    return [(x * side, y * side) for x, y in sides if max(x, y) <= _MOST_OBLONG * min(x, y)]


def fits_grids(anchors: int | None, per_cell: int, size: Size | None) -> bool:
    """Whether an input of this size, or without one of any size, has so many anchors."""
    if size is None:
        return bool(sizes_with(anchors or 0, per_cell))
    return any(anchors == per_cell * count_cells(size, strides) for strides in (STRIDES, *_OTHER_STRIDES))


def sizes_that_hold(boxes: NDArray[Any], per_cell: int) -> list[Size]:
    """The inputs on whose grids each of these [A,4] centres and sizes lies at its own cell."""

    def holds(size: Size) -> bool:
        cells = grid_cells(size, per_cell)
        away = np.abs(boxes[:, :2] - (cells[:, :2] + 0.5) * cells[:, 2:]) - boxes[:, 2:] / 2
        return bool((away <= _MOST_CELLS_AWAY * cells[:, 2:]).all(axis=1).mean() > 0.95)

    return list(filter(holds, sizes_with(len(boxes), per_cell)))


def fits_a_square(anchors: int) -> bool:
    return any(width == height for per_cell in (1, 3) for width, height in sizes_with(anchors, per_cell))
