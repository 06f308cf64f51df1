"""Fits a LiDAR scan to the input of a model that takes points."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._io.clouds import CLOUD_SUFFIXES, Cloud, read_cloud
from perceptops._io.errors import Unsettled
from perceptops._runtime.session import describe_port, dtype_of

_COUNT = re.compile(r"(num|n|count)(of)?(points|pts)|points?(num|count|size)")
_MOST_VALUES = 16  # Of a point in a plain array.
_WIDTH_WITH_TIME = 5  # Of nuScenes' models, whose files hold the laser's number in that place.
_LARGEST_ROUNDING = 1e-3  # A millimetre, or a millisecond.


def is_scan(path: Path) -> bool:
    return path.suffix.lower() in set(CLOUD_SUFFIXES) - {".npy", ".npz"}


def takes_points(port: Any) -> bool:
    """[M,C] or [B,M,C], of floats."""
    return len(port.shape) in (2, 3) and dtype_of(port).kind == "f" and (_fixed(port, -1) or 3) >= 3


def is_array_of_points(array: NDArray[Any], port: Any) -> bool:
    """A .npy file counts as a scan only if it has named fields, or rows that need a batch or padding."""
    if not takes_points(port):
        return False
    are_rows = array.ndim == 2 and 3 <= array.shape[1] <= _MOST_VALUES and array.dtype.kind == "f"
    is_ready = len(port.shape) == 2 and _fixed(port, 0) in (None, *array.shape[:1])
    return bool(array.dtype.names) or (are_rows and not is_ready)


def feed_scan(
    path: Path, options: Mapping[str, Any], port: Any, others: Sequence[Any]
) -> tuple[dict[str, NDArray[Any]], str]:
    """The arrays for the input and for that among the `others` which counts its points, and what was done."""
    try:
        cloud = read_cloud(path, **options)
        _check_fields(cloud, port, are_chosen=bool(options.get("fields")))
        feeds = _padded(cloud.points, port, others)
    except Unsettled as error:
        raise Unsettled(f"{path}: {error.cause}", error.remedy) from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return feeds, f"{path}: {len(cloud.points):,} points, {cloud.reading} -> {port.name}"


def _fixed(port: Any, axis: int) -> int | None:
    return extent if isinstance(extent := port.shape[axis], int) else None


def _check_fields(cloud: Cloud, port: Any, *, are_chosen: bool) -> None:
    points, described = cloud.points, describe_port(port)
    if not takes_points(port):
        raise ValueError(f"the input {described} takes no points, which are [M,C] or [B,M,C] floats")
    width = _fixed(port, -1) or points.shape[1]
    cause = f"a point has {points.shape[1]} values, and the input is {described}"
    if width > cloud.width:
        raise ValueError(f"{cause}: add those that the model was trained with, and save them as .npy")
    if width != points.shape[1]:
        raise Unsettled(cause, f"choose {width} with `fields`, in the order that the model was trained with")
    last = points[:, -1]
    if width == _WIDTH_WITH_TIME and not are_chosen and (last % 1 == 0).all() and last.max() > 1:
        raise Unsettled(
            "its fifth value looks like a laser's number, where nuScenes' models read a sweep's time lag",
            f"save the points with zeros there, or insist with `fields` {','.join(cloud.names)}",
        )
    with np.errstate(over="ignore", invalid="ignore"):
        is_rounded = (np.abs(points.astype(np.float32) - points) > _LARGEST_ROUNDING).any(axis=0)
    if is_rounded.any() and dtype_of(port) != np.float64:
        column = cloud.names[is_rounded.argmax()]
        raise ValueError(
            f"the input {described} cannot hold the large values of column {column}: "
            "give map coordinates and times relative to the sensor"
        )


def _padded(points: NDArray[Any], port: Any, others: Sequence[Any]) -> dict[str, NDArray[Any]]:
    described, has_batch = describe_port(port), len(port.shape) == 3
    room = _fixed(port, -2) or len(points)
    if has_batch and _fixed(port, 0) not in (None, 1):
        raise ValueError(f"it is one scan, and the input {described} takes several: save the batch as .npy")
    if len(points) > room:
        raise ValueError(f"it has {len(points):,} points, and the input {described} has room for {room:,}")
    counts = [other for other in others if _is_count(other)]
    if len(points) < room and len(counts) != 1:
        raise ValueError(
            f"its {len(points):,} points do not fill the input {described}, and no single input such as "
            "num_points tells the model of padding: save the padded array as .npy"
        )
    padded = np.pad(points, ((0, room - len(points)), (0, 0)))
    feeds = {port.name: padded[None] if has_batch else padded}
    if len(counts) == 1:
        feeds[counts[0].name] = np.full([1] * len(counts[0].shape), len(points))
    return feeds


def _is_count(port: Any) -> bool:
    """One integer, named as TAO's num_points or the like. With other inputs its meaning is not known."""
    is_one = all(_fixed(port, axis) in (None, 1) for axis in range(len(port.shape)))
    return is_one and "int" in port.type and bool(_COUNT.fullmatch(re.sub("[^a-z]", "", port.name.lower())))
