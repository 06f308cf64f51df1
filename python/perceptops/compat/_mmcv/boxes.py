"""mmcv's overlaps and suppression."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

import perceptops
import perceptops.torch
from perceptops.compat._boxes import kept_of_sorted, write_kept, write_overlaps
from perceptops.compat._mmcv.arguments import chosen, widened

_MODES: Sequence[Literal["iou", "iof"]] = ("iou", "iof")
_DECAYS: Sequence[Literal["hard", "linear", "gaussian"]] = ("hard", "linear", "gaussian")


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    # mmcv compares in float32 on both devices, and torchvision does not.
    return perceptops.torch.nms(_with_offset(boxes, offset), scores, float(np.float32(iou_threshold)))


def softnms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    if boxes.shape[0] == 0:
        return boxes.new_empty(0, dtype=torch.int64)
    # A call is often for tens of boxes, where NumPy's steps cost a fraction of torch's.
    corners, values = widened(boxes).numpy(force=True), widened(scores).numpy(force=True)
    found = perceptops.soft_nms(
        corners,
        values,
        method=chosen("softnms: method", method, _DECAYS),
        iou_threshold=iou_threshold,
        sigma=sigma,
        score_threshold=min_score,
        offset=offset,
    )
    if count := int(found.count):
        kept, corners, values = found.indices[:count], found.boxes[:count], found.scores[:count]
    else:  # mmcv keeps the best box whatever its score
        kept = np.array([values.argmax()])
        corners, values = corners[kept], values[kept]
    dets[: len(kept)] = torch.from_numpy(np.concatenate([corners, values[:, None]], axis=1))
    return torch.from_numpy(kept.astype(np.int64))


def nms_rotated(dets: Tensor, scores: Tensor, order: Tensor, dets_sorted: Tensor, *options: Any) -> Tensor:
    """`options` end with the threshold and `multi_label`; newer releases put labels before them.

    Labels change nothing in mmcv's kernels, and its tests expect that. Only its GPU kernel compares with `>`.
    """
    return order[kept_of_sorted(dets_sorted[:, :5], options[-2], strict=dets.is_cuda)]


def iou3d_nms3d_forward(boxes: Tensor, keep: Tensor, num_out: Tensor, nms_overlap_thresh: float) -> None:
    num_out.fill_(write_kept("nms3d", boxes, keep, nms_overlap_thresh))


def iou3d_nms3d_normal_forward(
    boxes: Tensor, keep: Tensor, num_out: Tensor, nms_overlap_thresh: float
) -> None:
    num_out.fill_(write_kept("nms3d_normal", boxes, keep, nms_overlap_thresh, upright=True))


def box_iou_rotated(boxes1: Tensor, boxes2: Tensor, ious: Tensor, mode_flag: int, aligned: bool) -> None:
    overlap = chosen("box_iou_rotated: mode_flag", mode_flag, _MODES)
    write_overlaps("box_iou_rotated", boxes1, boxes2, ious, 5, overlap, aligned)


def bbox_overlaps(
    bboxes1: Tensor, bboxes2: Tensor, ious: Tensor, mode: int, aligned: bool, offset: int
) -> None:
    a, b = _with_offset(bboxes1, offset), _with_offset(bboxes2, offset)
    write_overlaps("bbox_overlaps", a, b, ious, 4, chosen("bbox_overlaps: mode", mode, _MODES), aligned)


def iou3d_boxes_overlap_bev_forward(boxes_a: Tensor, boxes_b: Tensor, ans_iou: Tensor) -> None:
    write_overlaps("boxes_overlap_bev", boxes_a, boxes_b, ans_iou, 7, "area")


def _with_offset(corners: Tensor, offset: int) -> Tensor:
    if offset:
        corners = widened(corners.detach()).clone()
        corners[:, 2:].add_(offset)
    return corners
