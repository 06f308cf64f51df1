"""Stand-ins for mmcv's functions of rotated boxes."""

import torch
from torch import Tensor

from perceptops._api.rotated import Overlap, rotated_iou
from perceptops.torch._suppression import is_empty, kept_indices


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
    if is_empty(dets):
        return dets, None
    inputs = [_as_rows("nms_rotated: dets", dets, clockwise), scores]
    keep = kept_indices("mmcv_rotated_nms", inputs if labels is None else [*inputs, labels], iou_threshold)
    return torch.cat([dets[keep], scores[keep].unsqueeze(1)], dim=1), keep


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
    return _in_type_of(bboxes1, rotated_iou(a, b, aligned=aligned, overlap="iof" if mode == "iof" else "iou"))


def diff_iou_rotated_2d(box1: Tensor, box2: Tensor) -> Tensor:
    """`mmcv.ops.diff_iou_rotated_2d`: each pair's IoU, [B,N], with a gradient for both boxes.

    Args:
        box1: [B,N,5] as (x, y, w, h, angle), in radians.
        box2: [B,N,5].
    """
    return _paired("diff_iou_rotated_2d: box1 and box2", box1, box2, 5, "iou")


def diff_iou_rotated_3d(box3d1: Tensor, box3d2: Tensor) -> Tensor:
    """`mmcv.ops.diff_iou_rotated_3d`: each pair's IoU by volume, [B,N], with a gradient for both boxes.

    Args:
        box3d1: [B,N,7] as (x, y, z, length, width, height, yaw), with z at the centre.
        box3d2: [B,N,7].
    """
    return _paired("diff_iou_rotated_3d: box3d1 and box3d2", box3d1, box3d2, 7, "iou3d")


def _paired(label: str, a: Tensor, b: Tensor, width: int, overlap: Overlap) -> Tensor:
    if a.shape != b.shape or a.ndim != 3 or a.shape[2] != width:
        raise ValueError(
            f"{label}: expected one shape [B,N,{width}], got {list(a.shape)} and {list(b.shape)}"
        )
    result = rotated_iou(a.flatten(0, 1), b.flatten(0, 1), aligned=True, overlap=overlap)
    return _in_type_of(a, result.view(a.shape[0], a.shape[1]))


def _as_rows(label: str, boxes: Tensor, clockwise: bool) -> Tensor:
    if boxes.ndim != 2 or boxes.shape[1] != 5:
        raise ValueError(f"{label}: expected shape [N,5], got {list(boxes.shape)}")
    boxes = boxes.detach()
    return boxes if clockwise else torch.cat([boxes[:, :4], -boxes[:, 4:]], dim=1)


def _in_type_of(boxes: Tensor, result: Tensor) -> Tensor:
    return result.to(boxes.dtype) if boxes.is_floating_point() else result
