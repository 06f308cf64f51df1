"""Each point's voxel."""

from typing import Any

from perceptops._api.annotations import Numbers
from perceptops._api.far_voxels import proxies_if_far
from perceptops._call import call


def voxel_coords(points: Any, *, point_cloud_range: Numbers, voxel_size: Numbers, out: Any = None) -> Any:
    """Each point's cell in the grid of `voxelize_packed`, as mmcv's dynamic voxelization gives it.

    Args:
        points: [M,C], x y z first.
        point_cloud_range: Three minima, then three maxima.
        voxel_size: Along x, y and z.
        out: Where to write the result.

    Returns:
        int32 [M,3] as (z, y, x). All three are -1 for a point outside the grid, or with a NaN.
    """
    attributes = {"point_cloud_range": point_cloud_range, "voxel_size": voxel_size}
    points, attributes = proxies_if_far(points, attributes)
    return call("voxel_coords", [points], attributes, None if out is None else [out])[0]
