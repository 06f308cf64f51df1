"""Stand-ins for mmcv's `nms_rotated` and `box_iou_rotated`."""

import torch
from torch import Tensor

from perceptops import _api
from perceptops.torch._suppression import _in_float32_order


def nms_rotated(
    dets: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None, clockwise: bool = True
) -> tuple[Tensor, Tensor | None]:
    """`mmcv.ops.nms_rotated`: the boxes that stay with their scores, [K,6], and their int64 indices.

    As in mmcv, no boxes give `dets` and None.

    Args:
        dets: [N,5] as (x, y, w, h, angle), in radians.
        scores: [N].
        iou_threshold: A kept box removes later ones with a larger IoU than this.
        labels: [N]. Only boxes with equal labels remove each other. mmcv accepts them, but ignores them.
        clockwise: False negates the angles.
    """
    if dets.shape[0] == 0:
        return dets, None
    boxes = _as_rows("nms_rotated: dets", dets, clockwise)
    if scores.shape != dets.shape[:1]:
        raise ValueError(f"nms_rotated: scores: expected shape [{len(dets)}], got {list(scores.shape)}")
    found = _api.nms_rotated(
        boxes,
        _in_float32_order(scores.detach()),
        labels=None if labels is None else labels.detach(),
        score_threshold=None,
        iou_threshold=iou_threshold,
        max_output_boxes=dets.shape[0],
        strict=True,
    )
    keep = found.indices[: found.count].long()
    return torch.cat([dets[keep], scores[keep, None]], dim=1), keep


def box_iou_rotated(
    bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", aligned: bool = False, clockwise: bool = True
) -> Tensor:
    """`mmcv.ops.box_iou_rotated`: [N,M], or [N] if aligned, of the first boxes' type and without a gradient.

    Args:
        bboxes1: [N,5] as (x, y, w, h, angle), in radians.
        bboxes2: [M,5].
        mode: "iou", or "iof" for the share of each first box that the second covers.
        aligned: Row by row, where M is N.
        clockwise: False negates the angles.
    """
    if mode not in ("iou", "iof"):
        raise ValueError(f"box_iou_rotated: mode: expected 'iou' or 'iof', got {mode!r}")
    a = _as_rows("box_iou_rotated: bboxes1", bboxes1, clockwise)
    b = _as_rows("box_iou_rotated: bboxes2", bboxes2, clockwise)
    result: Tensor = _api.rotated_iou(a, b, aligned=aligned)
    if mode == "iof":
        area_a, area_b = (x[:, 2].float() * x[:, 3].float() for x in (a, b))
        both_over_a = 1 + area_b / (area_a if aligned else area_a[:, None])
        result = torch.where(result > 0, (result / (1 + result) * both_over_a).clamp(max=1), 0)
    return result.to(bboxes1.dtype) if bboxes1.is_floating_point() else result


def _as_rows(name: str, boxes: Tensor, clockwise: bool) -> Tensor:
    if boxes.ndim != 2 or boxes.shape[1] != 5:
        raise ValueError(f"{name}: expected shape [N,5], got {list(boxes.shape)}")
    boxes = boxes.detach()
    return boxes if clockwise else torch.cat([boxes[:, :4], -boxes[:, 4:]], dim=1)
