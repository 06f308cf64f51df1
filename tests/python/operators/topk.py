"""Top-k."""

from collections import namedtuple

import numpy as np

from operators import quiet

TopK = namedtuple("TopK", "values indices")


DEPLOYED = {
    "TopkLastDim": [
        ({"k": 8, "axis": -1}, [("bfloat16", [4096, 256])]),
        ({"k": 300, "axis": -1}, [("float32", [8, 24000])]),
        ({"k": 50, "axis": -1}, [("float16", [64, 151936])]),
        ({"k": 5000, "axis": -1}, [("float32", [2, 268569])]),
        ({"k": 100000, "axis": -1}, [("int32", [1, 4000000])]),
        ({"k": 2048, "axis": 1}, [("float32", [4, 65536, 8])]),
    ],
}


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
