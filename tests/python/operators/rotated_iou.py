"""The overlap of rotated boxes."""

import numpy as np

from lidar_reference import measured

TOLERANCE = 1e-4


def rotated_boxes(rng, *shape):
    return rng.uniform([0, 0, 8, 8, -4], [40, 40, 40, 20, 4], (*shape, 5))


def sample(rng, batch, _size, dtype):
    return [rotated_boxes(rng, batch).astype(dtype) for _ in "ab"], {"aligned": True}


def reference(a, b, *, aligned=False, overlap="iou"):
    return np.float32(measured(a if aligned else a[:, None], b, overlap))
