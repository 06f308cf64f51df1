"""Letterbox."""

from functools import partial

import numpy as np
import PIL

import perceptops


def sample(rng, batch, size, dtype):
    images = rng.integers(0, 256, (batch, size + 1, 9, 3), np.uint8)
    return [images], {"size": [8, 10], "mean": [1.0, 2.0, 3.0], "std": [58.0], "swap_channels": True}


def function(*images, **attributes):
    return perceptops.letterbox(images, **attributes)


def window_of(sides, size, fit):
    if fit == "stretch":
        return 0, 0, size[1], size[0]
    ratio = min(size[0] / sides[0], size[1] / sides[1])
    down, across = (max(1, (round if fit == "center" else int)(side * ratio)) for side in sides)
    return (
        ((size[1] - across) // 2, (size[0] - down) // 2, across, down)
        if fit == "center"
        else (0, 0, across, down)
    )


def _opencv_terms(values, count, edges_are_whole):
    last = len(values) - 1
    position = np.float32((np.arange(count) + 0.5) * (1 / (count / len(values))) - 0.5)
    position = position.clip(0, last) if edges_are_whole else position
    before = np.floor(position)
    return [
        values[(before + step).astype(int).clip(0, last)] * np.rint(share * 2048).astype(int)[:, None, None]
        for step, share in enumerate([1 - (position - before), position - before])
    ]


def _as_opencv(picture, width, height):
    if picture.shape == (2 * height, 2 * width, 2):
        return np.rint(picture.reshape(height, 2, width, 2, 2).mean((1, 3)))
    narrow = (sum(_opencv_terms(picture.swapaxes(0, 1), width, True)) >> 4).swapaxes(0, 1)
    return (sum(term >> 16 for term in _opencv_terms(narrow, height, False)) + 2) >> 2


def _pillow_pass(values, count, axis):
    scale = values.shape[axis] / count
    distance = np.arange(values.shape[axis]) - (np.arange(count)[:, None] + 0.5) * scale + 0.5
    weights = (1 - abs(distance * (1 / max(scale, 1)))).clip(0)
    weights = np.floor(0.5 + weights / weights.cumsum(1)[:, -1:] * 2**22)
    return np.moveaxis(np.floor(np.tensordot(weights, values, (1, axis)) / 2**22 + 0.5).clip(0, 255), 0, axis)


def _as_pillow(picture, width, height, version):
    passes = [(width, 1), (height, 0)]
    h, w, _ = picture.shape
    is_vertical_first = h > height and (h > 100 * w if version < 13 else h - height > 2 * (w - width))
    for count, axis in passes[::-1] if is_vertical_first else passes:
        picture = _pillow_pass(picture, count, axis)
    return picture


def reference(
    *images,
    size,
    fit="center",
    resample="opencv",
    fill=114,
    swap_channels=False,
    mean=0,
    std=255,
    dtype="float32",
):
    pictures = [picture for each in images for picture in each.reshape(-1, *each.shape[-3:])]
    windows = (
        [window_of(picture.shape[:2], size, fit) for picture in pictures] if isinstance(fit, str) else fit
    )
    windows = np.int32(windows).reshape(-1, 4)
    canvas = np.full((len(pictures), *size, images[0].shape[-1]), fill, np.uint8)
    version = 12 if resample == "pillow12" else int(PIL.__version__.partition(".")[0])
    resize = _as_opencv if resample == "opencv" else partial(_as_pillow, version=version)
    for target, picture, (left, top, width, height) in zip(canvas, pictures, windows.tolist(), strict=True):
        target[top : top + height, left : left + width] = resize(picture, width, height)
    canvas = canvas[..., ::-1] if swap_channels else canvas
    pixels = canvas if dtype == "uint8" else (canvas - np.float32(mean)) / np.float32(std)
    return perceptops.Letterboxed(pixels.transpose(0, 3, 1, 2).astype(dtype), windows)
