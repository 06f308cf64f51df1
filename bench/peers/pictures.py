"""Peers for letterbox and masks."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import perceptops

from ..checks import WrongResultError, expect_close
from ..results import Settings
from ..timing import Call
from ..workload import Array, Workload, to_numpy
from .peer import NoSuchCallError, Peer

_CHUNK_PIXELS = 2**26  # of float32 logits at a time, so that large pictures fit in memory


def _windows(workload: Workload) -> list[list[int]]:
    return list(perceptops.letterbox(**workload.tensors, **workload.options).windows.tolist())


def _on_the_host(workload: Workload, resample: str, resize: Callable[[int, tuple[int, int]], Any]) -> Call:
    """Pads each resized picture, and normalises each plane straight into the batch."""
    options = workload.options
    if options.get("resample", "opencv") != resample:
        raise NoSuchCallError
    windows, size = _windows(workload), options["size"]
    mean, std = (np.broadcast_to(np.float32(options.get(*each)), 3) for each in [("mean", 0), ("std", 255)])

    def call() -> Array:
        pixels = np.empty((len(windows), 3, *size), options.get("dtype", "float32"))
        for n, (left, top, width, height) in enumerate(windows):
            planes = np.full((3, *size), 114, np.uint8)
            planes[:, top : top + height, left : left + width] = np.asarray(
                resize(n, (width, height))
            ).transpose(2, 0, 1)
            for c, plane in enumerate(planes[::-1] if options.get("swap_channels") else planes):
                np.divide(plane - mean[c] if mean[c] else plane, std[c], out=pixels[n, c])
        return pixels

    return call


def _opencv(workload: Workload, settings: Settings) -> Call:
    import cv2

    cv2.setNumThreads(settings.threads)
    return _on_the_host(workload, "opencv", lambda n, size: cv2.resize(workload.tensors["images"][n], size))


def _pillow(workload: Workload, _: Settings) -> Call:
    from PIL import Image

    images = [Image.fromarray(picture) for picture in workload.tensors["images"]]
    return _on_the_host(workload, "pillow", lambda n, size: images[n].resize(size, Image.Resampling.BILINEAR))


def _pytorch_letterbox(workload: Workload, settings: Settings) -> Call:
    """Its bytes are near ours, not equal. It resizes bytes on the CPU, and floats on a GPU."""
    import torch

    options, windows = workload.options, _windows(workload)
    images = [x.permute(2, 0, 1)[None] for x in workload.in_torch(settings.device)["images"]]
    mean, std = (
        torch.tensor(options.get(*each), device=settings.device).reshape(-1, 1, 1)
        for each in [("mean", 0), ("std", 255)]
    )
    resize = partial(torch.nn.functional.interpolate, mode="bilinear", antialias="resample" in options)

    def call() -> Any:
        pixels = torch.full((len(images), 3, *options["size"]), 114.0, device=settings.device)
        for target, image, (left, top, width, height) in zip(pixels, images, windows, strict=True):
            small = resize(image.float() if image.is_cuda else image, (height, width))[0]
            target[:, top : top + height, left : left + width] = (
                small.flip(0) if options.get("swap_channels") else small
            )
        return pixels.sub_(mean).div_(std).to(getattr(torch, options.get("dtype", "float32")))

    return call


def _verify_pixels(theirs: Any, ours: Any) -> None:
    expect_close("pixels", to_numpy(theirs), to_numpy(ours.pixels), 0.02)


def _chunks_of_masks(tensors: dict[str, Any], options: dict[str, Any]) -> Iterator[Any]:
    import torch

    maps, (height, width) = tensors["maps"], options["size"]
    left, top, across, down = options.get("window", (0, 0, maps.shape[2], maps.shape[1]))
    maps = maps[:, top : top + down, left : left + across]
    if "coefficients" in tensors:
        maps = (tensors["coefficients"] @ maps.flatten(1)).unflatten(1, maps.shape[1:])
    x, y = torch.arange(width, device=maps.device), torch.arange(height, device=maps.device)[:, None]
    step = max(_CHUNK_PIXELS // (height * width), 1)
    for first in range(0, len(maps), step):
        masks = (
            torch.nn.functional.interpolate(
                maps[None, first : first + step], (height, width), mode="bilinear"
            )[0]
            > 0
        )
        if "boxes" in tensors:
            x0, y0, x1, y1 = tensors["boxes"][first : first + step].T[..., None, None]
            masks &= (x >= x0) & (x < x1)
            masks &= (y >= y0) & (y < y1)
        yield masks


def _pytorch_masks(workload: Workload, settings: Settings) -> Call:
    import torch

    tensors = workload.in_torch(settings.device)
    return lambda: torch.cat(list(_chunks_of_masks(tensors, workload.options)))


def _ultralytics(workload: Workload, settings: Settings) -> Call:
    if "coefficients" not in workload.tensors:
        raise NoSuchCallError
    os.environ["YOLO_OFFLINE"] = "true"  # no network and no analytics
    from ultralytics.utils import ops

    tensors = workload.in_torch(settings.device)
    process = (
        ops.process_mask_native if "window" in workload.options else partial(ops.process_mask, upsample=True)
    )
    return lambda: process(
        tensors["maps"], tensors["coefficients"], tensors["boxes"], workload.options["size"]
    )


def _verify_masks(theirs: Any, ours: Any) -> None:
    theirs, ours = to_numpy(theirs), to_numpy(ours)
    if (wrong := np.count_nonzero(theirs != ours)) > 1e-3 * np.count_nonzero(ours):
        raise WrongResultError(f"{wrong} pixels differ")


def _pytorch_runs(workload: Workload, settings: Settings) -> Call:
    """It stops at the positions where the masks change, whose differences are the runs."""
    import torch

    tensors = workload.in_torch(settings.device)

    def changes(masks: Any) -> Any:
        columns = masks.mT.flatten(1)
        return (columns[:, 1:] != columns[:, :-1]).nonzero()

    return lambda: torch.cat([changes(masks) for masks in _chunks_of_masks(tensors, workload.options)])


def _verify_runs(theirs: Any, ours: Any) -> None:
    changes = np.count_nonzero(to_numpy(ours.counts)) - (len(ours.starts) - 1)
    if abs(len(theirs) - changes) > 1e-3 * changes:
        raise WrongResultError(f"{len(theirs)} changes, not {changes}")


_BOTH = ("cpu", "cuda")

PEERS = {
    "letterbox": [
        Peer("OpenCV", ("cv2",), _opencv, _verify_pixels),
        Peer("Pillow", ("PIL",), _pillow, _verify_pixels),
        Peer("PyTorch", ("torch",), _pytorch_letterbox, _verify_pixels, _BOTH),
    ],
    "instance_masks": [
        Peer("PyTorch", ("torch",), _pytorch_masks, _verify_masks, _BOTH),
        Peer("Ultralytics", ("ultralytics",), _ultralytics, _verify_masks, _BOTH),
    ],
    "mask_runs": [Peer("PyTorch", ("torch",), _pytorch_runs, _verify_runs, _BOTH, capturable=False)],
}
