"""The scatter node of CUDA-PointPillars."""

from operators import pillar_scatter


def sample(rng, _batch, size, dtype):
    (features, coords, count), attributes = pillar_scatter.sample(rng, 1, size, dtype)
    return [features[0], coords[0], count], attributes
