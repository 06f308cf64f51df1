"""Peers for points in boxes and soft NMS."""

from typing import Any

from ..checks import expect_close
from ..results import Settings
from ..timing import Call
from ..workload import Workload, to_numpy
from .peer import NoSuchCallError, Peer


def _mmcv_in_boxes(workload: Workload, settings: Settings) -> Call:
    """On the CPU it has only a table of flags."""
    from mmcv import ops

    points, boxes = workload.in_torch(settings.device).values()
    points, boxes = points[..., :3].contiguous(), boxes.clone()
    boxes[..., 2] -= boxes[..., 5] / 2
    if workload.options.get("result") == "by_box":
        table = ops.points_in_boxes_cpu if settings.device == "cpu" else ops.points_in_boxes_all
        return lambda: table(points, boxes).transpose(1, 2)
    if settings.device == "cpu":
        raise NoSuchCallError
    return lambda: ops.points_in_boxes_part(points, boxes)


def _verify_points(theirs: Any, ours: Any) -> None:
    """Points within a rounding error of a face may differ."""
    expect_close("the output", to_numpy(theirs).astype(float), to_numpy(ours).astype(float), 0.02)


def _mmcv_soft(workload: Workload, _: Settings) -> Call:
    from mmcv.ops import soft_nms

    boxes, scores = (x[0] for x in workload.in_torch("cpu").values())
    return lambda: soft_nms(boxes, scores, method=workload.options.get("method", "linear"))


def _verify_scores(theirs: Any, ours: Any) -> None:
    expect_close("scores", to_numpy(theirs[0][:, 4]), to_numpy(ours.scores[0, : int(ours.count[0])]), 1e-5)


PEERS = {
    "points_in_boxes": [Peer("mmcv", ("mmcv", "torch"), _mmcv_in_boxes, _verify_points, ("cpu", "cuda"))],
    "soft_nms": [Peer("mmcv", ("mmcv", "torch"), _mmcv_soft, _verify_scores)],
}
