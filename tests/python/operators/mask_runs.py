"""Masks as runs."""

from functools import partial

import numpy as np

import perceptops
from operators import instance_masks

sample = instance_masks.sample
function = partial(instance_masks.function, of=perceptops.mask_runs)


def runs_of(masks):
    counts = [
        np.diff(np.flatnonzero(np.diff(mask.T.ravel(), prepend=False)), prepend=0, append=mask.size)
        for mask in masks.reshape(-1, *masks.shape[-2:])
    ]
    return perceptops.Runs(
        np.int32(np.concatenate([[], *counts])), np.int32(np.cumsum([0, *map(len, counts)]))
    )


def reference(*inputs, **attributes):
    return runs_of(instance_masks.reference(*inputs, **attributes))
