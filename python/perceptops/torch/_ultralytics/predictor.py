"""Our steps in Ultralytics' predictors. A call that they cannot serve takes the library's way."""

from typing import Any

import torch
from torch import Tensor
from ultralytics.models.yolo.segment import SegmentationPredictor

from perceptops.torch._proof.known import KnownCode
from perceptops.torch._swapping import Swapped, doubt_about, is_for_a_kernel
from perceptops.torch._ultralytics.frames import are_frames, letterboxed
from perceptops.torch._ultralytics.results import results_of, results_with_masks
from perceptops.torch._ultralytics.rows import kept_rows

_FOR_LABELS = ("apply_depth", "apply_instances", "apply_semantic")
_ONLY_ON_ITS_OWN_WAY = ("box_iou", "convert_torch2numpy_batch", "get_obj_feats", "process_mask_native")
_BEFORE = KnownCode("YOLO's frames", "preprocess", leaving=_FOR_LABELS)
_AFTER = KnownCode(
    "YOLO's results",
    "postprocess",
    leaving=("Results", "check_version", *_ONLY_ON_ITS_OWN_WAY),
)
STAGES = {"the preparation of pictures": _BEFORE, "the selection of detections": _AFTER}


class Predictor(Swapped):
    def preprocess(self: Any, im: Any) -> Any:
        if not are_frames(im) or getattr(self, "scale_fill", False) or doubt_about(self, _BEFORE):
            return self._original.preprocess(self, im)
        network = self.model
        takes_any_size = network.format == "pt" or (
            getattr(network, "dynamic", False) and network.format != "imx"
        )
        stride = network.stride if self.args.rect and takes_any_size else None
        pixels = letterboxed(im, self.imgsz, stride, self.device)
        # On a GPU torch multiplies by the reciprocal, so only its own division gives the same values.
        return pixels.to(torch.float16 if network.fp16 else torch.float32).div_(255)

    def postprocess(self: Any, preds: Any, img: Tensor, orig_imgs: Any, **named: Any) -> Any:
        head = preds
        while isinstance(head, list | tuple):
            head = head[0]
        is_plain = isinstance(orig_imgs, list) and not named and getattr(self, "_feats", None) is None
        has_limits = self.args.max_det > 0 and self.args.iou > 0
        if not (is_plain and has_limits and is_for_a_kernel(head) and head.numel()) or doubt_about(
            self, _AFTER
        ):
            return self._original.postprocess(self, preds, img, orig_imgs, **named)
        rows, counts = kept_rows(head, self.args, self.model)
        size = img.shape[2], img.shape[3]
        if not isinstance(self, SegmentationPredictor):
            return results_of(self, rows, counts, size, orig_imgs)
        prototypes = preds[0][1] if isinstance(preds[0], tuple) else preds[1]
        if self.args.retina_masks:
            by_picture = [each[:count] for each, count in zip(rows, counts, strict=True)]
            return self.construct_results(by_picture, img, orig_imgs, prototypes)
        return results_with_masks(self, rows, counts, size, orig_imgs, prototypes)
