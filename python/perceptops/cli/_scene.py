"""The demo's built-in input: one made-up street, as a camera, a detector and a lidar would see it."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from perceptops._detection.head import Head, Layout
from perceptops._detection.saved import SavedHead

LABELS = ("car", "person", "truck")
_SIZES = np.array([(4.2, 1.8, 1.5), (0.6, 0.6, 1.8), (8.0, 2.5, 3.2)])
_PAINTS = ((170, 55, 50), (225, 180, 70), (70, 105, 160))
# Class, metres ahead and metres to the left, farthest first.
_THINGS = ((0, 34, -0.5), (2, 26, 4.5), (0, 19, -3.0), (1, 14, 1.2), (0, 11, 4.2), (1, 9, -3.6))
_GROUND = -1.73
_PICTURE = (720, 600)
_FOCAL_LENGTH = 620


class _Solid(NamedTuple):
    low: NDArray[Any]
    high: NDArray[Any]


def _solid(kind: int, ahead: float, left: float) -> _Solid:
    low = np.array([ahead, left - _SIZES[kind, 1] / 2, _GROUND])
    return _Solid(low, low + _SIZES[kind])


def _buildings() -> list[_Solid]:
    return [
        _Solid(np.array([ahead, left, _GROUND]), np.array([ahead + 12, left + 8, 5 + ahead % 7]))
        for ahead in (56, 39, 22, 5)
        for left in (-22, 12)
    ]


def _project(points: Any) -> NDArray[Any]:
    points = np.asarray(points, np.float64)
    return np.asarray(np.array(_PICTURE) / 2 - _FOCAL_LENGTH * points[:, 1:] / points[:, :1])


def _paint(draw: ImageDraw.ImageDraw, solid: _Solid, colour: tuple[int, int, int]) -> None:
    (x0, y0, z0), (x1, y1, z1) = solid
    inner = y0 if y0 > 0 else y1
    for brightness, face in (
        (1.2, [(x0, y0, z1), (x1, y0, z1), (x1, y1, z1), (x0, y1, z1)]),
        (0.7, [(x0, inner, z0), (x1, inner, z0), (x1, inner, z1), (x0, inner, z1)]),
        (1.0, [(x0, y0, z0), (x0, y1, z0), (x0, y1, z1), (x0, y0, z1)]),
    ):
        draw.polygon(_project(face).ravel().tolist(), tuple(min(255, int(c * brightness)) for c in colour))


def camera() -> Image.Image:
    image = Image.new("RGB", _PICTURE, (165, 195, 225))
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, _PICTURE[1] // 2, *_PICTURE), (88, 90, 96))
    for building in _buildings():
        _paint(draw, building, (175, 165, 150))
    for thing in _THINGS:
        _paint(draw, _solid(*thing), _PAINTS[thing[0]])
    return image


def detector() -> SavedHead:
    """A YOLO-sized head: a dozen jittered boxes for each thing, among thousands of weak ones."""
    random = np.random.default_rng(0)
    anchors, classes, repeats = 8400, 80, 12
    starts = random.uniform(0, _PICTURE, (anchors, 2))
    boxes = np.hstack([starts, starts + random.uniform(8, 160, (anchors, 2))])
    scores = random.uniform(0, 0.02, (anchors, classes))
    for thing, rows in zip(_THINGS, random.permutation(anchors).reshape(-1, repeats), strict=False):
        outline = _project(list(itertools.product(*zip(*_solid(*thing), strict=True))))
        low, high = outline.min(axis=0), outline.max(axis=0)
        boxes[rows] = np.hstack([low, high]) + random.normal(0, 0.02, (repeats, 4)) * np.tile(high - low, 2)
        scores[rows, thing[0]] = random.uniform(0.3, 0.97, repeats)
    arrays = {"boxes": boxes[None].astype(np.float32), "scores": scores[None].astype(np.float32)}
    head = Head(Layout.SEPARATE, {"boxes": "boxes", "scores": "scores"}, classes, input_size=_PICTURE)
    return SavedHead(head, arrays, None)


def lidar() -> NDArray[np.float64]:
    """A 64-beam scan of the half in front: x, y, z and reflectance."""
    up, around = np.meshgrid(np.radians(np.linspace(-24, 2, 64)), np.radians(np.linspace(-89, 89, 1500)))
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1).reshape(-1, 3)
    reach = np.where(rays[:, 2] < 0, _GROUND / rays[:, 2], np.inf)
    for low, high in [*_buildings(), *(_solid(*thing) for thing in _THINGS)]:
        enters = np.minimum(low / rays, high / rays).max(axis=1)
        leaves = np.maximum(low / rays, high / rays).min(axis=1)
        reach = np.where((enters > 0) & (enters <= leaves), np.minimum(reach, enters), reach)
    random, hit = np.random.default_rng(0), reach < 100
    points = rays[hit] * (reach[hit] + random.normal(0, 0.02, hit.sum()))[:, None]
    return np.column_stack([points, random.uniform(0, 1, len(points))])
