"""NMS of a whole head, which only a node serves."""

import numpy as np

from operators import nms

DEPLOYED = {
    "PerceptopsHeadNMS": [
        ({"max_output_boxes": 300, "best_class_only": best}, [("float16", [32, 84, 8400]), ("float32", [2])])
        for best in (0, 1)
    ],
}


def sample(rng, batch, size, dtype):
    (boxes, scores), attributes = nms.sample(rng, batch, size, dtype)
    return [np.concatenate([boxes, scores], 2).swapaxes(1, 2).copy()], attributes
