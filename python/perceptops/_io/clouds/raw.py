"""KITTI and nuScenes .bin files: float32 values, with nothing that says how many make a point."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from perceptops._io.clouds.fields import Fields, positions
from perceptops._io.errors import Unsettled

_TAKEN_WIDTHS = (3, 4, 5)
_WIDTHS = range(2, 33)
_WIDEST_USUAL = 10
# Every width up to that is a multiple of one of these.
_RIVAL_WIDTHS = (3, 4, 5, 7)
_SAMPLE = 1 << 16
_BINS = 8
# A period must stand this many standard deviations above chance.
_SIGNIFICANT = 7
# The share of the best period's contrast that a shorter one needs. A multiple of the true period scores
# a little more than it where a sensor's beams take turns.
_NEARLY_BEST = 0.85


def _contrast(bins: NDArray[np.intp], width: int) -> float:
    """How much more than by chance the columns' distributions differ, read `width` to a row (chi-squared)."""
    cells = np.arange(len(bins)) % width * _BINS + bins
    seen = np.bincount(cells, minlength=width * _BINS).reshape(width, _BINS)
    expected = np.outer(seen.sum(1), seen.sum(0)) / len(bins)
    chance = (width - 1) * (_BINS - 1)
    excess = float(((seen - expected) ** 2 / np.maximum(expected, 1)).sum()) - chance
    return excess if excess > _SIGNIFICANT * np.sqrt(2 * chance) else 0.0


def _evident_width(values: NDArray[np.float32]) -> int | None:
    """The values' period, if they show one. A wrong width mixes x, y and z, so its columns look alike."""
    sample = values[:_SAMPLE].view(np.int32)  # As integers, so that NaN needs no care.
    bins = np.searchsorted(np.quantile(sample, np.arange(1, _BINS) / _BINS, method="lower"), sample)
    contrasts = {width: _contrast(bins, width) for width in _WIDTHS}
    best = max(contrasts.values())
    return next(width for width in _WIDTHS if contrasts[width] >= _NEARLY_BEST * best) if best else None


def _expect_coordinates(points: NDArray[np.float32]) -> None:
    """Read as float32, integers are tiny, and half of a float64 or a big-endian value is of any size."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(points[:_SAMPLE, :3])
        absurd = ((sizes > 0) & (sizes < 1e-30)) | ((sizes > 1e12) & (sizes < 3e38))
    if absurd.mean() > 0.05 or (not points.flat[:_SAMPLE:2].any() and sizes.any()):
        raise Unsettled(
            "its values are no likely float32 coordinates",
            "save float64 or integers as .npy, or insist with `columns`",
        )


def _infer_width(path: Path, values: NDArray[np.float32]) -> int:
    fitting = [width for width in _RIVAL_WIDTHS if len(values) % width == 0]
    if width := _evident_width(values):
        # Beams that take turns give a period of several points, which need not divide the file.
        if width > _WIDEST_USUAL and len(values) % width and fitting in ([4], [5]) and not width % fitting[0]:
            return fitting[0]
        if width not in _TAKEN_WIDTHS:
            raise Unsettled(
                f"its float32 values repeat every {width}, unlike KITTI's (4) and nuScenes' (5)",
                f"pass `columns` {width if width > 2 else 'N'}, or if they are float64 save them as .npy",
            )
        return width
    if path.name.lower().endswith(".pcd.bin"):
        return 5
    if not fitting:
        raise Unsettled(
            f"its {len(values)} float32 values make no whole number of points of 3, 4 or 5",
            "the file is cut off, or needs `columns`",
        )
    if fitting not in ([4], [5]):
        raise Unsettled(
            "its values do not show how many make a point",
            "pass " + " or ".join(f"`columns` {width}" for width in fitting),
        )
    (width,) = fitting
    if _evident_width(values.reshape(width, -1)[:, :_SAMPLE].T.ravel()) == width:
        raise Unsettled(
            "it seems to hold all x, then all y, and so on",
            f"save it point by point, or insist with `columns` {width}",
        )
    return width


def read_raw(path: Path, columns: int | None) -> Fields:
    content = path.read_bytes()
    if len(content) % 4:
        raise ValueError(
            f"its {len(content)} bytes are no whole number of float32 values: the file is cut off"
        )
    values = np.frombuffer(content, np.float32)
    width = columns or _infer_width(path, values)
    if len(values) % width:
        raise Unsettled(
            f"its {len(values)} float32 values make no whole number of points of {width}",
            "the file is cut off, or needs another `columns`",
        )
    points = values.reshape(-1, width)
    if not columns:
        _expect_coordinates(points)
    return list(zip(positions(width), points.T, strict=True))
