"""The grid that a cloud is voxelized on: a data set's preset, or one fitted around the cloud."""

from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._io.clouds import Cloud
from perceptops.cli._batch import counted

# From here on, float32 coordinates are a millimetre or more apart.
_FAR = 8192.0
_BLUR = 1e-6  # Of a field's span; float32 gives a sixteenth of that around zero.
_MOST_CELLS = 1_000_000  # Along an axis; just under the operator's limit.


class Preset(str, Enum):
    KITTI = "kitti"
    NUSCENES = "nuscenes"
    WAYMO = "waymo"
    FIT = "fit"


def _offset_of(values: NDArray[Any]) -> float:
    """Where a field starts, if it lies so far from zero that float32 would blur it, as time stamps do."""
    values = values[np.isfinite(values) & (values != 0)]  # Drivers write 0 for a beam that did not return.
    if not len(values) or np.abs(values).min() < _FAR:
        return 0.0
    with np.errstate(over="ignore"):
        error = np.abs(values.astype(np.float32) - values).max()
        return float(np.floor(values.min())) if error > _BLUR * np.ptp(values) else 0.0


@dataclass(frozen=True)
class Grid:
    name: str
    point_cloud_range: tuple[float, ...]
    voxel_size: tuple[float, ...]
    max_voxels: int
    max_points_per_voxel: int

    @property
    def origin(self) -> NDArray[np.float64]:
        """What is subtracted from map coordinates, so that float32 holds them. Zero for a sensor's own."""
        low, high = np.reshape(self.point_cloud_range, (2, 3))
        return np.where((low >= _FAR) | (high <= -_FAR), np.floor(low), 0.0)

    @property
    def cells(self) -> NDArray[np.int64]:
        low, high = np.reshape(self.point_cloud_range, (2, 3))
        return np.asarray(np.rint((high - low) / self.voxel_size), np.int64)

    @property
    def unit(self) -> str:
        return "pillar" if self.cells[2] == 1 else "voxel"

    def localize(self, points: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """The points in float32, and what was subtracted from each field: the origin, or a time's start."""
        placed = np.isfinite(points[:, :3]).all(axis=1)
        offsets = np.array([*self.origin, *(_offset_of(values[placed]) for values in points.T[3:])])
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(points - offsets, np.float32), offsets

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `voxelize`, for localized points."""
        return {
            "point_cloud_range": (self.point_cloud_range - np.tile(self.origin, 2)).tolist(),
            "voxel_size": self.voxel_size,
            "max_voxels": self.max_voxels,
            "max_points_per_voxel": self.max_points_per_voxel,
        }


# The usual PointPillars settings for each data set.
PRESETS = {
    Preset.KITTI: Grid("kitti", (0, -39.68, -3, 69.12, 39.68, 1), (0.16, 0.16, 4), 40000, 32),
    Preset.NUSCENES: Grid("nuscenes", (-51.2, -51.2, -5, 51.2, 51.2, 3), (0.2, 0.2, 8), 30000, 20),
    Preset.WAYMO: Grid("waymo", (-74.88, -74.88, -2, 74.88, 74.88, 4), (0.32, 0.32, 6), 150000, 20),
}


def default_preset(path: Path, points: NDArray[Any]) -> Preset:
    """Only a .bin file is likely to come from a known data set."""
    by_width = {4: Preset.KITTI, 5: Preset.NUSCENES} if path.suffix.lower() == ".bin" else {}
    return by_width.get(points.shape[1], Preset.FIT)


def _extent(points: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    finite = points[np.isfinite(points[:, :3]).all(axis=1), :3].astype(np.float64)
    if not len(finite):
        raise ValueError("no point has finite x, y and z")
    return finite.min(axis=0), finite.max(axis=0)


def _spans(points: NDArray[Any]) -> str:
    return ", ".join(f"{axis} {a:g} to {b:g}" for axis, a, b in zip("xyz", *_extent(points), strict=True))


def _fitted(
    points: NDArray[Any], bounds: tuple[float, ...] | None, voxel_size: tuple[float, ...] | None
) -> Grid:
    """KITTI's pillars, as tall as the range, which by default is the whole cells that hold every point."""
    kitti = PRESETS[Preset.KITTI]
    if bounds is None:
        step = np.array(voxel_size or (*kitti.voxel_size[:2], 1.0))
        if not (step > 0).all():
            raise ValueError(f"--voxel-size must be positive, not {' '.join(map(str, step))}")
        low, high = _extent(points)
        if ((high - low) / step >= _MOST_CELLS).any():
            raise ValueError(
                f"the cloud spans {_spans(points)}, too far for one grid: pass --range or --voxel-size"
            )
        # The margin keeps the outermost points inside once they are rounded to float32.
        bounds = (*np.floor(low / step - 0.01) * step, *np.ceil(high / step + 0.01) * step)
    voxel_size = voxel_size or (*kitti.voxel_size[:2], float(bounds[5] - bounds[2]))
    return replace(kitti, name="fitted", point_cloud_range=tuple(map(float, bounds)), voxel_size=voxel_size)


def choose_grid(preset: Preset, points: NDArray[Any], **given: Any) -> Grid:
    """The preset's grid, with those fields of Grid replaced that are given and not None."""
    changes = {name: value for name, value in given.items() if value is not None}
    if preset is Preset.FIT:
        grid = _fitted(points, changes.get("point_cloud_range"), changes.get("voxel_size"))
    else:
        grid = PRESETS[preset]
    if changes.keys() & {"point_cloud_range", "voxel_size"}:
        changes["name"] = "custom"
    return replace(grid, **changes)


def summarize(grid: Grid, cloud: Cloud, offsets: NDArray[np.float64], count: int) -> str:
    """Says what came of a cloud, and refuses one that missed the grid."""
    points = cloud.points
    if not count:
        raise ValueError(
            f"every point is out of the {grid.name} grid's range, "
            f"{' '.join(f'{bound:g}' for bound in grid.point_cloud_range)}; "
            f"the cloud spans {_spans(points)}: pass --preset fit, or another --range"
        )
    full = " (the limit: --max-voxels raises it)" if count == grid.max_voxels else ""
    voxels = counted(count, grid.unit) + full
    moved = zip(cloud.names[3:], offsets[3:], strict=True)
    starts = "".join(f", field {name} counted from {offset:.0f}" for name, offset in moved if offset)
    return f"{voxels} from {counted(len(points), 'point')}, {grid.name} grid, {cloud.reading}{starts}"
