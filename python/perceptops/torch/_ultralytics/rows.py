"""A YOLO's head to each picture's detections, as rows of a box, its score, its class and the rest."""

from typing import Any

import torch
from torch import Tensor

from perceptops._api import Detections, nms_rotated, topk
from perceptops.torch._selection import candidates, rows_at, suppressed

_MAX_CANDIDATES = 30000
# Ultralytics moves each class by this. That rounds its boxes, and can tip an IoU over the threshold.
_CLASS_STEP = 7680


def kept_rows(head: Tensor, options: Any, network: Any) -> tuple[Tensor, list[int]]:
    """float32 [B,K,W], and how many of each picture's rows count. `options` are those of `predict`."""
    if head.shape[-1] == 6 or getattr(network, "end2end", False):
        allowed = _allowed(head[..., 4], head[..., 5], options)
        order = allowed.argsort(dim=1, descending=True, stable=True)[:, : options.max_det]
        return rows_at(head, order).float(), [
            min(count, options.max_det) for count in allowed.sum(1).tolist()
        ]
    classes = head.shape[1] - 4 if options.task == "detect" else len(network.names)
    centres, sides, by_class, rest = head.split_with_sizes([2, 2, classes, head.shape[1] - 4 - classes], 1)
    scores, labels = (
        topk(by_class, 1, axis=1) if head.is_cpu else by_class.max(1, keepdim=True)
    )  # the quicker
    is_rotated = options.task == "obb"
    box = (centres, sides) if is_rotated else (centres.add(sides, alpha=-0.5), centres.add(sides, alpha=0.5))
    rows = torch.cat([*box, scores, labels.float(), rest], 1).mT
    found = (_rotated if is_rotated else _upright)(rows, scores[:, 0], options)
    return rows_at(rows, found.indices.long()), found.count.tolist()


def _allowed(scores: Tensor, labels: Tensor, options: Any) -> Tensor:
    allowed: Tensor = scores > options.conf
    if options.classes is None:
        return allowed
    return allowed & (labels[..., None] == torch.tensor(options.classes, device=labels.device)).any(-1)


def _moved(places: Tensor, rows: Tensor, options: Any) -> Tensor:
    return places.add(rows[..., 5:6], alpha=0 if options.agnostic_nms else _CLASS_STEP)


def _upright(rows: Tensor, scores: Tensor, options: Any) -> Detections:
    if options.classes is not None:
        scores = candidates(scores, _allowed(scores, rows[..., 5], options))
    boxes, limits = _moved(rows[..., :4], rows, options), (options.iou, options.max_det)
    return suppressed(boxes, scores, *limits, score_threshold=options.conf, max_candidates=_MAX_CANDIDATES)


def _rotated(rows: Tensor, scores: Tensor, options: Any) -> Detections:
    scores = candidates(scores, _allowed(scores, rows[..., 5], options))
    sides = rows[..., 2:4].abs()  # Ultralytics' ProbIoU squares them
    return nms_rotated(
        torch.cat([_moved(rows[..., :2], rows, options), sides, rows[..., -1:]], -1),
        (_in_torchs_order(scores) if scores.is_cpu else scores)[..., None],
        overlap="probiou",
        greedy=False,
        strict=True,
        score_threshold=None,
        iou_threshold=options.iou,
        max_output_boxes=min(options.max_det, rows.shape[1]),
        max_candidates=_MAX_CANDIDATES,
    )


def _in_torchs_order(scores: Tensor) -> Tensor:
    """Ranks in their place. Ultralytics sorts oriented boxes with a sort that, on the CPU, shuffles ties."""
    ranks = torch.full(scores.shape, torch.nan, dtype=torch.float32, device=scores.device)
    for row, each in zip(ranks, scores.float(), strict=True):
        (anchors,) = torch.where(~each.isnan())
        row[anchors[each[anchors].argsort(descending=True)]] = -torch.arange(len(anchors)).to(row)
    return ranks
