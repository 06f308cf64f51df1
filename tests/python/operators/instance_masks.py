"""Instance masks."""

import numpy as np

import perceptops


def sample(rng, batch, size, dtype):
    """Whole numbers, enlarged four times, so that no sum is rounded. E is K, which suits both nodes."""
    return [
        rng.integers(-3, 4, (batch, size, 5, 6)).astype(dtype),
        rng.integers(-3, 4, (batch, size, size)).astype(dtype),
        (rng.uniform(-2, 8, (batch, size, 4)) + np.array([0, 0, 12, 8])).astype(dtype),
        rng.integers(size // 2, size + 1, batch, np.int32),
    ], {"size": [16, 20], "window": [1.0, 0.0, 5.0, 4.0]}


def function(
    maps,
    coefficients=None,
    boxes=None,
    count=None,
    windows=None,
    *,
    size,
    window=None,
    of=perceptops.instance_masks,
):
    window = window or None if windows is None else windows
    return of(maps, size, coefficients=coefficients, boxes=boxes, count=count, window=window)


def _weights(start, length, side, pixels):
    inner = ((np.arange(pixels) + 0.5) * length / pixels - 0.5).clip(0, length - 1)
    return (1 - abs(np.arange(side) - (start + inner)[:, None])).clip(0)


def logits(maps, coefficients=None, boxes=None, *, size, window=None):
    """Of one image, in float64, and -1 outside the boxes."""
    maps = (
        np.float64(maps)
        if coefficients is None
        else np.tensordot(np.float64(coefficients), np.float64(maps), 1)
    )
    _, height, width = maps.shape
    left, top, across, down = window or (0, 0, width, height)
    resized = _weights(top, down, height, size[0]) @ maps @ _weights(left, across, width, size[1]).T
    if boxes is None:
        return resized
    x0, y0, x1, y1 = np.float64(boxes).T[..., None, None]
    y, x = np.ogrid[: size[0], : size[1]]
    return np.where((x0 <= x) & (x < x1) & (y0 <= y) & (y < y1), resized, -1)


def reference(maps, coefficients, boxes, count, *, size, window=None):
    masks = np.zeros((*boxes.shape[:2], *size), bool)
    for n, kept in enumerate(count.clip(0)):
        masks[n, :kept] = logits(maps[n], coefficients[n], boxes[n], size=size, window=window)[:kept] > 0
    return masks


DEPLOYED = {
    "PerceptopsInstanceMasks": [({"size": [1080, 1920], "dtype": 1}, [("float32", [2, 100, 96, 96])])],
    "PerceptopsPrototypeMasks": [
        (
            {"size": [1080, 1920], "dtype": 1},
            [("float16", [8, 32, 160, 160]), ("float16", [8, 100, 32]), ("float32", [8, 100, 4])],
        )
    ],
}
