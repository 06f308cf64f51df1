"""Non-maximum suppression."""

from math import inf
from typing import Any, Literal, NamedTuple

from perceptops._call import call, gather

_BOX_FORMATS = ("corners", "center")


class Detections(NamedTuple):
    """What `nms` keeps, best first. Rows past an image's count are zero."""

    count: Any
    """int32 [B]."""
    boxes: Any
    """[B,K,4], always corners."""
    scores: Any
    """[B,K]."""
    classes: Any
    """int32 [B,K]."""
    indices: Any
    """int32 [B,K]: each detection's anchor."""


def nms(
    boxes: Any,
    scores: Any,
    *,
    anchors: Any = None,
    labels: Any = None,
    score_threshold: float | None = 0.25,
    iou_threshold: float = 0.45,
    max_output_boxes: int = 100,
    max_candidates: int | None = None,
    max_per_class: int | None = None,
    background_class: int | None = None,
    class_agnostic: bool = False,
    best_class_only: bool = False,
    strict: bool = False,
    sigmoid: bool = False,
    box_format: Literal["corners", "center"] = "corners",
) -> Detections:
    """Greedy non-maximum suppression. Candidates are ordered by score, then by anchor * C + class.

    Boxes and scores may be views of one head, which is then read where it lies.

    Args:
        boxes: [B,A,4], [B,A,1,4], or [B,A,C,4] for a box per class.
        scores: [B,A,C] or [B,A,C,1]. With [A,C], or [A] for one class, the call is for one image: no input
            and no result has the axis B.
        anchors: [A,4], [1,A,4] or [B,A,4]. With them, `boxes` are deltas.
        labels: Integers [B,A] within int32: each box's class, where the scores have one column.
        score_threshold: A candidate's score is at least this, rounded to the scores' type. With None every
            score but NaN is one.
        iou_threshold: A kept box removes later ones that it overlaps with at least this IoU.
        max_output_boxes: K.
        max_candidates: Only this many best candidates of an image take part; None for all.
        max_per_class: A class keeps at most this many. A box that is left out for this removes nothing.
        background_class: Never a candidate.
        class_agnostic: Boxes of different classes remove each other too.
        best_class_only: An anchor offers only its best class that is not the background.
        strict: Both thresholds must be exceeded, as in ONNX, torchvision and Ultralytics.
        sigmoid: Scores are logits. The threshold and the result are probabilities.
        box_format: Two corners in either order, or centre and size.
    """
    if box_format not in _BOX_FORMATS:
        raise ValueError(f"nms: box_format: expected 'corners' or 'center', got {box_format!r}")
    if max_per_class is not None and max_per_class == 0:
        raise ValueError("nms: max_per_class: expected at least 1, or None for no limit, got 0")
    plain = anchors is None and labels is None
    inputs = gather("nms", [boxes, scores] if plain else [boxes, scores, anchors, None, labels])
    batchless: tuple[int, ...] = ()
    if (rank := inputs[1].ndim) < 3:
        if rank == 1:
            inputs[1] = inputs[1].reshape((inputs[1].shape[0], 1))
        batchless = (0, 1, 4) if rank else ()
    if anchors is not None and inputs[2].ndim == 2:
        batchless += (2,)
    attributes = {
        "score_threshold": -inf if score_threshold is None else score_threshold,
        "iou_threshold": iou_threshold,
        "max_output_boxes": max_output_boxes,
        "max_candidates": 0 if max_candidates is None else max_candidates,
        "background_class": -1 if background_class is None else background_class,
        "class_agnostic": class_agnostic,
        "sigmoid": sigmoid,
        "box_format": box_format == "center",
        "best_class_only": best_class_only,
        "max_per_class": 0 if max_per_class is None else max_per_class,
        "strict": strict,
    }
    return Detections(*call("nms", inputs, attributes, None, batchless, squeezed=(0,)))
