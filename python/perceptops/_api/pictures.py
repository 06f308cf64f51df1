"""From pictures to a network's input."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import PIL

from perceptops._api.annotations import Numbers
from perceptops._api.windows import split_windows
from perceptops._call import call

# The operator's name for the installed Pillow's bytes. Importing PIL loads only its version.
_INSTALLED_PILLOW = "pillow12" if int(PIL.__version__.partition(".")[0]) < 13 else "pillow"


class Letterboxed(NamedTuple):
    """What `letterbox` makes."""

    pixels: Any
    """[B,C,H,W], also for one picture."""
    windows: Any
    """int32 [B,4], as (left, top, width, height): where each picture lies in the pixels."""


def letterbox(
    images: Any,
    size: Sequence[int],
    *,
    fit: Any = "center",
    resample: str = "opencv",
    fill: int = 114,
    swap_channels: bool = False,
    mean: float | Numbers = 0.0,
    std: float | Numbers = 255.0,
    dtype: Any = "float32",
    out: Any = None,
) -> Letterboxed:
    """Resizes, pads and normalises pictures for a network.

    Args:
        images: uint8: one picture [h,w,C], a batch [B,h,w,C], or a list of any sizes. C is 1 to 4.
        size: H and W.
        fit: "center" (Ultralytics) or "corner" (YOLOX), which keep a picture's proportions; "stretch"; or
            windows [B,4] as (left, top, width, height).
        resample: "opencv" for the bytes of `cv2.resize` with `INTER_LINEAR`, or "pillow" for those of
            the installed Pillow's `BILINEAR`. "pillow12" gives Pillow 12's, whichever is installed.
        fill: The padding's byte.
        swap_channels: Reverse the channels.
        mean: A value is (byte - mean) / std. Each is a number, or one for each output channel.
        std: See `mean`.
        dtype: "float32", "float16" or "bfloat16"; or "uint8" for the bytes themselves.
        out: A tensor to write the pixels into.
    """
    is_list = isinstance(images, Iterable) and not hasattr(images, "__dlpack__")
    if not (pictures := list(images) if is_list else [images]):
        raise ValueError("letterbox: images: expected at least one picture, got none")
    if all(isinstance(x, np.ndarray) and x.ndim > 2 and x.strides[-1] < 0 for x in pictures):
        # The usual `frame[..., ::-1]`, which would have to be copied.
        pictures, swap_channels = [x[..., ::-1] for x in pictures], not swap_channels
    is_named = fit is None or isinstance(fit, str)
    numbers, windows = ([], None) if is_named else split_windows("letterbox", "fit", fit)
    attributes = {
        "size": size,
        "fit": fit if is_named else "center",
        "window": numbers,
        "resample": _INSTALLED_PILLOW if resample == "pillow" else resample,
        "fill": fill,
        "swap_channels": swap_channels,
        "mean": [mean] if isinstance(mean, (int, float)) else mean,
        "std": [std] if isinstance(std, (int, float)) else std,
        "dtype": np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch."),
    }
    return Letterboxed(
        *call("letterbox", [windows, *pictures], attributes, None if out is None else [out, None])
    )
