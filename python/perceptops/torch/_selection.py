"""torchvision's NMS for a whole batch, on which the detectors of other libraries are built."""

import torch
from torch import Tensor

from perceptops._api import Detections, nms
from perceptops.torch._suppression import torchvision_threshold


def candidates(scores: Tensor, allowed: Tensor) -> Tensor:
    """Scores [B,N,1] in which those that are left out are NaN. Removing them would need a wait."""
    return torch.where(allowed, scores.detach(), torch.nan)[..., None]


def suppressed(
    boxes: Tensor, scores: Tensor, iou_threshold: float, limit: int, **options: Tensor | int
) -> Detections:
    """For corners [B,N,4] and the scores of `candidates`."""
    low, high = boxes.detach().chunk(2, -1)
    return nms(
        torch.cat([low, high.maximum(low)], -1),  # to torchvision an inverted box is empty
        scores,
        score_threshold=None,
        iou_threshold=torchvision_threshold(iou_threshold, boxes),
        max_output_boxes=min(limit, boxes.shape[1]),
        strict=True,
        **options,  # type: ignore[arg-type]
    )


def rows_at(rows: Tensor, indices: Tensor) -> Tensor:
    """[B,K,W] of [B,N,W], for int64 [B,K]."""
    return rows.gather(1, indices[..., None].expand(-1, -1, rows.shape[2]))
