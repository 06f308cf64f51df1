"""Which boxes hold which points."""

import numpy as np


def sample(rng, batch, size, dtype):
    boxes = rng.uniform([0, 0, -1, 2, 1, 1, -4], [8, 8, 1, 6, 3, 3, 4], (batch, 5, 7))
    return [rng.uniform([0, 0, -1, 0], [8, 8, 1, 1], (batch, size, 4)).astype(dtype), boxes.astype(dtype)], {}


def reference(points, boxes, *, result="first", origin="center", margin=0.0, strict=False):
    """For valid boxes."""
    x, y, z, length, width, height, yaw = np.moveaxis(np.float64(boxes)[..., None, :7], -1, 0)
    px, py, pz = np.moveaxis(np.float64(points)[..., None, :, :3], -1, 0)
    local = (px - x + 1j * (py - y)) * np.exp(-1j * yaw)

    def beyond(distance, half):
        return np.float32(abs(distance)) - np.float32(half)

    sideways = np.maximum(beyond(local.real, length / 2 + margin), beyond(local.imag, width / 2 + margin))
    middle = z + height / 2 if origin == "bottom" else z
    flags = (sideways < 0 if strict else sideways <= 0) & (beyond(pz - middle, height / 2) <= 0)
    if result == "first":
        return np.int32(np.where(flags.any(-2), flags.argmax(-2), -1))
    return np.int32(flags if result == "by_box" else flags.swapaxes(-1, -2))
