"""The rows for points in boxes, soft NMS, and the gradient of rotated IoU."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from . import scans
from .checks import expect_close, operator_file
from .lidar import cars
from .results import OURS, Row, Settings
from .timing import by_clock
from .workload import Workload, to_numpy


def _boxes_in_a_scan(count: int, **options: Any) -> Workload:
    """Each box stands on one of the scan's points."""
    rng = np.random.default_rng(0)
    points = scans.scan_of(scans.KITTI, rng)
    sizes = np.tile([3.9, 1.6, 1.56], (count, 1))
    boxes = np.hstack([rng.choice(points[:, :3], count), sizes, rng.uniform(-3, 3, (count, 1))])
    return Workload("points_in_boxes", {"points": points[None], "boxes": boxes[None]}, options)


def _crowd(count: int, **options: Any) -> Workload:
    rng = np.random.default_rng(0)
    x, y, length, width, _ = cars(rng, count).T
    corners = np.column_stack([x, y, x + length, y + width])
    return Workload("soft_nms", {"boxes": corners[None], "scores": rng.random((1, count))}, options)


ROWS: dict[str, Callable[[], Workload]] = {
    "in-boxes/100": partial(_boxes_in_a_scan, 100),
    "in-boxes/100-by-box": partial(_boxes_in_a_scan, 100, result="by_box"),
    "soft/48": partial(_crowd, 48),
    "soft/1000": partial(_crowd, 1000),
    "soft/1000-gaussian": partial(_crowd, 1000, method="gaussian"),
}


def _iou_with_gradient(width: int, settings: Settings) -> Row:
    """Whole eager calls on 4,096 pairs, forward and backward. mmcv's runs only on a GPU."""
    import torch

    import perceptops.torch

    rng = np.random.default_rng(0)
    targets = cars(rng, 4096) if width == 5 else np.insert(cars(rng, 4096), [2, 4], [-1, 1.5], axis=1)
    pairs = np.array([targets + rng.normal(0, 0.1, targets.shape), targets], "float32")
    leaves = [torch.tensor(x[None], device=settings.device, requires_grad=True) for x in pairs]
    name, overlap = ("diff_iou_rotated_2d", "iou") if width == 5 else ("diff_iou_rotated_3d", "iou3d")
    functions = {OURS: getattr(perceptops.torch, name)}
    if settings.device == "cuda" and find_spec("mmcv") and find_spec("mmcv._ext"):
        from mmcv import ops

        functions["mmcv"] = getattr(ops, name)

    def step(function: Callable[..., Any]) -> Any:
        return torch.autograd.grad(function(*leaves).sum(), leaves)

    wanted = operator_file("rotated_iou").reference(*pairs[:, :64], aligned=True, overlap=overlap)
    for function in functions.values():
        expect_close("the output", to_numpy(function(*leaves)[0, :64]), wanted, 1e-3)
        step(function)
    clock = partial(by_clock, device=settings.device, seconds=settings.seconds)
    return {"us": {who: clock(partial(step, function)) for who, function in functions.items()}}


GRADIENT_ROWS: dict[str, Callable[[Settings], Row]] = {
    "backward/rotated-iou-4096": partial(_iou_with_gradient, 5),
    "backward/iou3d-4096": partial(_iou_with_gradient, 7),
}
