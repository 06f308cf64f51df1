"""Frames in host memory to the bytes of a YOLO's input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from perceptops._api.pictures import letterbox


def are_frames(pictures: Any) -> bool:
    return (
        isinstance(pictures, list)
        and all(
            isinstance(x, np.ndarray) and x.dtype == np.uint8 and x.ndim == 3 and x.size for x in pictures
        )
        and {x.shape[2] for x in pictures} in ({1}, {3}, {4})
    )


def letterboxed(frames: list[Any], size: Sequence[int], stride: int | None, device: torch.device) -> Tensor:
    """uint8 [B,C,H,W]. With a stride, frames of one size are padded only up to its next multiple."""
    height, width = size
    sides = []
    for rows, columns, _ in (frame.shape for frame in frames):
        ratio = min(height / rows, width / columns)
        sides.append((max(round(rows * ratio), 1), max(round(columns * ratio), 1)))
    if stride and len({frame.shape for frame in frames}) == 1:
        height, width = (side + (whole - side) % stride for side, whole in zip(sides[0], size, strict=True))
    windows = [((width - columns) // 2, (height - rows) // 2, columns, rows) for rows, columns in sides]

    channels = frames[0].shape[2]
    shape = len(frames), channels, height, width
    pixels = torch.empty(shape, dtype=torch.uint8, device="cpu", pin_memory=device.type == "cuda")
    letterbox(
        frames, (height, width), fit=windows, swap_channels=channels == 3, dtype="uint8", out=pixels.numpy()
    )
    return pixels.to(device, non_blocking=device.type == "cuda")
