"""Stand-ins for torchvision's `nms` and `batched_nms`."""

import math

import torch
from torch import Tensor

from perceptops._call import call
from perceptops._call.torch.private import is_tracing, is_watched

_FLOAT32_DIGITS = 24


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """`torchvision.ops.nms`: the int64 indices of the boxes that stay, best first.

    Args:
        boxes: [N,4] as (x1, y1, x2, y2).
        scores: [N].
        iou_threshold: A kept box removes later ones with a larger IoU than this.
    """
    return kept_indices("torchvision_nms", [boxes, scores], torchvision_threshold(iou_threshold, boxes))


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`torchvision.ops.batched_nms`: as `nms`, but only boxes with equal `idxs` [N] remove each other."""
    if is_empty(boxes):  # of any shape
        return torch.empty(0, dtype=torch.int64, device=boxes.device)
    inputs = [boxes, scores, _as_bits(idxs) if idxs.is_floating_point() else idxs]
    return kept_indices("torchvision_nms", inputs, torchvision_threshold(iou_threshold, boxes))


def torchvision_threshold(iou_threshold: float, boxes: Tensor) -> float:
    """On the CPU torchvision compares a float32 IoU with a float64 threshold. That is like rounding down."""
    iou_threshold = float(iou_threshold)
    if not (boxes.is_cpu and 0 < iou_threshold < 1) or boxes.dtype is torch.float64:
        return iou_threshold
    scale = 2.0 ** (_FLOAT32_DIGITS - math.ceil(math.log2(iou_threshold)))
    return math.floor(iou_threshold * scale) / scale


def kept_indices(operator: str, inputs: list[Tensor], iou_threshold: float) -> Tensor:
    """Eager, compiled and exported calls all run this one operator, so they cannot differ."""
    if inputs[0].ndim > 2:  # the operator would take it for a batch
        raise ValueError(
            f"{operator}: boxes: expected one row for each box, got shape {list(inputs[0].shape)}"
        )
    count, indices = call(operator, inputs, {"iou_threshold": iou_threshold})
    if type(indices) is Tensor and not is_watched():
        return indices.resize_(count.item())
    return indices[indices >= 0]  # type: ignore[no-any-return]


def is_empty(tensor: Tensor) -> bool:
    """False for a size that may be another when a traced graph runs."""
    if torch.compiler.is_compiling():
        from torch.fx.experimental.symbolic_shapes import statically_known_true  # a slow import

        return statically_known_true(tensor.numel() == 0)
    return not is_tracing() and tensor.numel() == 0


def _as_bits(idxs: Tensor) -> Tensor:
    """Classes often come as a float column of the detections. Equal numbers have equal bits, but for -0."""
    idxs = torch.where(idxs == 0, torch.zeros_like(idxs), idxs.detach())
    return idxs.view(torch.int64) if idxs.dtype == torch.float64 else idxs.float()
