"""Stand-ins for torchvision's `nms` and `batched_nms`."""

import math

import torch
from torch import Tensor

from perceptops._call import call
from perceptops._call.torch.private import is_watched

_FLOAT32_DIGITS = 24


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """`torchvision.ops.nms`: the int64 indices of the boxes that stay, best first.

    Args:
        boxes: [N,4] as (x1, y1, x2, y2).
        scores: [N].
        iou_threshold: A kept box removes later ones with a larger IoU than this.
    """
    return _kept(boxes, scores, None, iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`torchvision.ops.batched_nms`: as `nms`, but only boxes with equal `idxs` [N] remove each other."""
    return _kept(boxes, scores, idxs, iou_threshold)


def torchvision_threshold(iou_threshold: float, boxes: Tensor) -> float:
    iou_threshold = float(iou_threshold)
    if boxes.is_cpu and 0 < iou_threshold < 1:  # there torchvision compares in float64
        scale = 2.0 ** (_FLOAT32_DIGITS - math.ceil(math.log2(iou_threshold)))
        return math.floor(iou_threshold * scale) / scale
    return iou_threshold


def _kept(boxes: Tensor, scores: Tensor, idxs: Tensor | None, iou_threshold: float) -> Tensor:
    attributes = {"iou_threshold": torchvision_threshold(iou_threshold, boxes)}
    if is_watched() and torch.onnx.is_in_onnx_export():
        boxes, scores = boxes.detach(), scores.detach()
        if idxs is not None:  # classes are moved apart, as torchvision exports them
            extent = torch.cat([boxes.flatten(), boxes.new_zeros(1)]).abs().max()
            boxes = boxes.float() + idxs.float()[:, None] * (2 * extent.float() + 1)
        indices = call("onnx_nms", [boxes[None], scores[None, None]], attributes)[1].flatten()
    else:
        inputs = [boxes, _in_float32_order(scores), None if idxs is None else _as_integers(idxs)]
        count, indices = call("torchvision_nms", inputs, attributes)
        if type(indices) is Tensor and not is_watched():
            return indices.resize_(count.item())
    return indices[indices >= 0]  # type: ignore[no-any-return]


def _in_float32_order(scores: Tensor) -> Tensor:
    """Scores that float32 would round into ties become their ranks."""
    if scores.dtype != torch.float64 or scores.ndim != 1:
        return scores
    return -scores.argsort(descending=True, stable=True).argsort().float()


def _as_integers(idxs: Tensor) -> Tensor:
    """Classes often come as a float column of the detections. Equal numbers have equal bits, but for -0."""
    if idxs.is_floating_point():
        return (idxs.detach().double() + 0.0).view(torch.int64)
    return idxs if idxs.dtype == torch.int64 else idxs.long()
