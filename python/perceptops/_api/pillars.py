"""From pillars to a map."""

import warnings
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from perceptops._api.annotations import Array
from perceptops._call import call, gather, library_of


def pillar_scatter(
    features: Array,
    coords: Any,
    count: Any = None,
    *,
    dense_shape: Sequence[int],
    batch_size: int | None = None,
) -> Array:
    """Places pillar features on a map. A cell outside it is skipped; of two rows for a cell the later wins.

    Args:
        features: [N,V,C], or [V,C] for one cloud. Without `count` they are packed, [T,C].
        coords: [N,V,4] or [V,4] as (0, z, y, x), from `voxelize`; or [T,4] as (sample, z, y, x), from
            `voxelize_packed`.
        count: [N], or a number for one cloud: the rows in use, clamped to 0..V.
        dense_shape: H and W.
        batch_size: N, for packed rows. None for the last sample that has a row; to find it, a GPU must wait.

    Returns:
        [N,C,H,W], zero where no pillar stands; [C,H,W] for one cloud.
    """
    if count is None:
        return cast(Array, _scatter_packed(features, coords, dense_shape, batch_size))
    if batch_size is not None:
        raise ValueError(
            "pillar_scatter: expected count for padded rows or batch_size for packed ones, got both"
        )
    inputs = gather("pillar_scatter", [features, coords, count])
    batchless: tuple[int, ...] = ()
    if inputs[0].ndim == 2:
        if inputs[2].ndim > 0 and inputs[2].shape[0] != 1:
            raise ValueError(
                f"pillar_scatter: count: expected one number for features [V,C], got {inputs[2].shape[0]}. "
                "For the rows of voxelize_packed, leave it out and pass batch_size"
            )
        batchless = (0, 1, 2) if inputs[2].ndim == 0 else (0, 1)
    outputs = call("pillar_scatter", inputs, {"dense_shape": dense_shape}, None, batchless)
    if library_of(inputs[1]).is_free_to_read(inputs[1]):
        _warn_of_packed_rows(np.asarray(inputs[1]), np.asarray(inputs[2]))
    return cast(Array, outputs[0])


def _scatter_packed(features: Any, coords: Any, dense_shape: Sequence[int], batch_size: int | None) -> Any:
    features, coords = gather("pillar_scatter", [features, coords])
    if features.ndim != 2:
        raise ValueError(
            f"pillar_scatter: features: expected a count with them, or packed rows [T,C], "
            f"got {list(features.shape)}"
        )
    if coords.ndim != 2 or coords.shape[1] != 4:
        raise ValueError(
            f"pillar_scatter: coords: expected rows of (sample, z, y, x), got {list(coords.shape)}"
        )
    if batch_size is None:
        samples = (coords if hasattr(coords, "max") else np.asarray(coords))[:, 0]
        batch_size = max(int(samples.max()) + 1, 0) if len(samples) else 0
    attributes = {"dense_shape": dense_shape, "batch_size": batch_size}
    return call("packed_pillar_scatter", [features, coords], attributes)[0]


def _warn_of_packed_rows(coords: Any, count: Any) -> None:
    """With a count, the first coordinate is not read. Programs may rely on that, so this is no error."""
    if count.size != 1 or count.item() < 2 or coords.size == 0:
        return
    samples = coords.reshape(-1, 4)[: count.item(), 0]
    if 0 <= samples[0] < samples[-1] and (samples[:-1] <= samples[1:]).all():
        warnings.warn(
            "pillar_scatter: these rows name several samples, but with a count they all land on one map. "
            "For a map each, pass features [T,C] and coords [T,4] with batch_size and no count",
            stacklevel=3,
        )
