"""The gradients of deformable attention."""

from itertools import product

import numpy as np

from operators import deformable_attention


def sample(rng, batch, size, dtype):
    arrays, _ = deformable_attention.sample(rng, batch, size, dtype)
    grad_output = rng.normal(size=(batch, size, *arrays[0].shape[2:])).astype(dtype)
    return [*arrays, grad_output], {"deterministic": True}


def reference(
    value, spatial_shapes, level_start_index, locations, weights, grad_output, *, deterministic=True
):
    """For finite locations and levels that fit."""
    of_value, of_locations, of_weights = (np.zeros(x.shape) for x in (value, locations, weights))
    for n, q, m, level, p in np.ndindex(weights.shape):
        (height, width), at = spatial_shapes[level], (n, q, m, level, p)
        x, y = np.float64(locations[at]) * (width, height) - 0.5
        left, top = int(np.floor(x)), int(np.floor(y))
        for right, down in product((0, 1), repeat=2):
            if not (0 <= left + right < width and 0 <= top + down < height):
                continue
            pixel = n, level_start_index[level] + (top + down) * width + left + right, m
            across, along = 1 - abs(x - left - right), 1 - abs(y - top - down)
            agreement = np.float64(value[pixel]) @ grad_output[n, q, m]
            slopes = np.array([(2 * right - 1) * along * width, (2 * down - 1) * across * height])
            of_value[pixel] += weights[at] * across * along * grad_output[n, q, m]
            of_weights[at] += across * along * agreement
            of_locations[at] += weights[at] * agreement * slopes
    return (
        of_value.astype(value.dtype),
        of_locations.astype(locations.dtype),
        of_weights.astype(weights.dtype),
    )
