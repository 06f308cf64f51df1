"""Voxels of clouds of any lengths, with no unused row."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from perceptops._api.annotations import Numbers
from perceptops._call import Library, shapes_of
from perceptops._call.conversions import REALS
from perceptops._call.gather import gather

_STEPS = ("assign_voxels: ", "pack_voxels: ")


class PackedVoxels(NamedTuple):
    """What `voxelize_packed` makes: T voxels, cloud after cloud."""

    voxels: Any
    """float32 [T,P,C], zero padded; or the means, [T,C]."""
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
        clouds: Each is [M,C], x y z first, with any M.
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
    if not (given := [clouds] if getattr(clouds, "ndim", None) == 2 else list(clouds)):
        raise ValueError("voxelize_packed: clouds: expected at least one cloud, got none")
    shared = {
        "point_cloud_range": point_cloud_range,
        "voxel_size": voxel_size,
        "max_points_per_voxel": 0 if max_points_per_voxel is None else max_points_per_voxel,
    }
    try:
        return _in_two_steps(given, shared, 0 if max_voxels is None else max_voxels, mean)
    except (TypeError, ValueError) as error:
        if not str(error).startswith(_STEPS):
            raise
        raise type(error)(f"voxelize_packed: {str(error).partition(': ')[2]}") from None


def _in_two_steps(given: list[Any], shared: dict[str, Any], max_voxels: int, mean: bool) -> PackedVoxels:
    library, clouds = gather("assign_voxels", given)
    attributes = {**shared, "max_voxels": max_voxels}
    if not (assigned := library.run_plain("assign_voxels", attributes, clouds, (), ())):
        clouds = _as_float32(library, clouds, attributes)
        assigned = library.run("assign_voxels", attributes, clouds)
    count, *assignment = assigned
    voxel_count = sum((count if hasattr(count, "tolist") else np.asarray(count)).tolist())

    attributes = {**shared, "voxel_count": voxel_count, "mean": mean}
    inputs = [*assignment, *clouds]
    packed = library.run_plain("pack_voxels", attributes, inputs, (), ()) or library.run(
        "pack_voxels", attributes, inputs
    )
    return PackedVoxels(*library.give([*packed, assignment[0]]))


def _as_float32(library: Library, clouds: list[Any], attributes: dict[str, Any]) -> list[Any]:
    types = [library.type_of(cloud) for cloud in clouds]
    for position, dtype in enumerate(types):
        if dtype not in REALS:
            raise TypeError(f"voxelize_packed: clouds[{position}]: expected real numbers, got {dtype}")
    library.check_before_copy("assign_voxels", attributes, shapes_of(clouds))
    return [
        x if dtype == "float32" else library.convert(x, "float32")
        for x, dtype in zip(clouds, types, strict=True)
    ]
