"""A caller's picture, in the form that `letterbox` reads."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from perceptops._api.pictures import letterbox
from perceptops._call import Library, library_of, tensor
from perceptops._detection.head import Size
from perceptops._detection.preparation import Placement, Preparation, Resample
from perceptops._io.pictures import as_rgb, open_picture

_BYTES = np.dtype(np.uint8)


class Frame(NamedTuple):
    pixels: Any  # uint8 [H,W,3]: a NumPy array, or the caller's tensor on a GPU.
    size: Size
    device: int = tensor.CPU
    library: Library | None = None  # Of a picture on a GPU, which is answered in kind.

    def on_host(self) -> Any:
        return self.pixels if self.library is None else np.asarray(tensor.from_dlpack(self.pixels))


def is_path(picture: Any) -> bool:
    return isinstance(picture, str | PathLike)


def frame_of(picture: Any) -> Frame:
    if is_path(picture):
        picture = open_picture(Path(picture))
    if isinstance(picture, Image.Image):
        picture = np.asarray(as_rgb(picture))
    device, library = tensor.CPU, None
    if not isinstance(picture, np.ndarray):
        if not hasattr(picture, "__dlpack_device__"):
            raise TypeError(
                f"expected a picture as an array, a PIL image or a path, got {type(picture).__name__}"
            )
        if (device := tensor.device_of(picture)) == tensor.CPU:
            picture = np.asarray(tensor.from_dlpack(picture))
        else:
            library = library_of(picture)
    dtype, shape = picture.dtype, tuple(picture.shape)
    if dtype is not _BYTES and str(dtype).removeprefix("torch.") != "uint8":  # A type's name is slow to make.
        raise TypeError(f"expected a picture of uint8, got {dtype}")
    if len(shape) != 3 or shape[2] != 3 or 0 in shape:
        raise ValueError(f"expected an RGB picture [H,W,3], got the shape {list(shape)}")
    return Frame(picture, (shape[1], shape[0]), device, library)


def needs_pillow(how: Preparation, channels: int) -> bool:
    """`letterbox` has only the bilinear filters, and makes no grey."""
    return channels == 1 or not isinstance(how.resample, Resample)


def write_pixels(pixels: Any, how: Preparation, placement: Placement, out: Any) -> None:
    """Resizes and pads a picture into the bytes [1,C,H,W], on their device."""
    resample = how.resample if isinstance(how.resample, Resample) else Resample.OPENCV
    if needs_pillow(how, out.shape[1]):
        image = Image.fromarray(pixels).convert("L" if out.shape[1] == 1 else "RGB")
        if not isinstance(how.resample, Resample):
            image = image.resize(placement.window[2:], how.resample)
        pixels = np.atleast_3d(np.asarray(image))
    letterbox(
        pixels,
        out.shape[2:],
        fit=placement.window,
        resample=resample.value,
        fill=how.fill or 0,
        swap_channels=how.swap_channels,
        dtype="uint8",
        out=out,
    )
