"""The proposals and the detections of the R-CNNs."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from perceptops.torch._proof.known import KnownCode
from perceptops.torch._selection import rows_at
from perceptops.torch._torchvision.stage import (
    WITHOUT_EFFECT,
    Sizes,
    Stage,
    best_of_each_level,
    clipped,
    selected,
    sides_reach,
)

_SMALLEST_DETECTION = 1e-2


class Proposals(Stage):
    _known = KnownCode("R-CNN's proposals", "filter_proposals", leaving=WITHOUT_EFFECT)
    _work = "the selection of proposals"

    def filter_proposals(
        self: Any,
        proposals: Tensor,
        objectness: Tensor,
        image_shapes: Sizes,
        num_anchors_per_level: list[int],
    ) -> Any:
        before, after = self.pre_nms_top_n(), self.post_nms_top_n()
        if not self._serves(proposals, before, after):
            return self._original.filter_proposals(
                self, proposals, objectness, image_shapes, num_anchors_per_level
            )
        by_level = objectness.detach().reshape(len(proposals), -1).split_with_sizes(num_anchors_per_level, 1)
        logits, anchors, levels = best_of_each_level(by_level, before)
        boxes, scores = clipped(rows_at(proposals, anchors), image_shapes), logits.sigmoid()
        allowed = sides_reach(boxes, self.min_size) & (scores >= self.score_thresh)
        return selected(boxes, scores, levels.expand_as(scores), allowed, self.nms_thresh, after)[:2]


class RoiHeads(Stage):
    _known = KnownCode("R-CNN's detections", "postprocess_detections", leaving=WITHOUT_EFFECT)

    def postprocess_detections(
        self: Any, class_logits: Tensor, box_regression: Tensor, proposals: list[Tensor], image_shapes: Sizes
    ) -> Any:
        classes = class_logits.shape[1]
        if not self._serves(class_logits, classes - 1, self.detections_per_img):
            return self._original.postprocess_detections(
                self, class_logits, box_regression, proposals, image_shapes
            )
        counts = [len(each) for each in proposals]

        def without_background(rows: Tensor) -> Tensor:
            """[B,R*C,...]. An image with fewer proposals gets empty boxes, which take no part."""
            return pad_sequence(list(rows[:, 1:].split_with_sizes(counts)), batch_first=True).flatten(1, 2)

        boxes = clipped(without_background(self.box_coder.decode(box_regression, proposals)), image_shapes)
        scores = without_background(class_logits.softmax(-1))
        labels = torch.arange(1, classes, device=scores.device).repeat(len(counts), max(counts))
        allowed = sides_reach(boxes, _SMALLEST_DETECTION) & (scores > self.score_thresh)
        return selected(boxes, scores, labels, allowed, self.nms_thresh, self.detections_per_img)
