"""Deformable attention."""

from itertools import product

import numpy as np

from operators import quiet

LEVELS = [(9, 12), (5, 6), (3, 3)]


def attention_inputs(rng, batch, queries=6, heads=2, channels=8, points=3, levels=LEVELS):
    sizes = [height * width for height, width in levels]
    samples = (batch, queries, heads, len(levels), points)
    return [
        rng.standard_normal((batch, sum(sizes), heads, channels), np.float32),
        np.int64(levels),
        np.cumsum([0, *sizes[:-1]]),
        rng.uniform(-0.2, 1.2, (*samples, 2)).astype(np.float32),
        rng.random(samples, np.float32),
    ]


def sampling_tensors(dtype, batch, pixels, queries, levels):
    samples = [batch, queries, 8, levels, 4]
    levels = [("int32", [levels, 2]), ("int32", [levels])]
    return [(dtype, [batch, pixels, 8, 32]), *levels, (dtype, [*samples, 2]), (dtype, samples)]


DEPLOYED = {
    "MultiscaleDeformableAttnPlugin_TRT": [
        ({}, sampling_tensors("float32", 2, 22223, 22223, 4)),
        ({}, sampling_tensors("float16", 1, 22223, 22223, 4)),
        ({}, sampling_tensors("float16", 8, 8400, 300, 3)),
    ],
    "MMCVMultiScaleDeformableAttention": [({}, sampling_tensors("float16", 6, 30825, 10000, 4))],
}


def sample(rng, batch, size, dtype, levels=3, index=np.int32):
    value, shapes, starts, locations, weights = attention_inputs(
        rng, batch, size, channels=16, points=4, levels=[*LEVELS, (2, 1)][:levels]
    )
    floats = [x.astype(dtype) for x in (value, locations, weights / 4)]
    return [floats[0], shapes.astype(index), starts.astype(index), *floats[1:]], {}


@quiet
def reference(value, spatial_shapes, level_start_index, sampling_locations, attention_weights):
    batch, pixels, heads, channels = value.shape
    total = np.zeros((batch, sampling_locations.shape[1], heads, channels))
    for level, (height, width) in enumerate(np.asarray(spatial_shapes).tolist()):
        start = int(level_start_index[level])
        if height <= 0 or width <= 0 or not 0 <= start <= pixels - height * width:
            continue
        image = value[:, start : start + height * width].reshape(batch, height, width, heads, channels)
        x = sampling_locations[:, :, :, level, :, 0].astype(np.float64) * width - 0.5
        y = sampling_locations[:, :, :, level, :, 1].astype(np.float64) * height - 0.5
        weight = attention_weights[:, :, :, level].astype(np.float64)
        for row, column in product([np.floor(y), np.floor(y) + 1], [np.floor(x), np.floor(x) + 1]):
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            n, _, m, _ = np.nonzero(inside)
            share = weight * (1 - np.abs(x - column)) * (1 - np.abs(y - row))
            sampled = image[n, row[inside].astype(int), column[inside].astype(int), m].astype(np.float64)
            terms = np.zeros((*inside.shape, channels))
            terms[inside] = share[inside][:, None] * sampled
            total += terms.sum(axis=3)
    return total.astype(value.dtype)
