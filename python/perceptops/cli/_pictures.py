"""Pictures: a head's own, with its detections drawn on it, and pillars from above."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from perceptops._detection.boxes import outlines_of
from perceptops._detection.placement import Found
from perceptops.cli._grids import Grid

_MASK_OPACITY = 110
_VISIBLE = 0.5  # The confidence from which a keypoint is drawn.
_SIDE = 720
_FAR = 1e5  # Outside any picture, and within what Pillow draws.
_BACKGROUND = (18, 20, 28)
_INK = (225, 228, 235)
_FEW_TO_MANY = np.array([(60, 100, 200), (40, 190, 170), (250, 230, 60), (255, 110, 60)])


def _colour_of_class(index: int) -> tuple[int, ...]:
    hue = (0.33 + index * 0.618) % 1  # Golden-ratio steps keep neighbouring classes apart.
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.65, 1))


def _draw_shapes(image: Image.Image, found: Found, corners: NDArray[Any], scale: Any, stroke: int) -> None:
    draw = ImageDraw.Draw(image)
    for mask, index in reversed(list(zip(found.masks or (), found.classes, strict=False))):
        if mask.pixels.size:
            cover = Image.fromarray(mask.pixels * np.uint8(_MASK_OPACITY))
            image.paste(_colour_of_class(index), (mask.left, mask.top), cover)
    for row, colour in enumerate(map(_colour_of_class, found.classes)):
        if found.rotated is None:
            draw.rectangle(corners[row].ravel().tolist(), outline=colour, width=stroke)
        else:
            outline = np.nan_to_num(outlines_of(found.rotated[row : row + 1])[0] * scale).clip(-_FAR, _FAR)
            draw.line(outline[[0, 1, 2, 3, 0]].ravel().tolist(), fill=colour, width=stroke)
        for keypoint in () if found.keypoints is None else found.keypoints[row]:
            if (keypoint[2:] >= _VISIBLE).all() and (np.abs(keypoint) < _FAR).all():
                centre = keypoint[:2] * scale
                draw.ellipse([*centre - 2 * stroke, *centre + 2 * stroke], fill=colour, outline="black")


def draw_detections(picture: Image.Image | None, found: Found, names: Mapping[int, str]) -> Image.Image:
    """Boxes are in the picture's pixels, or fractions of it. Without one they get a plain canvas."""
    if picture is None and found.size:
        picture = Image.new("RGB", found.size, _BACKGROUND)
    corners = np.nan_to_num(found.boxes.astype(np.float64), posinf=0, neginf=0).reshape(-1, 2, 2)
    corners.sort(axis=1)
    scale: Any
    if picture is None:
        reach = np.maximum(corners[:, 1].max(axis=0, initial=0), 1e-3) * 1.04
        scale = _SIDE / reach.max()
        image = Image.new("RGB", [max(_SIDE // 2, round(side * scale)) for side in reach], _BACKGROUND)
    else:
        image = picture.copy()
        scale = np.array(image.size) if np.abs(corners).max(initial=0) <= 2 else 1
    corners = (corners * scale).clip(0, np.array(image.size) - 1)
    stroke = max(2, max(image.size) // 400)
    _draw_shapes(image, found, corners, scale, stroke)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(7 * stroke)
    # The best detection's label is drawn last, on top.
    for (x, y), score, index in reversed(list(zip(corners[:, 0], found.scores, found.classes, strict=True))):
        text = f" {names.get(index, f'#{index}:')} {score:.2f} "
        width, height = draw.textlength(text, font), 9 * stroke
        x, y = min(x, image.width - width), max(y - height, 0)
        draw.rectangle((x, y, x + width, y + height), fill=_colour_of_class(index))
        draw.text((x, y), text, fill="black", font=font)
    return image


def draw_pillars(grid: Grid, coords: NDArray[Any], points_per_voxel: NDArray[Any]) -> Image.Image:
    """The grid from above with x upwards and y to the left, as a driver sees it, coloured by points."""
    forward, across = (int(cells) for cells in grid.cells[:2])
    zoom = max(1, _SIDE // max(forward, across))
    cells_per_pixel = -(-max(forward, across) // (2 * _SIDE))
    fill = np.zeros((-(-forward // cells_per_pixel), -(-across // cells_per_pixel)))
    rows, columns = (np.minimum(coords[:, 3:1:-1] // cells_per_pixel, np.array(fill.shape) - 1)).T
    np.maximum.at(fill, (rows, columns), points_per_voxel)
    shade = np.log(np.maximum(fill, 1)) / np.log(max(grid.max_points_per_voxel, 2))
    stops = np.linspace(0, 1, len(_FEW_TO_MANY))
    pixels = np.stack([np.interp(shade, stops, channel) for channel in _FEW_TO_MANY.T], axis=-1)
    pixels[fill == 0] = _BACKGROUND
    plan = Image.fromarray(pixels[::-1, ::-1].astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1))

    x0, y0, _, x1, y1, _ = grid.point_cloud_range
    legend = (
        f"x {x0:.8g} to {x1:.8g} upwards, y {y0:.8g} to {y1:.8g} leftwards\n"
        f"blue: 1 point in a {grid.unit}, orange: {grid.max_points_per_voxel}"
    )
    image = Image.new("RGB", (max(plan.width, _SIDE * 2 // 3), plan.height + 44), _BACKGROUND)
    image.paste(plan, ((image.width - plan.width) // 2, 0))
    ImageDraw.Draw(image).text((8, plan.height + 6), legend, fill=_INK, font=ImageFont.load_default(12))
    return image


def contact_sheet(panels: Sequence[tuple[str, Image.Image]]) -> Image.Image:
    """Captioned pictures, two to a row."""
    gap, caption, height = 16, 32, _SIDE * 5 // 6
    rows = -(-len(panels) // 2)
    sheet = Image.new("RGB", (2 * (_SIDE + gap) + gap, rows * (height + caption + gap) + gap), (38, 41, 52))
    for index, (title, picture) in enumerate(panels):
        x, y = gap + index % 2 * (_SIDE + gap), gap + index // 2 * (height + caption + gap)
        ImageDraw.Draw(sheet).text((x, y + 2), title, fill=_INK, font=ImageFont.load_default(17))
        sheet.paste(ImageOps.pad(picture, (_SIDE, height), color=_BACKGROUND), (x, y + caption))
    return sheet
