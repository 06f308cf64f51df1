"""Compares the stand-ins with a compiled mmcv, in values and in time: `python -m bench.extensions DEVICE`.

Each row is a whole call of `mmcv.ops`, first on mmcv's kernels and then on ours, in one process.
"""

import argparse
import importlib
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import mmcv.ops
import numpy as np
import torch
from torch import Tensor

import perceptops.compat

from . import generators, scans
from .lidar import cars
from .timing import Call, by_clock

Rows = Iterator[tuple[str, Call]]


def op(name: str, *arguments: Any) -> Call:
    """Looks the function up at each call, since `install` replaces some."""
    module, _, function = name.rpartition(".")
    found = importlib.import_module(f"mmcv.{module}")
    return lambda: getattr(found, function)(*arguments)


def with_gradients(function: Callable[..., Any], *inputs: Tensor) -> Call:
    leaves = [x.clone().requires_grad_() for x in inputs]

    def step() -> list[Tensor]:
        output = function(*leaves)
        return [output, *torch.autograd.grad(output, leaves, output.detach())]

    return step


def attention(device: str) -> Rows:
    for layer, queries in (("encoder", None), ("decoder", 900)):
        value, shapes, starts, *samples = generators.attention(2, queries=queries).in_torch(device).values()
        five = (value, shapes.long(), starts.long(), *samples)
        gradient = torch.randn(2, samples[0].shape[1], 256)
        yield f"attention, {layer}, forward", op("_ext.ms_deform_attn_forward", *five, 64)

        def backward(five: tuple[Tensor, ...] = five, gradient: Tensor = gradient) -> list[Tensor]:
            passed = [torch.zeros_like(x) for x in (five[0], *five[3:])]
            mmcv._ext.ms_deform_attn_backward(*five, gradient, *passed, 64)
            return passed

        yield f"attention, {layer}, backward", backward


def boxes(rng: np.random.Generator) -> Rows:
    for count in (1000, 4096):
        rotated, scores = torch.tensor(cars(rng, count)).float(), torch.randperm(count).add(1) / count
        corners = torch.cat([rotated[:, :2], rotated[:, :2] + rotated[:, 2:4]], 1) * 10
        solid = _solid(rotated)
        yield f"nms, {count}", op("ops.nms", corners, scores, 0.5)
        yield f"nms with an offset, {count}", op("ops.nms", corners, scores, 0.5, 1)
        yield f"soft_nms, linear, {count}", op("ops.soft_nms", corners, scores)
        yield (
            f"soft_nms, gaussian, {count}",
            op("ops.soft_nms", corners, scores, 0.3, 0.5, 1e-3, "gaussian", 1),
        )
        yield f"nms_rotated, {count}", op("ops.nms_rotated", rotated, scores, 0.1)
        yield f"nms3d, {count}", op("ops.nms3d", solid, scores, 0.1)
        yield f"nms3d_normal, {count}", op("ops.nms3d_normal", solid, scores, 0.1)
        yield f"box_iou_rotated, {count} x 100", op("ops.box_iou_rotated", rotated, rotated[:100] + 0.1)
        yield f"boxes_overlap_bev, {count} x 100", op("ops.boxes_overlap_bev", solid, solid[:100] + 0.1)
        anchors = corners.repeat(count // 100, 1)
        yield f"bbox_overlaps, {len(anchors)} x 100", op("ops.bbox_overlaps", anchors, corners[:100])
    yield "soft_nms, linear, 30", op("ops.soft_nms", corners[:30], scores[:30])
    for name, rows in (("diff_iou_rotated_2d", rotated), ("diff_iou_rotated_3d", solid)):
        yield (
            f"{name} and its gradient, {count}",
            with_gradients(partial(_diff_iou, name), rows[None], rows[None] + 0.2 * torch.rand_like(rows)),
        )


def _diff_iou(name: str, a: Tensor, b: Tensor) -> Any:
    return op(f"ops.diff_iou_rotated.{name}", a, b)()


def _solid(rotated: Tensor) -> Tensor:
    x, y, length, width, yaw = rotated.T
    return torch.stack([x, y, torch.full_like(x, -1.8), length, width, torch.full_like(x, 1.6), yaw], 1)


def points(rng: np.random.Generator) -> Rows:
    scan, grid = torch.tensor(scans.scan_of(scans.KITTI, rng)), generators.PILLARS[scans.KITTI]
    sizes = (grid["voxel_size"], grid["point_cloud_range"])
    yield "hard voxels", op("ops.voxelization", scan, *sizes, 32, 16000)
    yield "hard voxels in any order", op("ops.voxelization", scan, *sizes, 32, 16000, False)
    yield "dynamic voxels", op("ops.voxelization", scan, *sizes, -1, -1)
    xyz, solid = scan[None, :, :3].contiguous(), _solid(torch.tensor(cars(rng, 100)).float())[None]
    for kind in ("part", "all") if scan.is_cuda else ("cpu",):
        yield f"points_in_boxes_{kind}, {len(scan)} x 100", op(f"ops.points_in_boxes_{kind}", xyz, solid)
    cells = (scan[:, :3] + 20).mul(4).floor().int()
    yield (
        "dynamic_scatter and its gradient",
        with_gradients(lambda x: mmcv.ops.dynamic_scatter(x, cells)[0], scan),
    )


def layers() -> Rows:
    ops, target = mmcv.ops, torch.randint(81, (20000,))
    maps, weight = torch.randn(2, 16, 24, 32), torch.randn(16, 16, 3, 3)
    offset, mask = torch.randn(2, 18, 24, 32).mul(2).round() / 2, torch.rand(2, 9, 24, 32)
    rois = torch.cat([torch.randint(2, (64, 1)), torch.rand(64, 2, 2).mul(16).cumsum(1).flatten(1)], 1)
    steps = {
        "sigmoid_focal_loss": with_gradients(
            lambda x: ops.sigmoid_focal_loss(x, target), torch.randn(20000, 80)
        ),
        "roi_align": with_gradients(lambda x: ops.roi_align(x, rois, 7), maps),
        "deform_conv2d": with_gradients(lambda *x: ops.deform_conv2d(*x, 1, 1), maps, offset, weight),
        "modulated_deform_conv2d": with_gradients(
            lambda *x: ops.modulated_deform_conv2d(*x, None, 1, 1), maps, offset, mask, weight
        ),
    }
    yield from ((f"{name} and its gradient", step) for name, step in steps.items())


def difference(ours: Any, theirs: Any) -> float:
    """The largest, over the results, of the error's norm relative to the norm of mmcv's result."""
    if not isinstance(ours, Tensor):
        return max(difference(*pair) for pair in zip(ours, theirs, strict=True))
    if ours.shape != theirs.shape:
        return float("inf")
    return float((ours.detach().double() - theirs.detach()).norm() / theirs.detach().double().norm())


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.extensions", description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--seconds", type=float, default=0.1, help="for each time")
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    options = parser.parse_args()
    rng, device = np.random.default_rng(0), options.device
    torch.manual_seed(0)
    with torch.device(device):
        rows = dict([*(attention(device) if device == "cuda" else ()), *boxes(rng), *points(rng), *layers()])

    theirs = {}
    for name in filter(re.compile(options.only).search, rows):
        try:
            theirs[name] = rows[name](), by_clock(rows[name], device, options.seconds)
        except RuntimeError as error:  # mmcv has many functions for one device only
            print(f"{name}: mmcv fails: {error}".splitlines()[0])
    perceptops.compat.install(force=True)
    print(f"{'':44}{'mmcv, us':>10}{'ours, us':>10}{'ratio':>8}{'difference':>12}")
    for name, (result, their_time) in theirs.items():
        off, time = difference(rows[name](), result), by_clock(rows[name], device, options.seconds)
        print(f"{name:44}{their_time:10.1f}{time:10.1f}{their_time / time:8.1f}{off:12.1e}", flush=True)


if __name__ == "__main__":
    main()
