"""What mmcv's and OpenPCDet's functions of boxes share."""

from typing import Literal

import torch
from torch import Tensor

import perceptops


def expect_rows(name: str, shape: torch.Size, width: int) -> None:
    """Our functions tell the kind of a box by its width, so another width would be read as another kind."""
    if len(shape) != 2 or shape[1] != width:
        raise ValueError(f"{name}: expected boxes of shape [N,{width}], got {list(shape)}")


def write_overlaps(
    name: str,
    a: Tensor,
    b: Tensor,
    out: Tensor,
    width: int,
    overlap: Literal["iou", "iof", "area"],
    aligned: bool = False,
) -> None:
    """`out` has any float type. It may be flat for a table, or a column for aligned boxes."""
    a_shape, b_shape = a.shape, b.shape
    if a_shape[0] == 0 or b_shape[0] == 0:
        return
    expect_rows(name, a_shape, width)
    expect_rows(name, b_shape, width)
    if a.requires_grad or b.requires_grad:
        a, b = a.detach(), b.detach()
    if out.ndim != (1 if aligned else 2):
        out = out.view(-1) if aligned else out.view(a_shape[0], b_shape[0])
    if out.dtype == torch.float32:
        perceptops.rotated_iou(a, b, aligned=aligned, overlap=overlap, corners=width == 4, out=out)
    else:
        out.copy_(perceptops.rotated_iou(a, b, aligned=aligned, overlap=overlap, corners=width == 4))


def kept_of_sorted(boxes: Tensor, threshold: float, strict: bool = True) -> Tensor:
    """Rotated NMS of boxes that come best first: the int32 positions of those that stay."""
    if (count := boxes.shape[0]) == 0:
        return boxes.new_empty(0, dtype=torch.int32)
    found = perceptops.nms_rotated(
        boxes.detach(),
        boxes.new_zeros(count),  # equal scores are taken in the order of their positions
        score_threshold=None,
        iou_threshold=threshold,
        max_output_boxes=count,
        strict=strict,
    )
    kept: Tensor = found.indices[: found.count.item()]
    return kept


def write_kept(name: str, boxes: Tensor, keep: Tensor, threshold: float, upright: bool = False) -> int:
    """NMS of sorted rows of 7, seen from above. `keep` may lie on another device. Returns how many stay."""
    expect_rows(name, boxes.shape, 7)
    if upright:
        boxes = boxes.detach().clone()
        boxes[:, 6] = 0
    kept = kept_of_sorted(boxes, threshold)
    keep[: kept.shape[0]].copy_(kept)
    return kept.shape[0]
