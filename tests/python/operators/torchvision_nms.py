"""The node that torchvision's stand-ins export to."""

import numpy as np

from operators import nms


def sample(rng, batch, size, dtype):
    (boxes, scores), _ = nms.sample(rng, batch, size, dtype)
    return [boxes, scores[..., 0].copy(), rng.integers(3, size=(batch, size), dtype=np.int32)], {
        "iou_threshold": 0.45
    }


DEPLOYED = {
    "PerceptopsTorchvisionNMS": [
        ({}, [("float32", [count, 4]), ("float32", [count]), ("int32", [count])]) for count in (1000, 100000)
    ]
}
