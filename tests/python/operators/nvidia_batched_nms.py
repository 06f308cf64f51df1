"""NVIDIA's batched NMS nodes."""

from operators import nms


def sample(rng, batch, size, dtype):
    (boxes, scores), attributes = nms.sample(rng, batch, size, dtype)
    return [boxes[:, :, None] / 80, scores], {**attributes, "num_classes": 3, "max_candidates_per_class": 12}
