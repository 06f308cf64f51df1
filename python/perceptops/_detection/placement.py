"""Moves detections from a model's input into the pixels of the picture."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from perceptops._detection.boxes import outlines_of
from perceptops._detection.head import Head, Layout, Size, Task
from perceptops._detection.selection import Kept


class Placement(NamedTuple):
    """Where a picture lies in a model's input."""

    picture: Size
    input_size: Size
    start: tuple[float, float]
    extent: tuple[float, float]
    unit: tuple[float, float]  # What a box's fractions are fractions of.
    clips: bool = False  # Boxes and keypoints end at the picture's edge.

    @property
    def scale(self) -> NDArray[np.float64]:
        return np.asarray(np.divide(self.extent, self.picture))

    def points(self, points: NDArray[Any]) -> NDArray[np.float32]:
        moved = (points - np.array(self.start)) / self.scale
        return np.asarray(moved.clip(0, self.picture) if self.clips else moved, np.float32)


class Mask(NamedTuple):
    """The part of a picture's mask that its box covers. The rest is clear."""

    left: int
    top: int
    pixels: NDArray[np.bool_]


class Found(NamedTuple):
    """One picture's detections, best first."""

    boxes: NDArray[Any]  # Corners; around a rotated box, if it is one.
    scores: NDArray[Any]
    classes: NDArray[Any]
    anchors: NDArray[Any]
    rotated: NDArray[Any] | None = None  # [N,5]: centre, size and angle.
    keypoints: NDArray[Any] | None = None  # [N,K,2 or 3]
    coefficients: NDArray[Any] | None = None  # Of masks that have no prototypes.
    masks: list[Mask] | None = None
    size: Size | None = None  # The picture's, where there are masks.


def usual_placement(head: Head, picture: Size | None) -> Placement | None:
    """For a saved head: as its family places a picture. Without a picture, the input stands for it."""
    size = head.input_size or (picture if head.layout.is_detr else None)
    if size is None or not ("rows" in head.outputs or head.layout.is_detr):
        return None
    picture = picture or size
    if head.layout.is_detr or (head.layout.is_labelled and head.fractions):
        return Placement(picture, size, (0, 0), size, size)
    scale = min(size[0] / picture[0], size[1] / picture[1])
    width, height = picture[0] * scale, picture[1] * scale
    in_corner = head.layout in (Layout.YOLOX, Layout.YOLOX_DECODED)
    start = (0.0, 0.0) if in_corner else ((size[0] - width) / 2, (size[1] - height) / 2)
    return Placement(picture, size, start, (width, height), size)


def _mask(weights: NDArray[Any], prototypes: NDArray[Any], box: NDArray[Any], placement: Placement) -> Mask:
    left, top, right, bottom = np.ceil(np.nan_to_num(box).clip(0, placement.picture * 2)).astype(int).tolist()
    if right <= left or bottom <= top:
        return Mask(left, top, np.zeros((0, 0), bool))
    logits = Image.fromarray(np.tensordot(weights, prototypes.astype(np.float32), 1).astype(np.float32))
    corners = np.array([(left, top), (right, bottom)]) * placement.scale + placement.start
    source = (corners / placement.input_size).clip(0, 1) * logits.size
    scaled = logits.resize((right - left, bottom - top), Image.Resampling.BILINEAR, tuple(source.ravel()))
    return Mask(left, top, np.asarray(scaled) > 0)


def place(
    head: Head, kept: Kept, placement: Placement | None, prototypes: NDArray[Any] | None = None
) -> Found:
    """Without a placement, the detections stay in the head's own unit."""
    unit = np.array(placement.unit if placement and head.fractions else (1, 1), np.float32)

    def moved(points: NDArray[Any], clips: bool = True) -> NDArray[Any]:
        if placement is None:
            return points
        return placement._replace(clips=clips and placement.clips).points(points * unit)

    found = Found(kept.boxes, kept.scores, kept.classes, kept.anchors)
    if head.task is Task.OBB:
        sizes = kept.boxes[:, 2:4] * unit / (placement.scale if placement else 1)
        rotated = np.hstack(
            [moved(kept.boxes[:, :2], clips=False), sizes, kept.boxes[:, 4:]], dtype=np.float32
        )
        outlines = outlines_of(rotated)
        return found._replace(boxes=np.hstack([outlines.min(axis=1), outlines.max(axis=1)]), rotated=rotated)
    found = found._replace(boxes=moved(kept.boxes.reshape(-1, 2, 2)).reshape(-1, 4))
    if kept.extras is None:
        return found
    if head.keypoint_shape:
        keypoints = kept.extras.reshape(-1, *head.keypoint_shape)
        return found._replace(
            keypoints=np.concatenate([moved(keypoints[..., :2]), keypoints[..., 2:]], axis=-1)
        )
    if prototypes is None or placement is None:
        return found._replace(coefficients=kept.extras)
    # As in Ultralytics, a box whose mask is clear throughout the model's input is no detection.
    size = placement.input_size
    itself = Placement(size, size, (0, 0), size, size)
    boxes = zip(kept.extras, kept.boxes * np.tile(unit, 2), strict=True)
    rows = [
        row
        for row, (weights, box) in enumerate(boxes)
        if _mask(weights, prototypes, box, itself).pixels.any()
    ]
    masks = [_mask(kept.extras[row], prototypes, found.boxes[row], placement) for row in rows]
    found = Found(found.boxes[rows], found.scores[rows], found.classes[rows], found.anchors[rows])
    return found._replace(masks=masks, size=placement.picture)
