"""Pillars from above, and a sheet of pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from perceptops._detection.drawing import BACKGROUND
from perceptops.cli._grids import Grid

_SIDE = 720
_INK = (225, 228, 235)
_FEW_TO_MANY = np.array([(60, 100, 200), (40, 190, 170), (250, 230, 60), (255, 110, 60)])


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
    pixels[fill == 0] = BACKGROUND
    plan = Image.fromarray(pixels[::-1, ::-1].astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1))

    x0, y0, _, x1, y1, _ = grid.point_cloud_range
    legend = (
        f"x {x0:.8g} to {x1:.8g} upwards, y {y0:.8g} to {y1:.8g} leftwards\n"
        f"blue: 1 point in a {grid.unit}, orange: {grid.max_points_per_voxel}"
    )
    image = Image.new("RGB", (max(plan.width, _SIDE * 2 // 3), plan.height + 44), BACKGROUND)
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
        sheet.paste(ImageOps.pad(picture, (_SIDE, height), color=BACKGROUND), (x, y + caption))
    return sheet
