"""Makes a model's input of a picture, as the model's makers do."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from perceptops._detection.head import Size
from perceptops._detection.placement import Placement
from perceptops._io.errors import Unsettled

_WEIGHT_BITS = 11  # OpenCV's, for 8-bit pictures.
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Fit(str, Enum):
    CENTER = "letterboxed"
    CORNER = "scaled into the top left"
    STRETCH = "stretched"
    EDGES = "scaled"  # By its shorter edge, or its longer one, with no padding.


@dataclass(frozen=True)
class Preparation:
    """A value is (pixel * scale - mean) / std."""

    source: str
    fit: Fit
    size: Size | None = None  # For Fit.EDGES, the shorter edge and the most that the longer may be.
    stride: int | None = None  # An input of any size is padded only to a multiple of this.
    padding: int | None = 114  # A pixel; None for a value of 0.
    bgr: bool = False
    scale: float = 1 / 255
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    resample: Image.Resampling | None = None  # Pillow's filter; None for OpenCV's bilinear one.
    clips: bool = False

    def __str__(self) -> str:
        return f"{self.fit.value} as {'BGR' if self.bgr else 'RGB'}, by {self.source}"


class Preprocess(str, Enum):
    ULTRALYTICS = "ultralytics"
    YOLOX = "yolox"
    DETR = "detr"
    RT_DETR = "rt-detr"
    ULTRAFACE = "ultraface"


_BILINEAR = Image.Resampling.BILINEAR
PRESETS = {
    Preprocess.ULTRALYTICS: Preparation("the preset ultralytics", Fit.CENTER, clips=True),
    Preprocess.YOLOX: Preparation("the preset yolox", Fit.CORNER, bgr=True, scale=1),
    Preprocess.DETR: Preparation(
        "the preset detr",
        Fit.EDGES,
        (800, 1333),
        padding=None,
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
        resample=_BILINEAR,
    ),
    Preprocess.RT_DETR: Preparation("the preset rt-detr", Fit.STRETCH, (640, 640), resample=_BILINEAR),
    Preprocess.ULTRAFACE: Preparation("the preset ultraface", Fit.STRETCH, scale=1, mean=(127,), std=(128,)),
}


def _taps(old: int, new: int) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """The two pixels that each new one lies between, and their weights."""
    places = ((np.arange(new) + 0.5) * (old / new) - 0.5).astype(np.float32)
    below = np.floor(places)
    weights = np.rint(np.stack([1 - (places - below), places - below]) * 2**_WEIGHT_BITS)
    return np.stack([below, below + 1]).clip(0, old - 1).astype(np.intp), weights.astype(np.int32)


def resize_bilinear(pixels: NDArray[np.uint8], size: Size) -> NDArray[np.uint8]:
    """With OpenCV's rounding. YOLOs are trained on that; Pillow also smooths, which changes scores."""
    (columns, across), (rows, down) = _taps(pixels.shape[1], size[0]), _taps(pixels.shape[0], size[1])
    total = np.full((size[1], size[0], pixels.shape[2]), 2, np.int32)
    for row, weight in zip(rows, down, strict=True):
        line = sum(
            pixels[row][:, column] * share[:, None] for column, share in zip(columns, across, strict=True)
        )
        total += (line >> 4) * weight[:, None, None] >> 16
    return (total >> 2).astype(np.uint8)


def _by_edges(picture: Size, shorter: int, longest: int) -> Size:
    scale = min(shorter / min(picture), longest / max(picture))
    short, long = max(1, round(min(picture) * scale)), max(1, int(max(picture) * scale + 1e-6))
    return (short, long) if picture[0] <= picture[1] else (long, short)


def _lay_out(picture: Size, how: Preparation, fixed: Size | None) -> tuple[Size, Size]:
    """The sizes of the input and of the picture in it."""
    if how.fit is Fit.EDGES and how.size:
        return (size := _by_edges(picture, *how.size)), size
    if not (wanted := fixed or how.size):
        raise Unsettled("the model takes pictures of any size", "pass `input_size` WIDTH HEIGHT")
    if how.fit is Fit.STRETCH:
        return wanted, wanted
    scale = min(wanted[0] / picture[0], wanted[1] / picture[1])
    width, height = (
        max(1, round(side * scale) if how.fit is Fit.CENTER else int(side * scale + 1e-6)) for side in picture
    )
    if how.stride and not fixed:
        wanted = width + (wanted[0] - width) % how.stride, height + (wanted[1] - height) % how.stride
    return wanted, (width, height)


def prepare(
    picture: Image.Image, how: Preparation, fixed: Size | None, *, has_mask: bool = False
) -> tuple[NDArray[Any], Placement]:
    """Gives float32 [H,W,C]. `fixed` is the input's size, unless the model takes any."""
    size, (width, height) = _lay_out(picture.size, how, fixed)
    if how.resample is None:
        pixels = resize_bilinear(np.atleast_3d(np.asarray(picture)), (width, height))
    else:
        pixels = np.atleast_3d(np.asarray(picture.resize((width, height), how.resample)))

    def normalized(values: Any) -> NDArray[np.float32]:
        return np.asarray((values * how.scale - np.array(how.mean)) / how.std, np.float32)

    values = normalized(pixels[..., ::-1] if how.bgr else pixels)
    canvas = np.empty((size[1], size[0], values.shape[2]), np.float32)
    canvas[:] = 0 if how.padding is None else normalized(how.padding)
    left, top = ((size[0] - width) // 2, (size[1] - height) // 2) if how.fit is Fit.CENTER else (0, 0)
    canvas[top : top + height, left : left + width] = values
    unit = (width, height) if has_mask else size
    return canvas, Placement(picture.size, size, (left, top), (width, height), unit, how.clips)
