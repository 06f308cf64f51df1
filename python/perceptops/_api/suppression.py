"""Non-maximum suppression."""

from math import inf
from typing import Any, Literal, NamedTuple

from perceptops._api.far_boxes import corner_rows, like_anchors, narrowed
from perceptops._call import call, gather

_BOX_FORMATS = ("corners", "center")


class Detections(NamedTuple):
    """What `nms` keeps, best first. Rows past an image's count are zero."""

    count: Any
    """int32 [B]."""
    boxes: Any
    """[B,K,4], always corners. Those of float64 input stay float64 where float32 would move them."""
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
    if anchors is not None:
        inputs[0] = like_anchors(inputs[0], inputs[2])
        batchless += (2,) if inputs[2].ndim == 2 else ()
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
    return Detections(*narrowed(call("nms", inputs, attributes, None, batchless, squeezed=(0,)), corner_rows))


def soft_nms(
    boxes: Any,
    scores: Any,
    *,
    method: Literal["linear", "gaussian", "hard"] = "linear",
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    score_threshold: float = 1e-3,
    offset: float = 0.0,
) -> Detections:
    """Takes the best box again and again, and lowers the scores of the others by their IoU with it.

    The result has room for all N boxes, in the order in which they were taken. Its scores are the lowered
    ones, and its classes are 0.

    Args:
        boxes: [B,N,4] as (x1, y1, x2, y2).
        scores: [B,N]. With [N] the call is for one image: no input and no result has the axis B.
        method: "gaussian" multiplies a score by exp(-IoU^2 / sigma). From `iou_threshold` on, "linear"
            multiplies it by 1 - IoU, and "hard" by 0.
        iou_threshold: For the linear and the hard method.
        sigma: For the Gaussian method.
        score_threshold: A box is dropped as soon as its score is below this.
        offset: Added to every width and height; 1 where a box counts the pixels at both of its ends.
    """
    inputs = gather("soft_nms", [boxes, scores])
    attributes = {
        "method": method,
        "iou_threshold": iou_threshold,
        "sigma": sigma,
        "score_threshold": score_threshold,
        "offset": offset,
    }
    batchless = (0, 1) if inputs[1].ndim == 1 else ()
    return Detections(*call("soft_nms", inputs, attributes, None, batchless, squeezed=(0,)))
