"""torchvision's NMS for a whole batch, on which the detectors of other libraries are built."""

from typing import Any

import torch
from torch import Tensor

from perceptops._api import Detections, nms
from perceptops.torch._suppression import torchvision_threshold


def candidates(scores: Tensor, allowed: Tensor) -> Tensor:
    """Scores in which those that are left out are NaN. Removing them would need a wait."""
    return torch.where(allowed, scores.detach(), torch.nan)


def suppressed(boxes: Tensor, scores: Tensor, iou_threshold: float, limit: int, **options: Any) -> Detections:
    """For scores [B,N] and corners [B,N,4], which it overwrites. The options are those of `nms`."""
    low, high = boxes.chunk(2, -1)
    high.clamp_(min=low)  # to torchvision an inverted box is empty
    iou_threshold, limit = torchvision_threshold(iou_threshold, boxes), min(limit, boxes.shape[1])
    return nms(
        boxes, scores[..., None], iou_threshold=iou_threshold, max_output_boxes=limit, strict=True, **options
    )


def rows_at(rows: Tensor, indices: Tensor) -> Tensor:
    """[B,K,W] of [B,N,W], for int64 [B,K]."""
    return rows.gather(1, indices[..., None].expand(-1, -1, rows.shape[2]))
