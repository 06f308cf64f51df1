"""A YOLO's head to each picture's detections, as rows of a box, its score, its class and the rest."""

from typing import Any

import torch
from torch import Tensor

from perceptops._api import nms_rotated, topk
from perceptops.torch._selection import candidates, rows_at, suppressed

_MAX_CANDIDATES = 30000
# Ultralytics moves each class by this. That rounds its boxes, and can tip an IoU over the threshold.
_CLASS_STEP = 7680


def kept_rows(head: Tensor, options: Any, network: Any) -> list[Tensor]:
    """float32, for the whole batch with one wait. `options` are those of `predict`."""
    if head.shape[-1] == 6 or getattr(network, "end2end", False):
        allowed = _allowed(head[..., 4], head[..., 5], options)
        order = allowed.argsort(dim=1, descending=True, stable=True)[:, : options.max_det]
        rows, counts = rows_at(head, order).float(), allowed.sum(1)
    else:
        classes = head.shape[1] - 4 if options.task == "detect" else len(network.names)
        rows, counts = _suppress(head, classes, options)
    return [rows[picture, :count] for picture, count in enumerate(counts.tolist())]


def _allowed(scores: Tensor, labels: Tensor, options: Any) -> Tensor:
    allowed: Tensor = scores > options.conf
    if options.classes is None:
        return allowed
    return allowed & (labels[..., None] == torch.tensor(options.classes, device=labels.device)).any(-1)


def _suppress(head: Tensor, classes: int, options: Any) -> tuple[Tensor, Tensor]:
    scores, labels = (best[:, 0] for best in topk(head[:, 4 : 4 + classes], 1, axis=1))
    ranked = candidates(scores, _allowed(scores, labels, options))
    labels = labels.float()[..., None]
    shift = labels * (0 if options.agnostic_nms else _CLASS_STEP)
    anchors = head.transpose(1, 2)
    centres, sides, rest = anchors[..., :2], anchors[..., 2:4], anchors[..., 4 + classes :]
    if options.task == "obb":
        boxes = anchors[..., :4]
        found = nms_rotated(
            torch.cat([centres + shift, sides.abs(), rest[..., -1:]], -1),  # its ProbIoU squares the sides
            _in_torchs_order(ranked) if head.is_cpu else ranked,
            overlap="probiou",
            greedy=False,
            strict=True,
            score_threshold=None,
            iou_threshold=options.iou,
            max_output_boxes=min(options.max_det, head.shape[2]),
            max_candidates=_MAX_CANDIDATES,
        )
    else:
        halves = sides / 2
        boxes = torch.cat([centres - halves, centres + halves], -1)
        found = suppressed(
            boxes + shift, ranked, options.iou, options.max_det, max_candidates=_MAX_CANDIDATES
        )
    order = found.indices.long()
    return torch.cat(
        [rows_at(part, order) for part in (boxes, scores[..., None], labels, rest)], -1
    ), found.count


def _in_torchs_order(scores: Tensor) -> Tensor:
    """Ranks in their place. Ultralytics sorts oriented boxes with a sort that, on the CPU, shuffles ties."""
    ranks = torch.full(scores.shape, torch.nan, dtype=torch.float32, device=scores.device)
    for row, each in zip(ranks[..., 0], scores[..., 0].float(), strict=True):
        (anchors,) = torch.where(~each.isnan())
        row[anchors[each[anchors].argsort(descending=True)]] = -torch.arange(len(anchors)).to(row)
    return ranks
