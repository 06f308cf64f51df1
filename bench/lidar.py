"""The rows for rotated boxes and packed voxels, and their checks."""

import runpy
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from . import scans
from .checks import WrongResultError, expect_close
from .generators import PILLARS
from .workload import Array, Workload, to_numpy

_BOXES_PER_OBJECT = 16
_DECODED_ROWS = 248 * 216 * 6  # the anchors of PointPillars on KITTI
_CHECKED_ROWS = 16

_SECOND = {"point_cloud_range": [0, -40, -3, 70.4, 40, 1], "voxel_size": [0.05, 0.05, 0.1]}


def cars(rng: np.random.Generator, count: int) -> Array:
    """Rows of five that crowd around objects, with about 42 square metres for each object."""
    objects = count // _BOXES_PER_OBJECT
    of = rng.integers(objects, size=count)
    centres = rng.uniform(0, 6.5 * objects**0.5, (objects, 2))[of] + rng.normal(0, 0.25, (count, 2))
    yaws = rng.uniform(-np.pi, np.pi, objects)[of] + rng.normal(0, 0.08, count)
    return np.column_stack([centres, rng.normal(1, 0.06, (count, 2)) * [3.9, 1.6], yaws])


def suppression(count: int, **options: Any) -> Workload:
    rng = np.random.default_rng(0)
    tensors = {
        "boxes": cars(rng, count)[None],
        "scores": 0.1 + 0.9 * rng.permutation(count)[None, :, None] / count,
    }
    usual = {"score_threshold": 0.1, "iou_threshold": 0.1, "max_output_boxes": 500}
    return Workload("nms_rotated", tensors, usual | options)


def _decoded_rows(used: int) -> Workload:
    """What `decode_boxes_3d` leaves of a frame, with OpenPCDet's settings."""
    rng = np.random.default_rng(0)
    rows = np.zeros((1, _DECODED_ROWS, 9))
    rows[0][:used, [0, 1, 3, 4, 6]] = cars(rng, used)
    rows[0][:used, [2, 5, 7, 8]] = rng.uniform([-1.5, 1.4, 0, 0.1], [-0.5, 1.8, 3, 1], (used, 4))
    tensors = {
        "boxes": rows,
        "scores": rows[..., 8:],
        "labels": rows[..., 7].astype("int32"),
        "num_boxes": np.array([used], "int32"),
    }
    options = {"score_threshold": 0.1, "iou_threshold": 0.01, "max_candidates": 4096, "max_output_boxes": 500}
    return Workload("nms_rotated", tensors, options | {"class_agnostic": True})


def overlaps(count: int) -> Workload:
    rng = np.random.default_rng(0)
    return Workload("rotated_iou", {"a": cars(rng, count), "b": cars(rng, count)})


class _Training(Workload):
    """A data loader holds torch's tensors, on the CPU too."""

    def on(self, device: str) -> dict[str, Any]:
        return self.in_torch(device)


def packed(batch: int, **options: Any) -> Workload:
    """Each cloud is the scan, moved by up to a metre and a little shorter than the one before."""
    rng = np.random.default_rng(0)
    scan = scans.scan_of(scans.KITTI, rng)
    clouds = [scan[: len(scan) - 1000 * i] + np.pad(rng.uniform(-1, 1, 2), (0, 2)) for i in range(batch)]
    return _Training("voxelize_packed", {"clouds": clouds}, PILLARS[scans.KITTI] | options)


ROWS: dict[str, Callable[[], Workload]] = {
    "rotated/1000": partial(suppression, 1000),
    "rotated/4096": partial(suppression, 4096),
    "rotated/probiou-1000": partial(suppression, 1000, overlap="probiou", greedy=False, iou_threshold=0.45),
    "rotated/decoded-rows": partial(_decoded_rows, 600),
    "iou/4096-by-4096": partial(overlaps, 4096),
    "packed/pillars-b4": partial(packed, 4),
    "packed/mean-b4": partial(packed, 4, **_SECOND, max_points_per_voxel=5, mean=True),
}


@cache
def _reference() -> dict[str, Any]:
    return runpy.run_path(str(Path(__file__).resolve().parents[1] / "tests/python/lidar_reference.py"))


def _check_suppression(workload: Workload, found: Any) -> None:
    image = {name: tensor[0] for name, tensor in workload.tensors.items()}
    anchors, _ = _reference()["kept_rows"](**image, **workload.options)
    expect_close("indices", to_numpy(found.indices[0, : int(found.count[0])]), anchors, 0)


def _check_overlaps(workload: Workload, result: Any) -> None:
    step = max(len(result) // _CHECKED_ROWS, 1)
    wanted = _reference()["shapely_iou"](workload.tensors["a"][::step, None], workload.tensors["b"])
    if not (error := np.abs(to_numpy(result[::step]) - wanted).max()) <= 1e-4:
        raise WrongResultError(f"the output is off by {error:.1e}")


def _check_packed(workload: Workload, result: Any) -> None:
    expected = _reference()["voxelize_packed"](**workload.tensors, **workload.options)
    for name, got, wanted in zip(result._fields, result, expected, strict=True):
        expect_close(name, to_numpy(got), wanted, 1e-6)


CHECKS = {"nms_rotated": _check_suppression, "rotated_iou": _check_overlaps, "voxelize_packed": _check_packed}
