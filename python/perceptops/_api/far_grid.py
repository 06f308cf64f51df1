"""A grid of voxels in float64, and the tests of whether a call needs one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perceptops._api.far_boxes import MOST_ROUNDING, MOST_SIZES, rounding_of
from perceptops._call import Library
from perceptops._call.conversions import REALS, WIDE

# With float32 points, only a bound that rounding would move by this share of a cell takes the slower way.
_MOST_SHIFT = 1e-2


@dataclass(frozen=True)
class Grid:
    lows: Sequence[float]
    highs: Sequence[float]
    sizes: Sequence[float]
    ends_at_highs: bool
    """The plugin's grid does, and rounds its count of cells half to even. spconv's rounds it half up."""
    is_far: bool

    def as_unit_cubes(self) -> dict[str, Any]:
        spans = [
            (high - low) / size for low, high, size in zip(self.lows, self.highs, self.sizes, strict=True)
        ]
        cells = [round(span) if self.ends_at_highs else math.floor(span + 0.5) for span in spans]
        # The operator refuses a grid without cells, in its own words.
        return {"point_cloud_range": [0, 0, 0, *(n or 0.25 for n in cells)], "voxel_size": [1, 1, 1]}

    def proxies(self, library: Library, points: Any) -> Any:
        """float32 [...,3] for float64 points."""
        xp = library.xp
        columns = []
        for axis in range(3):
            values = points[..., axis]
            # On a GPU, torch multiplies by the reciprocal of a divisor that is a number.
            cells = xp.floor((values - self.lows[axis]) / xp.full_like(values, self.sizes[axis])) + 0.5
            columns.append(xp.where(values < self.highs[axis], cells, -1) if self.ends_at_highs else cells)
        return library.convert(xp.stack(columns, -1), "float32")


def is_plainly_near(attributes: dict[str, Any]) -> bool:
    """A quick test of lists, which spares the usual call the microseconds of `grid_of`."""
    bounds, sizes = attributes["point_cloud_range"], attributes["voxel_size"]
    if type(bounds) not in (list, tuple) or type(sizes) not in (list, tuple):
        return False
    try:
        x1, y1, z1, x2, y2, z2 = bounds
        most = MOST_SIZES * min(sizes) if type(x1) in (int, float) else -1
        is_near: bool = -most <= x1 <= x2 <= most and -most <= y1 <= y2 <= most and -most <= z1 <= z2 <= most
        return is_near
    except (TypeError, ValueError, IndexError):
        return False


def grid_of(
    library: Library, clouds: list[Any], attributes: dict[str, Any], ends_at_highs: bool
) -> Grid | None:
    """None if float32 serves the call whatever the points hold. The operator names any mistake."""
    bounds = library.numbers_in(attributes, "point_cloud_range")
    sizes = library.numbers_in(attributes, "voxel_size")
    if len(bounds) != 6 or len(sizes) != 3:
        return None
    is_wide = are_wide(library, clouds)
    axes = [(bounds[axis], bounds[axis + 3], sizes[axis]) for axis in range(3)]
    if not all(size > 0 and 0 < (high - low) / size < math.inf for low, high, size in axes):
        return None
    if not all(x.ndim >= 2 and x.shape[-1] >= 3 and library.type_of(x) in REALS for x in clouds):
        return None
    is_far = any(
        abs(end) > MOST_SIZES * size and (is_wide or abs(end - _rounded(end)) > _MOST_SHIFT * size)
        for low, high, size in axes
        for end in (low, high)
    )
    may_need_float64 = is_far or (is_wide and clouds[0].shape[-1] > 3)
    return Grid(bounds[:3], bounds[3:], sizes, ends_at_highs, is_far) if may_need_float64 else None


def _rounded(number: float) -> float:
    """To the 24 bits of float32, by Veltkamp's split, which torch.compile can trace."""
    scaled = number * (2.0**29 + 1)
    return scaled - (scaled - number)


def needs_float64(library: Library, grid: Grid, points: Any) -> bool:
    """Near the origin, that is so if float32 would move a value after z of a point within the range."""
    if grid.is_far:
        return True
    is_moved = rounding_of(library, points[..., 3:]) > MOST_ROUNDING
    may_read = library.may_read(points)
    if may_read and not is_moved.any():
        return False
    for axis in range(3):
        values = points[..., axis : axis + 1]
        is_moved = is_moved & (values >= grid.lows[axis]) & (values <= grid.highs[axis])
    if may_read:
        return bool(is_moved.any())
    refusal = (
        "points: float32 cannot hold a value after z, such as a time: subtract its start, or call eagerly"
    )
    return not library.refuse_later(is_moved.any(), refusal)


def are_wide(library: Library, clouds: list[Any]) -> bool:
    return any(library.type_of(x) in WIDE for x in clouds)
