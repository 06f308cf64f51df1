"""From a network's maps of logits to masks."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from perceptops._api.annotations import Array
from perceptops._api.windows import split_windows
from perceptops._call import call


class Runs(NamedTuple):
    """What `mask_runs` makes. Mask k has `counts[starts[k]:starts[k + 1]]`."""

    counts: Any
    """int32: the lengths of clear and set runs in turn, down each column. Only a mask's first may be 0."""
    starts: Any
    """int32 [K+1]; or [B*K+1] for a batch, where mask k of image b is number b*K + k."""


def instance_masks(
    maps: Array,
    size: Sequence[int],
    *,
    coefficients: Any = None,
    boxes: Any = None,
    window: Any = None,
    count: Any = None,
    out: Array | None = None,
) -> Array:
    """Resizes maps of logits bilinearly, and sets the pixels whose logit is above 0.

    All tensors may have a leading batch axis.

    Args:
        maps: Logits [K,h,w]; or, with `coefficients`, prototypes [E,h,w].
        size: H and W.
        coefficients: [K,E]: the weights of the prototypes in each mask's logits.
        boxes: [K,4], as corners in the output's pixels. Only x0 <= x < x1 and y0 <= y < y1 may be set.
        window: (left, top, width, height): the part of the maps that shows the picture, which may be
            fractional; or [B,4] with one for each image. None for all of the maps.
        count: [B], as `nms` gives it. The masks past it are clear.
        out: A tensor to write the masks into.

    Returns:
        bool [K,H,W].
    """
    outputs = None if out is None else [out]
    return cast(Array, _call("instance_masks", [maps, coefficients, boxes, count], size, window, outputs)[0])


def mask_runs(
    maps: Any,
    size: Sequence[int],
    *,
    coefficients: Any = None,
    boxes: Any = None,
    window: Any = None,
    count: Any = None,
) -> Runs:
    """The masks of `instance_masks` in COCO's uncompressed form, without ever making their pixels.

    On a GPU it waits once, to learn how many runs there are.
    """
    return Runs(*_call("mask_runs", [maps, coefficients, boxes, count], size, window))


def _call(
    name: str, inputs: list[Any], size: Sequence[int], window: Any, out: list[Any] | None = None
) -> list[Any]:
    numbers, windows = split_windows(name, "window", window)
    return call(name, [*inputs, windows], {"size": size, "window": numbers}, out)
