"""Voxels of clouds of any lengths, with no unused row."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from perceptops._api.annotations import Numbers
from perceptops._api.far_voxels import call_anywhere
from perceptops._api.records import as_rows, is_records


class PackedVoxels(NamedTuple):
    """What `voxelize_packed` makes: T voxels, cloud after cloud."""

    voxels: Any
    """[T,P,C], zero padded; or the means, [T,C]. Their type is that of `voxelize`'s features."""
    coords: Any
    """int32 [T,4], as (sample, z, y, x)."""
    points_per_voxel: Any
    """int32 [T]."""
    voxel_of_point: Any
    """int32, for each point of each cloud in turn: its voxel's row, or -1 if it is not kept."""


def voxelize_packed(
    clouds: Iterable[Any],
    *,
    point_cloud_range: Numbers,
    voxel_size: Numbers,
    max_voxels: int | None = None,
    max_points_per_voxel: int | None = None,
    mean: bool = False,
) -> PackedVoxels:
    """Groups points into voxels as spconv does. On a GPU it waits once, to learn how many there are.

    Voxels are numbered by their first point, and each keeps its first points. The grid is (max - min) / size
    rounded half up, and a point counts when its cell is inside.

    Args:
        clouds: Each is [M,C], x y z first, with any M; or a structured array with the fields x, y and z.
        point_cloud_range: Three minima, then three maxima.
        voxel_size: Along x, y and z.
        max_voxels: For each cloud; None for no limit.
        max_points_per_voxel: P; None for no limit, which needs `mean`.
        mean: Give the mean of each voxel's kept points in their place.
    """
    for name, limit in (("max_voxels", max_voxels), ("max_points_per_voxel", max_points_per_voxel)):
        if isinstance(limit, (int, float, np.number)) and limit < 1:
            raise ValueError(
                f"voxelize_packed: {name}: expected at least 1, or None for no limit, got {limit}"
            )
    if max_points_per_voxel is None and not mean:
        raise ValueError(
            "voxelize_packed: max_points_per_voxel: expected a number unless mean is set, got None"
        )
    if is_records(clouds) or getattr(clouds, "ndim", None) == 2:
        clouds = [clouds]
    given = [
        as_rows(f"voxelize_packed: clouds[{i}]", x) if is_records(x) else x for i, x in enumerate(clouds)
    ]
    if not given:
        raise ValueError("voxelize_packed: clouds: expected at least one cloud, got none")
    attributes = {
        "point_cloud_range": point_cloud_range,
        "voxel_size": voxel_size,
        "max_voxels": 0 if max_voxels is None else max_voxels,
        "max_points_per_voxel": 0 if max_points_per_voxel is None else max_points_per_voxel,
        "mean": mean,
    }
    return PackedVoxels(*call_anywhere("voxelize_packed", given, attributes))
