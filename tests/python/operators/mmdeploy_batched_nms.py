"""mmdeploy's batched NMS node."""

from operators import nvidia_batched_nms


def sample(rng, batch, size, dtype):
    arrays, attributes = nvidia_batched_nms.sample(rng, batch, size, dtype)
    return arrays, {**attributes, "return_index": True}
