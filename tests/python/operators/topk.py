"""Top-k."""

from collections import namedtuple

import numpy as np

from operators import quiet

TopK = namedtuple("TopK", "values indices")


def sample(rng, batch, size, dtype):
    return [rng.normal(size=(batch, size + 4, 3)).astype(dtype)], {"k": 4, "largest": True, "axis": 1}


@quiet
def reference(x, k, *, axis=-1, largest=True):
    comparable = x if x.dtype.kind in "iub" else x.astype(np.float64)
    _, rank = np.unique(comparable, return_inverse=True)  # NaNs come last, as one value
    rank = rank.reshape(x.shape)
    order = np.argsort(-rank if largest else rank, axis=axis, kind="stable")
    indices = np.take(order, np.arange(k), axis=axis)
    return TopK(np.take_along_axis(x, indices, axis), indices.astype(np.int32))
