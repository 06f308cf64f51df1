"""Each point's voxel."""

import numpy as np

from operators import RANGE, quiet


def sample(rng, batch, size, _dtype):
    points = rng.uniform([-1, -5, -3, 0], [9, 5, 1, 1], (batch * size, 4)).astype(np.float32)
    return [points], {"point_cloud_range": RANGE, "voxel_size": [0.3, 1.0, 4.0]}


@quiet
def reference(points, *, point_cloud_range, voxel_size):
    low, high = np.float32(point_cloud_range).reshape(2, 3)
    size = np.float32(voxel_size)
    cells = np.floor((np.float32(points[:, :3]) - low) / size)
    inside = ((cells >= 0) & (cells < np.floor((high - low) / size + 0.5))).all(1, keepdims=True)
    return np.where(inside, cells[:, ::-1], -1).astype(np.int32)
