"""Stand-ins for torchvision's `nms` and `batched_nms`."""

import math

import torch
from torch import Tensor

from perceptops._call.conversions import run_converted
from perceptops._call.torch.library import TorchLibrary
from perceptops._call.torch.plain import run_plain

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


def _kept(boxes: Tensor, scores: Tensor, idxs: Tensor | None, iou_threshold: float) -> Tensor:
    iou_threshold = float(iou_threshold)
    if boxes.is_cpu and 0 < iou_threshold < 1:  # there torchvision compares in float64
        scale = 2.0 ** (_FLOAT32_DIGITS - math.ceil(math.log2(iou_threshold)))
        iou_threshold = math.floor(iou_threshold * scale) / scale
    attributes = {"iou_threshold": iou_threshold}
    if outputs := run_plain("torchvision_nms", attributes, [boxes, scores, idxs]):
        count, indices = outputs
        return indices.resize_(count.item())  # type: ignore[no-any-return]

    library = TorchLibrary(boxes.device)
    boxes, scores = boxes.detach(), scores.detach()
    if torch.onnx.is_in_onnx_export():
        if idxs is not None:  # classes are moved apart, as torchvision exports them
            extent = torch.cat([boxes.flatten(), boxes.new_zeros(1)]).abs().max()
            boxes = boxes.float() + idxs.float()[:, None] * (2 * extent.float() + 1)
        inputs = [boxes[None], scores[None, None], None]
        indices = run_converted(library, "onnx_nms", attributes, inputs)[1].flatten()
    else:
        inputs = [boxes, _in_float32_order(scores), None if idxs is None else _as_integers(idxs.detach())]
        indices = run_converted(library, "torchvision_nms", attributes, inputs)[1]
    return indices[indices >= 0]  # type: ignore[no-any-return]


def _in_float32_order(scores: Tensor) -> Tensor:
    """Scores that float32 would round into ties become their ranks."""
    if scores.dtype != torch.float64 or scores.ndim != 1:
        return scores
    return -scores.argsort(descending=True, stable=True).argsort().float()


def _as_integers(idxs: Tensor) -> Tensor:
    """Classes often come as a float column of the detections. Equal numbers have equal bits, but for -0."""
    if idxs.is_floating_point():
        return (idxs.double() + 0.0).view(torch.int64)
    return idxs.long()
