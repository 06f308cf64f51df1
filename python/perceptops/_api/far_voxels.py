"""Voxels that float32 cannot give: of a grid far from the origin, or of points with values such as times.

Each point's cell is found here in float64. The kernels then group proxies of the points, which stand in the
middles of the cells of a grid of unit cubes, and carry each point's number.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from perceptops._api.far_boxes import MOST_ROUNDING, MOST_SIZES, rounding_of
from perceptops._call import Library, call, library_of
from perceptops._call.conversions import REALS, WIDE
from perceptops._call.library import shapes_of

# A point's number travels as two digits to this base, each of which float32 holds.
_BASE = 2**20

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


def voxelize_if_far(inputs: list[Any], attributes: dict[str, Any], batchless: tuple[int, ...]) -> list[Any]:
    """The results of `voxelize`, or none if float32 serves the call."""
    library = library_of(inputs[0])
    if not (grid := _grid_of(library, inputs[:1], attributes, ends_at_highs=True)):
        return []
    attributes = {**attributes, **grid.as_unit_cubes()}
    library.check_before_copy("voxelize", attributes, shapes_of(inputs, batchless))
    return library.compute(partial(_voxelize, grid, attributes, batchless), inputs)


def pack_if_far(clouds: list[Any], attributes: dict[str, Any]) -> list[Any]:
    """The results of `voxelize_packed`, or none if float32 serves the call."""
    library = library_of(clouds[0])
    if not (grid := _grid_of(library, clouds, attributes, ends_at_highs=False)):
        return []
    attributes = {**attributes, **grid.as_unit_cubes()}
    library.check_before_copy("voxelize_packed", attributes, shapes_of(clouds))
    return library.compute(partial(_pack, grid, attributes), clouds)


def _grid_of(
    library: Library, clouds: list[Any], attributes: dict[str, Any], ends_at_highs: bool
) -> Grid | None:
    """None if float32 serves the call whatever the points hold. The operator names any mistake."""
    bounds = library.numbers_in(attributes, "point_cloud_range")
    sizes = library.numbers_in(attributes, "voxel_size")
    if len(bounds) != 6 or len(sizes) != 3:
        return None
    is_wide = _are_wide(library, clouds)
    if not is_wide and max(max(bounds), -min(bounds)) <= MOST_SIZES * min(sizes):
        return None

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


def _needs_float64(library: Library, grid: Grid, points: Any) -> bool:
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


def _voxelize(
    grid: Grid, attributes: dict[str, Any], batchless: tuple[int, ...], library: Library, inputs: list[Any]
) -> list[Any]:
    xp = library.xp
    points = library.convert(inputs[0], "float64")
    if not _needs_float64(library, grid, points):
        return []
    proxies = [_numbered(library, grid, points), *inputs[1:]]
    grouped, *rest = call("voxelize", proxies, {**attributes, "num_features": 5}, None, batchless)
    features, is_used = _looked_up(library, points, grouped)
    if (wanted := int(attributes["num_features"])) > points.shape[-1]:
        places, cells = features[..., :3], library.convert(grouped[..., :3], "float64")
        from_mean = places - places.sum(-2)[..., None, :] / is_used.sum(-2).clip(1)[..., None, :]
        centres = xp.stack([grid.lows[axis] + cells[..., axis] * grid.sizes[axis] for axis in range(3)], -1)
        features = xp.concatenate(
            [features, xp.where(is_used, from_mean, 0), xp.where(is_used, places - centres, 0)], -1
        )
    dense = xp.concatenate([features[..., :wanted]], -1)  # every library copies for this
    return [_like(library, dense, inputs[:1]), *rest]


def _pack(grid: Grid, attributes: dict[str, Any], library: Library, clouds: list[Any]) -> list[Any]:
    xp = library.xp
    points = xp.concatenate([library.convert(x, "float64") for x in clouds])
    if not _needs_float64(library, grid, points):
        return []

    def pack(rows: Any) -> list[Any]:
        parts, start = [], 0
        for cloud in clouds:
            parts.append(rows[start : start + cloud.shape[0]])
            start += cloud.shape[0]
        return call("voxelize_packed", parts, attributes)

    if not attributes["mean"]:
        grouped, *rest = pack(_numbered(library, grid, points))
        return [_like(library, _looked_up(library, points, grouped)[0], clouds), *rest]

    proxies = grid.proxies(library, points)

    def mean_of(values: Any) -> list[Any]:
        means, *rest = pack(xp.concatenate([proxies, library.convert(values, "float32")], -1))
        return [library.convert(means[:, 3:], "float64"), *rest]

    # A first mean in float32 is rough, but what it leaves over is small enough for a second.
    rough, *rest = mean_of(points)
    rough = xp.where(xp.isfinite(rough), rough, 0)
    left_over = points - _after_zeros(library, rough)[rest[-1] + 1]
    return [_like(library, rough + mean_of(left_over)[0], clouds), *rest]


def _numbered(library: Library, grid: Grid, points: Any) -> Any:
    """The proxies, each followed by the two digits of its point's number, which starts at 1."""
    xp = library.xp
    first = points[..., :1]
    numbers = xp.ones_like(first).reshape(-1).cumsum(0).reshape(first.shape)
    digits = xp.concatenate([xp.floor(numbers / _BASE), numbers % _BASE], -1)
    return xp.concatenate([grid.proxies(library, points), library.convert(digits, "float32")], -1)


def _looked_up(library: Library, points: Any, grouped: Any) -> tuple[Any, Any]:
    """The points in place of their numbered proxies, and which places are not padding."""
    digits = library.convert(grouped[..., 3:], "int64")
    numbers = digits[..., 0] * _BASE + digits[..., 1]
    return _after_zeros(library, points.reshape(-1, points.shape[-1]))[numbers], numbers[..., None] > 0


def _after_zeros(library: Library, rows: Any) -> Any:
    return library.xp.concatenate([library.xp.zeros_like(library.empty((1, rows.shape[1]), "float64")), rows])


def _like(library: Library, values: Any, clouds: list[Any]) -> Any:
    return values if _are_wide(library, clouds) else library.convert(values, "float32")


def _are_wide(library: Library, clouds: list[Any]) -> bool:
    return any(library.type_of(x) in WIDE for x in clouds)
