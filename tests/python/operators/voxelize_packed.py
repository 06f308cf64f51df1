"""Voxels of clouds of any lengths."""

from lidar_reference import voxelize_packed
from operators import voxelize

reference = voxelize_packed


def sample(rng, batch, size, dtype):
    (points, counts), attributes = voxelize.sample(rng, max(batch, 1), size, dtype)
    del attributes["num_features"]
    return [cloud[: count * (batch > 0)] for cloud, count in zip(points, counts, strict=True)], attributes
