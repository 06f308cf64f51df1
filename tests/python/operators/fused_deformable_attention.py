"""Deformable attention from a layer's linear outputs."""

import numpy as np

from operators import deformable_attention, quiet

DEPLOYED = {
    "PerceptopsFusedDeformableAttention": [
        (
            {},
            [
                *deformable_attention.sampling_tensors("float16", 2, 22223, 22223, 4)[:3],
                *(("float16", [2, 22223, *rest]) for rest in ([4, 2], [8, 16, 2], [8, 16])),
            ],
        )
    ],
}


def sample(rng, batch, size, dtype):
    value, shapes, starts = deformable_attention.sample(rng, batch, size, dtype)[0][:3]
    samples = (batch, size, value.shape[2], 12)
    floats = [rng.random((batch, size, 1, 4)), rng.normal(0, 3, (*samples, 2)), rng.normal(size=samples)]
    arrays = [value, shapes, starts, *(x.astype(dtype) for x in floats)]
    return arrays, {"points_per_level": [3, 6, 3], "offset_scale": 0.75}


@quiet
def reference(
    value,
    spatial_shapes,
    level_start_index,
    reference_points,
    offsets,
    logits,
    *,
    points_per_level=None,
    offset_scale=0.5,
):
    """Each sample becomes a level of its own. The C++ tests' reference has `discrete` too."""
    levels = len(spatial_shapes)
    points = np.array(points_per_level or [logits.shape[3] // levels] * levels)
    level = np.repeat(np.arange(levels), points)
    references = np.float64(reference_points)[:, :, None, level % reference_points.shape[2]]
    if references.shape[4] == 2:
        locations = references + offsets / spatial_shapes[level, ::-1].astype(np.float64)
    else:
        locations = references[..., :2] + offsets / points[level, None] * references[..., 2:] * offset_scale
    weights = np.exp(np.float64(logits) - logits.max(3, keepdims=True))
    weights /= weights.sum(3, keepdims=True)
    return deformable_attention.reference(
        value, spatial_shapes[level], level_start_index[level], locations[..., None, :], weights[..., None]
    )
