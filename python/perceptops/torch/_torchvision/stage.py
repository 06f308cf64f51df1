"""What the replaced stages of torchvision's detectors share."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import clip_boxes_to_image

from perceptops._api import topk
from perceptops._call.torch.private import is_tracing
from perceptops.torch._proof.known import KnownCode
from perceptops.torch._selection import candidates, rows_at, suppressed
from perceptops.torch._swapping import Swapped, doubt_about, is_for_a_kernel

Sizes = list[tuple[int, int]]

WITHOUT_EFFECT = ("_log_api_usage_once", "_assert_has_ops", "_is_tracing")

# Up to so many boxes, `batched_nms` moves the classes apart and makes one call.
_MOVED_APART = {"cpu": 1000, "cuda": 25000}


class Stage(Swapped):
    _known: ClassVar[KnownCode]
    _work: ClassVar[str] = "the selection of detections"

    def _serves(self, tensor: Tensor, *limits: int) -> bool:
        """A compiler or an exporter gets torchvision's own code, which is written for them."""
        if torch.compiler.is_compiling() or is_tracing():
            return False
        return (
            is_for_a_kernel(tensor)
            and min(tensor.numel(), *limits, 1) > 0
            and not doubt_about(self, self._known)
        )

    def __prepare_scriptable__(self) -> Any:
        """So does `torch.jit.script`."""
        plain = copy.copy(self)
        plain.__class__ = self._original
        return plain


def clipped(boxes: Tensor, sizes: Sizes) -> Tensor:
    if all(size == sizes[0] for size in sizes):
        return cast(Tensor, clip_boxes_to_image(boxes, sizes[0]))
    return torch.stack([clip_boxes_to_image(each, size) for each, size in zip(boxes, sizes, strict=True)])


def sides_reach(boxes: Tensor, length: float) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2] >= length).all(-1)


def best_of_each_level(levels: Sequence[Tensor], limit: int) -> tuple[Tensor, Tensor, Tensor]:
    """The values [B,K], their int64 positions as if the levels [B,n] were joined, and their levels [K]."""
    values, indices = zip(*(topk(level, min(limit, level.shape[1])) for level in levels), strict=True)
    starts, numbers = _level_of_each(tuple(level.shape[1] for level in levels), limit, levels[0].device)
    return torch.cat(values, 1), torch.cat(indices, 1) + starts, numbers


@functools.lru_cache(16)
@torch.inference_mode(False)  # training may use them later
def _level_of_each(lengths: tuple[int, ...], limit: int, device: torch.device) -> tuple[Tensor, Tensor]:
    table = np.stack([np.cumsum([0, *lengths[:-1]]), np.arange(len(lengths))])
    starts, numbers = torch.from_numpy(np.repeat(table, np.minimum(lengths, limit), 1)).to(device)
    return starts, numbers


def selected(
    boxes: Tensor, scores: Tensor, labels: Tensor, allowed: Tensor, iou_threshold: float, limit: int
) -> tuple[list[Tensor], ...]:
    """Each image's boxes, scores and labels after `batched_nms`, with their gradients. It waits once.

    Moving a class rounds its boxes, which can tip an IoU over the threshold, so they are moved as there.
    """
    with torch.no_grad():
        step = torch.where(allowed[..., None], boxes, 0).amax((1, 2), keepdim=True) + 1
        if boxes.shape[1] > (most := _MOVED_APART[boxes.device.type]):
            step = torch.where(allowed.sum(1)[:, None, None] <= most, step, 0)
        moved, ranked = boxes + labels[..., None] * step, candidates(scores, allowed)
        found = suppressed(moved, ranked, iou_threshold, limit, score_threshold=None, labels=labels)
    order = found.indices.long()
    batches = rows_at(boxes, order), scores.gather(1, order), labels.gather(1, order)
    counts = found.count.tolist()
    return tuple([batch[image, :count] for image, count in enumerate(counts)] for batch in batches)
