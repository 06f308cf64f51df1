"""NMS of a whole head, which only a node serves."""

import numpy as np

from operators import nms


def sample(rng, batch, size, dtype):
    (boxes, scores), attributes = nms.sample(rng, batch, size, dtype)
    return [np.concatenate([boxes, scores], 2).swapaxes(1, 2).copy()], attributes
