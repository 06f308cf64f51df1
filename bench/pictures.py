"""The rows for letterbox and masks, and their checks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .checks import WrongResultError, expect_close, operator_file
from .workload import Array, Workload, to_numpy

_HD = (1080, 1920)
_MIXED = [(480, 640), (427, 640), (333, 500), (1280, 720), (832, 832), (97, 3), _HD, (500, 375)]
_IMAGENET = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375)}
_BLOBS = 12  # along each side of a map


def pictures(sides: Sequence[tuple[int, int]], size: tuple[int, int], **options: Any) -> Workload:
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 256, (*each, 3), np.uint8) for each in sides]
    return Workload("letterbox", {"images": images}, {"size": size, **options})


def masks(
    operator: str, count: int, size: tuple[int, int], side: int = 160, prototypes: int = 32, **options: Any
) -> Workload:
    """Smooth logits. With prototypes they have boxes, from 3% to half of the picture's sides."""
    rng = np.random.default_rng(0)
    bumps = np.sinc(np.linspace(0, _BLOBS - 1, side)[:, None] - np.arange(_BLOBS))
    tensors = {"maps": bumps @ rng.standard_normal((prototypes or count, _BLOBS, _BLOBS)) @ bumps.T}
    if prototypes:
        centres, extents = rng.random((count, 2)), np.exp(rng.uniform(-3.5, -0.7, (count, 2)))
        tensors["coefficients"] = rng.standard_normal((count, prototypes)) / prototypes**0.5
        tensors["boxes"] = np.hstack([centres - extents / 2, centres + extents / 2]) * (size[::-1] * 2)
    return Workload(operator, tensors, {"size": size, **options})


ROWS: dict[str, Callable[[], Workload]] = {
    "letterbox/hd-b1": partial(pictures, [_HD], (640, 640), swap_channels=True),
    "letterbox/hd-b16-fp16": partial(pictures, [_HD] * 16, (384, 640), dtype="float16"),
    "letterbox/mixed-b8": partial(pictures, _MIXED, (416, 416), fit="corner", std=1.0),
    "letterbox/pillow-hd-b8": partial(
        pictures, [_HD] * 8, (640, 640), fit="stretch", resample="pillow", **_IMAGENET
    ),
    "masks/30-of-640": partial(masks, "instance_masks", 30, (640, 640)),
    "masks/100-of-hd": partial(masks, "instance_masks", 100, _HD, window=(0, 35, 160, 90)),
    "masks/queries-of-hd": partial(masks, "instance_masks", 100, _HD, side=96, prototypes=0),
    "runs/100-of-hd": partial(masks, "mask_runs", 100, _HD, window=(0, 35, 160, 90)),
    "runs/300-of-12mp": partial(masks, "mask_runs", 300, (3000, 4000), window=(0, 20, 160, 120)),
}


def _check_pixels(workload: Workload, result: Any) -> None:
    """The reference is slow, so it sees the first and the last picture."""
    images = workload.tensors["images"]
    for n in {0, len(images) - 1}:
        wanted = operator_file("letterbox").reference(images[n], **workload.options)
        for name, got, expected in zip(wanted._fields, result, wanted, strict=True):
            expect_close(name, to_numpy(got[n]), to_numpy(expected[0]), 0)


def _check_masks(workload: Workload, mask_of: Callable[[int], Array]) -> None:
    tensors = workload.tensors
    each = ["coefficients", "boxes"] if "coefficients" in tensors else ["maps"]
    for k in {0, len(tensors[each[0]]) - 1}:
        one = tensors | {name: tensors[name][k : k + 1] for name in each}
        logits = operator_file("instance_masks").logits(**one, **workload.options)[0]
        if wrong := np.count_nonzero((mask_of(k) != (logits > 0)) & (abs(logits) >= 1e-4)):
            raise WrongResultError(f"{wrong} pixels of mask {k} differ")


def _check_runs(workload: Workload, result: Any) -> None:
    counts, starts = map(to_numpy, result)
    height, width = workload.options["size"]

    def mask_of(k: int) -> Array:
        lengths = counts[starts[k] : starts[k + 1]]
        if lengths.sum() != height * width:
            raise WrongResultError(f"the runs of mask {k} hold {lengths.sum()} pixels")
        return np.resize([False, True], len(lengths)).repeat(lengths).reshape(width, height).T

    _check_masks(workload, mask_of)


CHECKS: dict[str, Callable[[Workload, Any], None]] = {
    "letterbox": _check_pixels,
    "instance_masks": lambda workload, result: _check_masks(workload, lambda k: to_numpy(result[k])),
    "mask_runs": _check_runs,
}
