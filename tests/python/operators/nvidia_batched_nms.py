"""NVIDIA's batched NMS nodes."""

from operators import nms

DEPLOYED = {
    "BatchedNMSDynamic_TRT": [
        (
            {"shareLocation": 1, "numClasses": 80, "topK": 1000, "keepTopK": 200},
            nms.head_tensors("float16", 8, 25200, 80, 1),
        )
    ],
}


def sample(rng, batch, size, dtype):
    (boxes, scores), attributes = nms.sample(rng, batch, size, dtype)
    return [boxes[:, :, None] / 80, scores], {**attributes, "num_classes": 3, "max_candidates_per_class": 12}
