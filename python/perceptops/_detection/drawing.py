"""Draws detections on their picture."""

import colorsys
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from perceptops._detection.boxes import outlines_of
from perceptops._detection.found import Found, unpack_runs

BACKGROUND = (18, 20, 28)
_MASK_OPACITY = 110
_VISIBLE = 0.5  # The confidence from which a keypoint is drawn.
_CANVAS_SIDE = 720
_FAR = 1e5  # Outside any picture, and within what Pillow draws.
_LONGEST_LABEL = 80


def _colour_of_class(index: int) -> tuple[int, ...]:
    hue = (0.33 + index * 0.618) % 1  # Golden-ratio steps keep neighbouring classes apart.
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.65, 1))


@lru_cache(maxsize=2048)
def _lettering(text: str, stroke: int) -> Image.Image:
    """A mask of the text. It is kept, since setting it takes longer than all else that is drawn."""
    font = ImageFont.load_default(7 * stroke)
    mask = Image.new("L", (round(font.getlength(text)), 9 * stroke))
    ImageDraw.Draw(mask).text((0, 0), text, fill=255, font=font)
    return mask


def _draw_shapes(image: Image.Image, found: Found, corners: NDArray[Any], scale: Any, stroke: int) -> None:
    draw = ImageDraw.Draw(image)
    for counts, index in reversed(list(zip(found.runs or (), found.classes, strict=False))):
        left, columns = unpack_runs(counts, image.height)
        if columns.size:
            image.paste(
                _colour_of_class(index), (left, 0), Image.fromarray(columns * np.uint8(_MASK_OPACITY))
            )
    for row, colour in enumerate(map(_colour_of_class, found.classes)):
        if found.rotated_boxes is None:
            draw.rectangle(corners[row].ravel().tolist(), outline=colour, width=stroke)
        else:
            outline = np.nan_to_num(outlines_of(found.rotated_boxes[row : row + 1])[0] * scale)
            draw.line(outline.clip(-_FAR, _FAR)[[0, 1, 2, 3, 0]].ravel().tolist(), fill=colour, width=stroke)
        for keypoint in () if found.keypoints is None else found.keypoints[row]:
            if (keypoint[2:] >= _VISIBLE).all() and (np.abs(keypoint) < _FAR).all():
                centre = keypoint[:2] * scale
                draw.ellipse([*centre - 2 * stroke, *centre + 2 * stroke], fill=colour, outline="black")


def _draw_labels(image: Image.Image, found: Found, corners: NDArray[Any], stroke: int) -> None:
    for row in reversed(range(len(found))):  # The best detection's label comes last, on top.
        index, name = found.classes[row], found.labels[row] if found.labels else None
        name = " ".join(name[:_LONGEST_LABEL].split()) if name else f"#{index}:"
        parts = [_lettering(text, stroke) for text in (f" {name} ", f"{found.scores[row]:.2f} ")]
        width, height = sum(part.width for part in parts), parts[0].height
        x, y = round(min(corners[row, 0, 0], image.width - width)), round(max(corners[row, 0, 1] - height, 0))
        image.paste(_colour_of_class(index), (x, y, x + width, y + height))
        for part in parts:
            image.paste((0, 0, 0), (x, y), part)
            x += part.width


def draw_detections(picture: Image.Image | None, found: Found) -> Image.Image:
    """Draws on the picture itself, or on a plain canvas without one, and gives that.

    Boxes that were placed in no picture, and all lie near 0 to 1, are drawn as fractions of it.
    """
    corners = np.nan_to_num(found.boxes.astype(np.float64), posinf=0, neginf=0).reshape(-1, 2, 2)
    corners.sort(axis=1)
    scale: Any = 1
    if found.size:
        image = picture or Image.new("RGB", found.size[::-1], BACKGROUND)
    elif picture:
        image = picture
        scale = np.array(image.size) if np.abs(corners).max(initial=0) <= 2 else 1
    else:
        reach = np.maximum(corners[:, 1].max(axis=0, initial=0), 1e-3) * 1.04
        scale = _CANVAS_SIDE / reach.max()
        image = Image.new("RGB", [max(_CANVAS_SIDE // 2, round(side * scale)) for side in reach], BACKGROUND)
    corners = (corners * scale).clip(0, np.array(image.size) - 1)
    stroke = max(2, max(image.size) // 400)
    _draw_shapes(image, found, corners, scale, stroke)
    _draw_labels(image, found, corners, stroke)
    return image
