"""Pillar scatter."""

import numpy as np

DEPLOYED = {
    "PillarScatterPlugin": [
        (
            {"dense_shape": [496, 432]},
            [(dtype, [batch, 40000, 64]), ("int32", [batch, 40000, 4]), ("int32", [batch])],
        )
        for dtype, batch in (("float32", 1), ("float16", 8))
    ],
}


def sample(rng, batch, size, dtype):
    return [
        rng.normal(size=(batch, size, 5)).astype(dtype),
        rng.integers(-1, 8, (batch, size, 4), np.int32),
        rng.integers(size // 2, size + 1, batch, np.int32),
    ], {"dense_shape": [7, 8]}


def reference(features, coords, count, *, dense_shape):
    batch, pillars, channels = features.shape
    height, width = dense_shape
    dense = np.zeros((batch, channels, height, width), features.dtype)
    for n in range(batch):
        for pillar in range(min(int(count[n]), pillars)):
            y, x = coords[n, pillar, 2:].tolist()
            if y in range(height) and x in range(width):
                dense[n, :, y, x] = features[n, pillar]
    return dense
