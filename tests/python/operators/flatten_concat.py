"""Flatten and concatenate."""

import numpy as np


def sample(rng, batch, size, dtype):
    return [rng.normal(size=(batch, channels, size, 3)).astype(dtype) for channels in (2, 1, 5)], {"axis": 1}


def reference(inputs, *, axis=1):
    joined = np.concatenate([x.reshape(len(x), int(np.prod(x.shape[1:]))) for x in inputs], axis=1)
    return np.moveaxis(joined[:, :, None, None], 1, axis)
