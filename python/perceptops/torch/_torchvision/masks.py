"""Pastes Mask R-CNN's masks into the picture."""

from typing import Any

import torch
from torch import Tensor
from torchvision.models.detection.roi_heads import expand_boxes, expand_masks

from perceptops.torch._proof.known import KnownCode
from perceptops.torch._torchvision.stage import WITHOUT_EFFECT, Sizes, Stage


class Transform(Stage):
    _known = KnownCode(
        "Mask R-CNN's masks", "postprocess", leaving=(*WITHOUT_EFFECT, "resize_boxes", "resize_keypoints")
    )
    _work = "the pasting of masks"

    def postprocess(
        self: Any, result: list[dict[str, Tensor]], image_shapes: Sizes, original_image_sizes: Sizes
    ) -> Any:
        has_masks = not self.training and all("masks" in found for found in result)
        if not (has_masks and any(self._serves(found["masks"]) for found in result)):
            return self._original.postprocess(self, result, image_shapes, original_image_sizes)
        without_masks = [{name: x for name, x in found.items() if name != "masks"} for found in result]
        resized = self._original.postprocess(self, without_masks, image_shapes, original_image_sizes)
        for found, rest, size in zip(result, resized, original_image_sizes, strict=True):
            found.update(rest, masks=_pasted(found["masks"], rest["boxes"], *size))
        return result


def _pasted(masks: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
    """torchvision waits a dozen times for each box, and fills and copies a whole picture for it."""
    padded, scale = expand_masks(masks, padding=1)
    corners = expand_boxes(boxes, scale).long().tolist()
    resize = torch.ops.aten.upsample_bilinear2d.default  # `interpolate` takes longer than this kernel
    pictures = None
    for index, (mask, (left, top, right, bottom)) in enumerate(zip(padded[:, None], corners, strict=True)):
        columns = max(right + 1 - left, 1)
        patch = resize(mask, (max(bottom + 1 - top, 1), columns), False)
        if pictures is None:  # autocast decides the type
            pictures = patch.new_zeros((len(masks), 1, height, width))
        x, y = max(left, 0), max(top, 0)
        shown = min(bottom + 1, height) - y, min(right + 1, width) - x
        if min(shown) > 0:  # slicing would take longer than the copy
            source = patch.as_strided(shown, (columns, 1), (y - top) * columns + x - left)
            pictures.as_strided(shown, (width, 1), (index * height + y) * width + x).copy_(source)
    return masks.new_zeros((0, 1, height, width)) if pictures is None else pictures
