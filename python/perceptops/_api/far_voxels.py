"""Voxels that float32 cannot give: of a grid far from the origin, or of points with values such as times.

Each point's cell is found here in float64. The kernels then group proxies of the points, which stand in the
middles of the cells of a grid of unit cubes, and carry each point's number.
"""

from __future__ import annotations  # or each call would evaluate those of its inner function

from functools import partial
from typing import Any

from perceptops._api.far_grid import Grid, are_wide, grid_of, is_plainly_near, needs_float64
from perceptops._call import Library, call, gather, library_of
from perceptops._call.library import Positions, shapes_of

# A point's number travels as two digits to this base, each of which float32 holds.
_BASE = 2**20


def call_anywhere(
    name: str, inputs: list[Any], attributes: dict[str, Any], batchless: Positions = ()
) -> list[Any]:
    """`call` for "voxelize" and "voxelize_packed", in float64 where that is needed."""

    def in_float64(inputs: list[Any], attributes: dict[str, Any]) -> list[Any] | None:
        library, is_padded = library_of(inputs[0]), name == "voxelize"
        if not (grid := grid_of(library, inputs[:1] if is_padded else inputs, attributes, is_padded)):
            return None
        attributes = {**attributes, **grid.as_unit_cubes()}
        library.check_before_copy(name, attributes, shapes_of(inputs, batchless))
        steps = (
            partial(_voxelize, grid, attributes, batchless) if is_padded else partial(_pack, grid, attributes)
        )
        return library.compute(steps, inputs)

    if is_plainly_near(attributes):
        return call(name, inputs, attributes, None, batchless, otherwise=in_float64)
    return in_float64(gather(name, inputs), attributes) or call(name, inputs, attributes, None, batchless)


def proxies_if_far(points: Any, attributes: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments with which `voxel_coords` finds the right cells in float32."""
    if is_plainly_near(attributes):
        return points, attributes
    arrays = gather("voxel_coords", [points])
    library = library_of(arrays[0])
    grid = grid_of(library, arrays, attributes, ends_at_highs=False)
    if not (grid and grid.is_far):
        return points, attributes
    proxies = library.compute(lambda host, x: [grid.proxies(host, host.convert(x[0], "float64"))], arrays)
    return proxies[0], grid.as_unit_cubes()


def _voxelize(
    grid: Grid, attributes: dict[str, Any], batchless: Positions, library: Library, inputs: list[Any]
) -> list[Any]:
    xp = library.xp
    points = library.convert(inputs[0], "float64")
    if not needs_float64(library, grid, points):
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
    if not needs_float64(library, grid, points):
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
    return values if are_wide(library, clouds) else library.convert(values, "float32")
