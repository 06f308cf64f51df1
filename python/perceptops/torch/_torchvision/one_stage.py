"""The detections of RetinaNet, FCOS and SSD."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from perceptops._api import topk
from perceptops.torch._proof.known import KnownCode
from perceptops.torch._selection import rows_at
from perceptops.torch._torchvision.stage import (
    WITHOUT_EFFECT,
    Sizes,
    Stage,
    best_of_each_level,
    clipped,
    selected,
)

Results = list[dict[str, Tensor]]


def _detections(model: Any, boxes: Tensor, scores: Tensor, labels: Tensor, sizes: Sizes) -> Results:
    allowed = scores > model.score_thresh
    kept = selected(
        clipped(boxes, sizes), scores, labels, allowed, model.nms_thresh, model.detections_per_img
    )
    return [dict(zip(("boxes", "scores", "labels"), each, strict=True)) for each in zip(*kept, strict=True)]


def _without_nan(scores: Tensor) -> Tensor:
    """Top-k would rank a NaN first, where torchvision's threshold has already dropped it."""
    return scores.nan_to_num(-torch.inf) if scores.requires_grad else scores.nan_to_num_(-torch.inf)


class RetinaNet(Stage):
    _known = KnownCode("RetinaNet", "postprocess_detections", leaving=WITHOUT_EFFECT)

    def postprocess_detections(
        self: Any, head_outputs: dict[str, list[Tensor]], anchors: list[list[Tensor]], image_shapes: Sizes
    ) -> Any:
        logits = head_outputs["cls_logits"][0]
        if not self._serves(logits, self.topk_candidates, self.detections_per_img):
            return self._original.postprocess_detections(self, head_outputs, anchors, image_shapes)
        by_level = [_without_nan(level).flatten(1) for level in self._scores(head_outputs)]
        scores, positions, _ = best_of_each_level(by_level, self.topk_candidates)
        chosen, labels = positions // logits.shape[2], positions % logits.shape[2]
        every_anchor = torch.cat([level for image in anchors for level in image]).view(len(anchors), -1, 4)
        deltas = rows_at(torch.cat(head_outputs["bbox_regression"], 1), chosen)
        boxes = self._decoded(deltas.flatten(0, 1), rows_at(every_anchor, chosen).flatten(0, 1))
        return _detections(self, boxes.view(deltas.shape), scores, labels, image_shapes)

    def _scores(self, outputs: dict[str, list[Tensor]]) -> Iterable[Tensor]:
        return (logits.sigmoid() for logits in outputs["cls_logits"])

    def _decoded(self: Any, deltas: Tensor, anchors: Tensor) -> Any:
        return self.box_coder.decode_single(deltas, anchors)


class Fcos(RetinaNet):
    _known = KnownCode("FCOS", "postprocess_detections", leaving=WITHOUT_EFFECT)

    def _scores(self, outputs: dict[str, list[Tensor]]) -> Iterable[Tensor]:
        levels = zip(super()._scores(outputs), outputs["bbox_ctrness"], strict=True)
        return ((scores * centerness.sigmoid()).sqrt() for scores, centerness in levels)

    def _decoded(self: Any, deltas: Tensor, anchors: Tensor) -> Any:
        return self.box_coder.decode(deltas, anchors)


class Ssd(Stage):
    _known = KnownCode("SSD", "postprocess_detections", leaving=WITHOUT_EFFECT)

    def postprocess_detections(
        self: Any, head_outputs: dict[str, Tensor], image_anchors: list[Tensor], image_shapes: Sizes
    ) -> Any:
        logits, deltas = head_outputs["cls_logits"], head_outputs["bbox_regression"]
        _, anchors, classes = logits.shape
        if not self._serves(logits, classes - 1, self.topk_candidates, self.detections_per_img):
            return self._original.postprocess_detections(self, head_outputs, image_anchors, image_shapes)
        by_class = _without_nan(logits.softmax(-1)[..., 1:]).transpose(1, 2)
        scores, chosen = topk(by_class, min(self.topk_candidates, anchors))
        labels = torch.arange(1, classes, device=scores.device)[:, None].expand_as(scores).flatten(1)
        boxes = self.box_coder.decode_single(deltas.flatten(0, 1), torch.cat(image_anchors)).view(
            deltas.shape
        )
        return _detections(
            self, rows_at(boxes, chosen.flatten(1).long()), scores.flatten(1), labels, image_shapes
        )
