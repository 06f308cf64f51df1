"""Rotated boxes: their overlap, and their suppression."""

from math import inf
from typing import Any, Literal

from perceptops._api.far_boxes import narrowed, rotated_rows
from perceptops._api.suppression import Detections
from perceptops._call import call, gather

Overlap = Literal["iou", "iou3d", "probiou", "area", "iof"]


def rotated_iou(
    a: Any, b: Any, *, aligned: bool = False, overlap: Overlap = "iou", corners: bool = False, out: Any = None
) -> Any:
    """How much rotated boxes overlap, within 1e-4 of the exact value.

    A row of 5 values is (x, y, w, h, angle), in radians, with w along (cos, sin). A row of 7 or more starts
    (x, y, z, length, width, height, yaw), with z at the centre. A box with a size that is not positive, or
    with a NaN, overlaps nothing.

    Args:
        a: [N,W].
        b: [M,W].
        aligned: Row by row, where M is N. Every measure but "probiou" then has a gradient in torch.
        overlap: "iou" by area, seen from above; "iou3d" by volume; "probiou", Ultralytics' measure;
            "area", the shared area; or "iof", that area over the area of the box of `a`.
        corners: The rows are upright boxes, (x1, y1, x2, y2). An inverted one overlaps nothing.
        out: A tensor to write the result to.

    Returns:
        float32 [N,M], or [N] if aligned.
    """
    attributes = {"aligned": aligned, "overlap": overlap, "corners": corners}
    return call("rotated_iou", [a, b], attributes, None if out is None else [out])[0]


def nms_rotated(
    boxes: Any,
    scores: Any,
    *,
    labels: Any = None,
    num_boxes: Any = None,
    overlap: Literal["iou", "iou3d", "probiou"] = "iou",
    greedy: bool = True,
    score_threshold: float | None = 0.25,
    iou_threshold: float = 0.45,
    max_output_boxes: int = 100,
    max_candidates: int | None = None,
    max_per_class: int | None = None,
    background_class: int | None = None,
    class_agnostic: bool = False,
    best_class_only: bool = False,
    sigmoid: bool = False,
    strict: bool = False,
) -> Detections:
    """Non-maximum suppression of rotated boxes. The other arguments are those of `nms`.

    For what `decode_boxes_3d` gives, pass `rows, rows[..., 8:], labels=rows[..., 7], num_boxes=count`.

    Args:
        boxes: [B,A,W], [B,A,1,W] or [B,A,C,W], with the rows of `rotated_iou`. Kept rows are copied whole.
        scores: [B,A,C] or [B,A,C,1]. With [A,C], or [A] for one class, the call is for one image: no input
            and no result has the axis B.
        labels: [B,A]: each box's class, where the scores have one column. Floats lose their fraction.
        num_boxes: [B]. Only the first so many rows take part, and the others are not read.
        overlap: The measure that `iou_threshold` applies to, as in `rotated_iou`.
        greedy: With False any earlier candidate removes a box, kept or not, as in Ultralytics' OBB models.
    """
    if max_per_class is not None and max_per_class == 0:
        raise ValueError("nms_rotated: max_per_class: expected at least 1, or None for no limit, got 0")
    inputs = gather("nms_rotated", [boxes, scores, num_boxes, labels])
    batchless = _fit_ranks(inputs) if inputs[1].ndim in (1, 2) else ()
    attributes = {
        "score_threshold": -inf if score_threshold is None else score_threshold,
        "iou_threshold": iou_threshold,
        "max_output_boxes": max_output_boxes,
        "max_candidates": 0 if max_candidates is None else max_candidates,
        "max_per_class": 0 if max_per_class is None else max_per_class,
        "background_class": -1 if background_class is None else background_class,
        "class_agnostic": class_agnostic,
        "best_class_only": best_class_only,
        "sigmoid": sigmoid,
        "strict": strict,
        "greedy": greedy,
        "overlap": overlap,
    }
    found = call("nms_rotated", inputs, attributes, None, batchless, squeezed=(0,))
    return Detections(*narrowed(found, rotated_rows))


def _fit_ranks(inputs: list[Any]) -> tuple[int, ...]:
    """Gives the scores their axis of classes if they lack it, and tells which inputs lack the batch's."""
    boxes, scores, num_boxes, labels = inputs
    has_counts = num_boxes is not None and num_boxes.ndim == 1
    # Scores [B,A] look like one image's [A,C], but the other inputs can tell.
    is_batch = (
        scores.ndim == 2 and boxes.ndim == 3 and (has_counts or (labels is not None and labels.ndim == 2))
    )
    if is_batch or scores.ndim == 1:
        inputs[1] = scores.reshape((*scores.shape, 1))
    if is_batch:
        return ()
    return (0, 1, 3) if has_counts else (0, 1, 2, 3)
