"""How a model's makers turn a picture into its input."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from PIL import Image

from perceptops._detection.head import Size

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class Fit(str, Enum):
    CENTER = "center"
    CORNER = "corner"
    STRETCH = "stretch"


class Resample(str, Enum):
    OPENCV = "opencv"
    PILLOW = "pillow"


class Preprocess(str, Enum):
    ULTRALYTICS = "ultralytics"
    YOLOX = "yolox"
    DETR = "detr"
    RT_DETR = "rt-detr"
    ULTRAFACE = "ultraface"
    TORCHVISION = "torchvision"


class Placement(NamedTuple):
    """Where a picture lies in a model's input."""

    picture: Size
    input_size: Size
    window: tuple[int, int, int, int]  # Left, top, width and height.
    scale: tuple[float, float]
    unit: tuple[float, float]  # What a box's fractions are fractions of.
    clips: bool = False  # Boxes and keypoints end at the picture's edge.


@dataclass(frozen=True)
class Preparation:
    """A value is (byte - mean) / std. The input's size comes from `size`, `edges` or `keeps_size`."""

    source: str
    fit: Fit
    size: Size | None = None
    edges: tuple[int, int] | None = None  # The shorter edge, and the most that the longer may be.
    keeps_size: bool = False
    multiple: int = 1  # `edges` gives sides that are rounded down to a multiple of this.
    stride: int | None = None  # An input of any size is padded only to a multiple of this.
    rounds: bool = False  # A scaled side is rounded to the nearest pixel, as it always is when centred.
    fill: int | None = 114  # The padding's byte; None for a value of 0.
    swap_channels: bool = False
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (255.0,)
    resample: Resample | Image.Resampling = Resample.OPENCV
    clips: bool = False

    def __str__(self) -> str:
        verb = {Fit.CENTER: "letterboxed", Fit.CORNER: "scaled into the top left", Fit.STRETCH: "stretched"}
        done = "taken" if self.keeps_size else "scaled" if self.edges else verb[self.fit]
        return f"{done} as {'BGR' if self.swap_channels else 'RGB'}, by {self.source}"

    def with_size(self, size: Size) -> "Preparation":
        return replace(self, size=size, edges=None, keeps_size=False, stride=None)

    def _by_edges(self, picture: Size, shorter: int, longest: int) -> Size:
        """As transformers computes it, or with `rounds` as OpenMMLab and PaddleDetection do."""
        low, high = sorted(picture)
        exact = longest * low / high if high / low * shorter > longest else shorter
        sides = round(exact), high if round(exact) == low else int(exact * high / low + self.rounds / 2)
        short, long = (max(1, side // self.multiple) * self.multiple for side in sides)
        return (short, long) if picture[0] <= picture[1] else (long, short)

    def place(self, picture: Size, *, has_mask: bool = False) -> Placement:
        """A model that has a mask of the picture gives its fractions of the picture, and not of the input."""
        size, scale = self.size or picture, None
        if self.edges:
            size = extent = self._by_edges(picture, *self.edges)
        elif self.keeps_size or self.fit is Fit.STRETCH:
            extent = size
        else:
            ratio = min(size[0] / picture[0], size[1] / picture[1])
            whole = round if self.rounds or self.fit is Fit.CENTER else int
            extent = max(1, whole(picture[0] * ratio)), max(1, whole(picture[1] * ratio))
            if whole is int and not has_mask:
                scale = ratio, ratio  # YOLOX undoes the ratio, and not the rounded sides.
        if self.stride:
            size = extent[0] + -extent[0] % self.stride, extent[1] + -extent[1] % self.stride
        start = ((size[0] - extent[0]) // 2, (size[1] - extent[1]) // 2) if self.fit is Fit.CENTER else (0, 0)
        scale = scale or (extent[0] / picture[0], extent[1] / picture[1])
        return Placement(picture, size, (*start, *extent), scale, extent if has_mask else size, self.clips)


_IMAGENET = Preparation("", Fit.STRETCH, mean=IMAGENET_MEAN, std=IMAGENET_STD, resample=Resample.PILLOW)
PRESETS = {
    preset: replace(how, source=f"the preset {preset.value}")
    for preset, how in {
        Preprocess.ULTRALYTICS: Preparation("", Fit.CENTER, clips=True),
        Preprocess.YOLOX: Preparation("", Fit.CORNER, swap_channels=True, std=(1,)),
        Preprocess.DETR: replace(_IMAGENET, edges=(800, 1333), fill=None),
        Preprocess.RT_DETR: Preparation("", Fit.STRETCH, (640, 640), resample=Resample.PILLOW),
        Preprocess.ULTRAFACE: Preparation("", Fit.STRETCH, mean=(127,), std=(128,)),
        Preprocess.TORCHVISION: Preparation("", Fit.STRETCH, keeps_size=True, resample=Resample.PILLOW),
    }.items()
}
RF_DETR = replace(_IMAGENET, clips=True)
TENSORFLOW = Preparation("", Fit.STRETCH, keeps_size=True)
