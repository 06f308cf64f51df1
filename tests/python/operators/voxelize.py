"""Padded voxels."""

from collections import namedtuple

import numpy as np

from operators import RANGE, quiet

Voxels = namedtuple("Voxels", "features coords count points_per_voxel")


KITTI = {"point_cloud_range": [0.0, -39.68, -3.0, 69.12, 39.68, 1.0], "voxel_size": [0.16, 0.16, 4.0]}
NUSCENES = {"point_cloud_range": [-54.0, -54.0, -5.0, 54.0, 54.0, 3.0], "voxel_size": [0.075, 0.075, 0.2]}


def _cloud_tensors(batch, points, columns):
    return [("float32", [batch, points, columns]), ("int32", [batch])]


DEPLOYED = {
    "VoxelGeneratorPlugin": [
        (KITTI | {"max_voxels": 40000, "max_num_points_per_voxel": 32}, _cloud_tensors(1, 204800, 4)),
        (KITTI | {"max_voxels": 12000, "max_num_points_per_voxel": 100}, _cloud_tensors(8, 25000, 4)),
        (NUSCENES | {"max_voxels": 160000, "max_num_points_per_voxel": 10}, _cloud_tensors(4, 300000, 5)),
    ],
}


def sample(rng, batch, size, _dtype):
    points = rng.uniform([-1, -5, -3, 0], [9, 5, 1, 1], (batch, size, 4)).astype(np.float32)
    return [points, rng.integers(size // 2, size + 1, batch, np.int32)], {
        "point_cloud_range": RANGE,
        "voxel_size": [1.0, 1.0, 4.0],
        "max_voxels": 40,
        "max_points_per_voxel": 3,
        "num_features": 10,
    }


@quiet
def reference(
    points,
    num_points=None,
    *,
    point_cloud_range,
    voxel_size,
    max_voxels,
    max_points_per_voxel,
    num_features=None,
):
    batched = points.ndim == 3
    points = (points if batched else points[None]).astype(np.float32)
    batch, capacity, channels = points.shape
    given = (
        np.full(batch, capacity) if num_points is None else np.reshape(num_points, batch).clip(0, capacity)
    )
    width = channels + 6 if num_features is None else num_features
    bounds, size = np.array(point_cloud_range, np.float32), np.array(voxel_size, np.float32)
    low, high = bounds[:3], bounds[3:]
    out = Voxels(
        np.zeros((batch, max_voxels, max_points_per_voxel, width), np.float32),
        np.zeros((batch, max_voxels, 4), np.int32),
        np.zeros(batch, np.int32),
        np.zeros((batch, max_voxels), np.int32),
    )
    for n in range(batch):
        xyz = points[n, : given[n], :3]
        cells = np.floor((xyz - low) / size)
        counted = np.all((low <= xyz) & (xyz < high) & (cells < np.rint((high - low) / size)), axis=1)
        members = {}  # a dict keeps the order of each cell's first point
        for point, cell in zip(np.flatnonzero(counted), cells[counted].astype(int).tolist(), strict=True):
            members.setdefault(tuple(cell), []).append(point)
        for voxel, (x, y, z) in enumerate(list(members)[:max_voxels]):
            kept = points[n, members[x, y, z][:max_points_per_voxel]].astype(np.float64)
            from_mean = kept[:, :3] - kept[:, :3].mean(axis=0)
            from_centre = kept[:, :3] - (low + size * (np.array([x, y, z]) + 0.5))
            out.features[n, voxel, : len(kept)] = np.concatenate([kept, from_mean, from_centre], 1)[:, :width]
            out.coords[n, voxel] = 0, z, y, x
            out.points_per_voxel[n, voxel] = len(kept)
            out.count[n] += 1
    return out if batched else Voxels(*(part[0] for part in out))
