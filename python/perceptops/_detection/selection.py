"""Keeps the detections of a described head: by NMS, by top-k, or by their scores alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import perceptops
from perceptops._detection.boxes import corners_of
from perceptops._detection.grids import grid_cells
from perceptops._detection.head import Head, Layout, Task

Arrays = Mapping[str, NDArray[Any]]
# Calls an operator on arrays, and gives its outputs as NumPy's. The demo's moves them to a GPU, and times it.
Call = Callable[..., Sequence[NDArray[Any]]]


def directly(operator: Call, *inputs: NDArray[Any] | None) -> Sequence[NDArray[Any]]:
    return operator(*inputs)


@dataclass(frozen=True)
class Limits:
    score_threshold: float
    iou_threshold: float
    max_output_boxes: int
    background_class: int | None = None
    class_agnostic: bool = False
    best_class_only: bool | None = None  # None: for heads with extra values, as Ultralytics does.

    def for_nms(self, head: Head) -> dict[str, Any]:
        """The arguments of `nms`, or for rotated boxes of `nms_rotated`."""
        best_only = head.task is not Task.DETECT if self.best_class_only is None else self.best_class_only
        arguments = vars(self) | {"best_class_only": best_only and not head.layout.is_labelled}
        # Ultralytics, which keeps each anchor's best class, also compares with >.
        arguments["strict"] = arguments["best_class_only"]
        return arguments | {"overlap": "probiou", "greedy": False} if head.task is Task.OBB else arguments


class Candidates(NamedTuple):
    boxes: NDArray[Any]  # [B,A,4], in the head's form and unit; with the angle if they are rotated.
    scores: NDArray[Any]  # [B,A,C]
    anchors: NDArray[Any] | None = None
    labels: NDArray[Any] | None = None  # [B,A], where the scores have one column.
    extras: NDArray[Any] | None = None  # [B,A,E]
    are_logits: bool = False


class Kept(NamedTuple):
    """One image's detections, best first."""

    boxes: NDArray[Any]  # Corners; or centre, size and angle if they are rotated.
    scores: NDArray[Any]
    classes: NDArray[Any]
    anchors: NDArray[Any]
    extras: NDArray[Any] | None = None


def _sigmoid(logits: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(1 / (1 + np.exp(-logits.astype(np.float32))))


def _of_rows(head: Head, output: NDArray[Any]) -> Candidates:
    rows = np.asarray(output.swapaxes(1, 2) if head.channels_first else output, np.float32)
    end = rows.shape[2] - head.extras
    boxes, scores, extras = rows[..., :4], rows[..., 4:end], rows[..., end:] if head.extras else None
    labels = None
    if head.layout.is_labelled:
        scores, labels = scores[..., :1], scores[..., 1].astype(np.int32)
    if head.sigmoid:
        scores = _sigmoid(scores)
    if head.layout.has_objectness:
        lone = head.layout is Layout.YOLOV7 and head.classes == 1
        scores = scores[..., :1] if lone else scores[..., :1] * scores[..., 1:]
    if head.layout is Layout.YOLOX and head.input_size:
        cells = grid_cells(head.input_size)
        boxes = (
            np.concatenate([cells[:, :2] + boxes[..., :2], np.exp(boxes[..., 2:])], axis=-1) * cells[:, 2:]
        )
    if head.task is Task.OBB:
        boxes, extras = np.concatenate([boxes, rows[..., end:]], axis=-1), None
    return Candidates(boxes, scores, labels=labels, extras=extras)


def _of_separate(head: Head, arrays: Arrays) -> Candidates:
    given = {role: arrays[name] for role, name in head.outputs.items()}
    boxes, scores = given["boxes"], given["scores"]
    if head.channels_first:
        scores = scores.swapaxes(1, 2)
    if head.layout is Layout.DETR_SOFTMAX:
        weights = np.exp(scores.astype(np.float32) - scores.max(axis=-1, keepdims=True))
        scores = (weights / weights.sum(axis=-1, keepdims=True))[..., :-1]
    if boxes.ndim == 2:  # A model may leave out the batch, as torchvision's do.
        boxes, scores = boxes[None], scores[None]
    if scores.ndim == 2:
        scores = scores[..., None]
    if "classes" not in given:
        return Candidates(boxes, scores, given.get("anchors"), are_logits=head.sigmoid)
    rows = boxes.shape[:2]
    if "count" in given:
        scores = np.where(np.arange(rows[1])[:, None] < given["count"].reshape(-1, 1, 1), scores, np.nan)
    extras = given["extras"].reshape(*rows, head.extras) if "extras" in given else None
    labels = given["classes"].reshape(rows).astype(np.int32)
    return Candidates(boxes, scores, given.get("anchors"), labels, extras, head.sigmoid)


def candidates_of(head: Head, arrays: Arrays) -> Candidates:
    with np.errstate(over="ignore", invalid="ignore"):
        return (
            _of_rows(head, arrays[head.outputs["rows"]])
            if "rows" in head.outputs
            else _of_separate(head, arrays)
        )


def _suppressed(head: Head, candidates: Candidates, limits: Limits, call: Call) -> Iterator[Kept]:
    arguments = limits.for_nms(head)
    arguments["sigmoid"] = candidates.are_logits
    if head.task is not Task.OBB:
        arguments["box_format"] = "center" if head.centered else "corners"

    def suppress(boxes: Any, scores: Any, anchors: Any, labels: Any) -> Any:
        if head.task is Task.OBB:
            return perceptops.nms_rotated(boxes, scores, labels=labels, **arguments)
        return perceptops.nms(boxes, scores, anchors=anchors, labels=labels, **arguments)

    counts, *outputs = call(suppress, *candidates[:4])
    for image, count in enumerate(counts):
        yield Kept(*(output[image, :count] for output in outputs))


def _best(head: Head, candidates: Candidates, limits: Limits, call: Call) -> Iterator[Kept]:
    """For a head whose boxes do not repeat each other."""
    for image, boxes in enumerate(candidates.boxes):
        scores = candidates.scores[image].astype(np.float32)
        scores = _sigmoid(scores) if candidates.are_logits else scores
        classes = (
            np.arange(scores.shape[1]) if candidates.labels is None else candidates.labels[image, :, None]
        )
        classes = np.broadcast_to(classes, scores.shape)
        allowed = (scores >= limits.score_threshold) & (classes != limits.background_class) & (classes >= 0)
        # A score of 0 pads a finished head's rows.
        ranks = np.where(allowed & (scores > 0), scores, np.float32(0))
        if ranks.size and (head.layout is Layout.DETR_SOFTMAX or limits.best_class_only):
            ranks[np.arange(ranks.shape[1]) != ranks.argmax(axis=1)[:, None]] = 0
        count = min(limits.max_output_boxes, int(np.count_nonzero(ranks)))
        places = call(partial(perceptops.topk, k=count), ranks.ravel())[1] if count else np.empty(0, np.int32)
        at = np.unravel_index(places, ranks.shape) if count else (places, places)
        kept = boxes[at[0]].astype(np.float32)
        upright = head.centered and head.task is not Task.OBB
        yield Kept(corners_of(kept) if upright else kept, scores[at], classes[at], at[0])


def select(head: Head, candidates: Candidates, limits: Limits, call: Call = directly) -> list[Kept]:
    """The detections of each image, in the head's own unit."""
    choose = _best if head.layout.is_detr or head.layout is Layout.FINISHED else _suppressed
    with np.errstate(over="ignore", invalid="ignore"):
        images = list(choose(head, candidates, limits, call))
    if candidates.extras is None:
        return images
    return [
        kept._replace(extras=extras[kept.anchors])
        for kept, extras in zip(images, candidates.extras, strict=True)
    ]
