"""A head with its values, as a file gives them, and its detections."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from perceptops._api.rotated import nms_rotated
from perceptops._api.suppression import nms
from perceptops._detection.decoding.candidates import Candidates, Operand, candidates_of, mask_logits
from perceptops._detection.decoding.finished import (
    Arrays,
    Kept,
    after_nms,
    best_of,
    count_images,
    refuse_contradictions,
    selected,
)
from perceptops._detection.decoding.labels import Labels, expect_named, names_of
from perceptops._detection.decoding.placement import place
from perceptops._detection.decoding.steps import NumpySteps
from perceptops._detection.found import Found
from perceptops._detection.head import BoxUnit, Head, Layout, Output, Role, Size, Stated, Task
from perceptops._detection.heads.describe import describe
from perceptops._detection.heads.exporters import known_head
from perceptops._detection.limits import Limits
from perceptops._detection.preparation import PRESETS, Placement, Preprocess
from perceptops._io.errors import Unsettled
from perceptops._io.heads import read_head

# Calls an operator on arrays, and gives its outputs as NumPy's. The demo's moves them to a GPU, and times it.
Call = Callable[..., Sequence[Any]]
_NMS_GIVES: tuple[Role, ...] = ("count", "boxes", "scores", "classes", "indices")


def _operand(array: Any) -> Operand:
    return Operand(array, array.dtype.name, array.shape)


class SavedHead(NamedTuple):
    head: Head
    arrays: Arrays
    placement: Placement | None

    def scores(self) -> Any:
        """All that the head offers, with a batch axis. Of finished detections, those of the first image."""
        if self.head.layout.is_finished:
            return best_of(self.head, self.arrays, 0, Limits(0, max_output_boxes=None)).scores[None]
        return self._candidates().scores.value

    def _candidates(self) -> Candidates:
        operands = {role: _operand(self.arrays[name]) for role, name in self.head.outputs.items()}
        return candidates_of(self.head, operands, NumpySteps())

    def _suppressed(self, limits: Limits, call: Call | None) -> list[Kept]:
        head, candidates = self.head, self._candidates()
        arguments: dict[str, Any] = limits.for_nms(head) | {"sigmoid": candidates.are_logits}

        def suppress(boxes: Any, scores: Any, anchors: Any, labels: Any) -> Any:
            if head.task is Task.OBB:
                return nms_rotated(boxes, scores, labels=labels, **arguments)
            form: Any = "center" if head.centered else "corners"
            return nms(boxes, scores, anchors=anchors, labels=labels, box_format=form, **arguments)

        inputs = (
            candidates.boxes.value,
            candidates.scores.value,
            candidates.anchors and candidates.anchors.value,
        )
        outputs = call(suppress, *inputs, candidates.labels) if call else suppress(*inputs, candidates.labels)
        arrays: dict[Any, Any] = dict(zip(_NMS_GIVES, outputs, strict=True))
        if candidates.extras is not None:
            arrays["anchor_extras"] = candidates.extras
        finished = after_nms(head, {role: role for role in arrays})
        return [selected(finished, arrays, image) for image in range(len(arrays["count"]))]

    def detections(
        self, limits: Limits, labels: Labels | None = None, call: Call | None = None
    ) -> list[Found]:
        """For each image of the batch."""
        head, arrays, placement = self
        names = names_of(labels, head) if labels else {}
        if head.layout.is_finished:
            images = [best_of(head, arrays, image, limits) for image in range(count_images(head, arrays))]
        else:
            images = self._suppressed(limits, call)
        for kept in images:
            if "rows" in head.outputs:
                refuse_contradictions(head if placement else replace(head, input_size=None), kept)
            if names:
                expect_named(kept, names)
        return [place(head, kept, placement, arrays, image, names)[0] for image, kept in enumerate(images)]


def _usual_placement(head: Head, picture: Size | None) -> Placement | None:
    """As the head's family places a picture. Without a picture, the model's input stands for it."""
    is_stretched = head.box_unit is BoxUnit.FRACTIONS and not head.layout.is_yolo
    if not ("rows" in head.outputs or is_stretched or head.exporter):
        return None  # These boxes keep their unit, as in the operator.
    size = head.input_size or (picture if is_stretched or "mask_probabilities" in head.outputs else None)
    if picture and not size:
        raise Unsettled(f"{head.main} does not show the size of the model's input", "pass `input_size`")
    if not size:
        return None
    in_corner = head.layout in (Layout.YOLOX, Layout.YOLOX_DECODED) or head.exporter == "mmdeploy"
    preset = Preprocess.YOLOX if in_corner else Preprocess.ULTRALYTICS
    if is_stretched or head.exporter not in (None, "YOLOv7", "mmdeploy"):
        preset = Preprocess.RT_DETR
    return PRESETS[preset].with_size(size).place(picture or size)._replace(clips=False)


def _outputs(arrays: Arrays) -> dict[str, Output]:
    return {name: Output(array.shape, array.dtype.name, array) for name, array in arrays.items()}


def read_saved(path: Path, stated: Stated, picture: Size | None) -> SavedHead:
    """Given the picture's size, a raw head's boxes go into its pixels, and else into the model input's."""
    arrays = read_head(path)
    if len(arrays) == 1 and not known_head(_outputs(arrays), None, stated):
        arrays = {name: array[None] if array.ndim == 2 else array for name, array in arrays.items()}
    # Arrays under the operator's own names mean what they mean to the operator.
    head = describe(_outputs(arrays), stated, {} if "boxes" in arrays else None)
    if "rows" in head.outputs or head.layout.is_detr:
        arrays |= {name: np.asarray(arrays[name], np.float32) for name in head.outputs.values()}
    if name := head.outputs.get("mask_probabilities"):
        arrays[name] = mask_logits(_operand(arrays[name]), NumpySteps())
    return SavedHead(head, arrays, _usual_placement(head, picture))
