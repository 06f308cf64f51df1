"""Peers for rotated boxes and packed voxels."""

from typing import Any

import numpy as np

from ..checks import WrongResultError, expect_close
from ..results import Settings
from ..timing import Call
from ..workload import Array, Workload, to_numpy
from .peer import NoSuchCallError, Peer


def _candidates(workload: Workload) -> tuple[Array, Array]:
    """The rows in use as rows of five, and their scores. Cutting them out is not timed."""
    if workload.options.get("overlap", "iou") != "iou":
        raise NoSuchCallError
    used = workload.tensors["num_boxes"][0] if "num_boxes" in workload.tensors else None
    boxes = workload.tensors["boxes"][0, :used]
    flat = boxes if boxes.shape[1] == 5 else boxes[:, [0, 1, 3, 4, 6]]
    return np.ascontiguousarray(flat), workload.tensors["scores"][0, :used, 0]


def _mmcv_nms(workload: Workload, settings: Settings) -> Call:
    import torch
    from mmcv.ops import nms_rotated

    boxes, scores = (torch.from_numpy(x).to(settings.device) for x in _candidates(workload))
    options = workload.options
    return lambda: nms_rotated(boxes, scores, options["iou_threshold"])[1][: options["max_output_boxes"]]


def _opencv_nms(workload: Workload, _: Settings) -> Call:
    import cv2

    boxes, scores = _candidates(workload)
    rectangles = [((x, y), (w, h), float(np.degrees(angle))) for x, y, w, h, angle in boxes.tolist()]
    listed, options = scores.tolist(), workload.options
    return lambda: cv2.dnn.NMSBoxesRotated(rectangles, listed, 0, options["iou_threshold"])[
        : options["max_output_boxes"]
    ]


def _verify_kept(theirs: Any, ours: Any) -> None:
    """Their IoU is wrong on some pairs, so a few boxes may differ."""
    kept = to_numpy(ours.indices[0, : int(ours.count[0])])
    if (different := len(np.setxor1d(to_numpy(theirs), kept))) > 0.05 * len(kept):
        raise WrongResultError(f"{different} of {len(kept)} boxes differ")


def _mmcv_iou(workload: Workload, settings: Settings) -> Call:
    from mmcv.ops import box_iou_rotated

    tensors = workload.in_torch(settings.device)
    return lambda: box_iou_rotated(tensors["a"], tensors["b"])


def _verify_overlaps(theirs: Any, ours: Any) -> None:
    expect_close("the output", to_numpy(theirs), to_numpy(ours), 0.02)


def _spconv(workload: Workload, _: Settings) -> Call:
    """Its raw voxels, cloud by cloud: neither joined nor averaged."""
    from spconv.pytorch.utils import PointToVoxel

    options, clouds = workload.options, workload.in_torch("cpu")["clouds"]
    limits = options["max_voxels"], options["max_points_per_voxel"]
    group = PointToVoxel(options["voxel_size"], options["point_cloud_range"], clouds[0].shape[1], *limits)
    return lambda: [group(cloud) for cloud in clouds]


def _verify_voxels(theirs: Any, ours: Any) -> None:
    _, coords, sizes = (np.concatenate(part) for part in zip(*theirs, strict=True))
    expect_close("coords", coords, to_numpy(ours.coords[:, 1:]), 0)
    expect_close("points_per_voxel", sizes, to_numpy(ours.points_per_voxel), 0)


PEERS = {
    "nms_rotated": [
        Peer("mmcv", ("mmcv", "torch"), _mmcv_nms, _verify_kept, ("cpu", "cuda"), capturable=False),
        Peer("OpenCV", ("cv2",), _opencv_nms, _verify_kept),
    ],
    "rotated_iou": [Peer("mmcv", ("mmcv", "torch"), _mmcv_iou, _verify_overlaps, ("cpu", "cuda"))],
    "voxelize_packed": [Peer("spconv", ("spconv", "torch"), _spconv, _verify_voxels)],
}
