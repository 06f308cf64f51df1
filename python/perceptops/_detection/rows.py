"""Describes a head that has each box and its scores in one row."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._detection import columns
from perceptops._detection.boxes import NO_CORNERS, are_corners, are_fractions
from perceptops._detection.columns import CONFIDENT, NAME_THE_TASK, Extras, are_probabilities
from perceptops._detection.grids import STRIDES, count_cells, possible_sizes, sizes_with
from perceptops._detection.head import Head, Layout, Origin, Output, Role, Size, Span, Stated, Task
from perceptops._io.errors import Unsettled

MOST_FINISHED = 1000  # Exporters keep 100 or 300 detections, and 1,000 for crowds.
_LABELLED_WIDTH = 6
_COCO_CLASSES = 80
_BOX = 4


class _Rows:
    """An output seen as [B,A,W], whichever way it lies."""

    def __init__(self, name: str, output: Output, stated: Stated) -> None:
        first, second = output.extent(1), output.extent(2)
        if stated.layout and stated.layout.is_labelled:
            self.channels_first = False
        elif first is not None and second is not None:
            self.channels_first = first < second
        elif first is not None or second is not None:
            self.channels_first = first is not None  # The number of anchors is the one that varies.
        else:
            self.channels_first = stated.layout is Layout.YOLOV8 or (not stated.layout and bool(stated.task))
        self.anchors, self.width = (second, first) if self.channels_first else (first, second)
        spans = output.spans_along(1 if self.channels_first else 2)
        self.spans = (
            [Span(Origin.OTHER, _BOX), *spans[1:]] if len(spans) > 1 and spans[0].width == _BOX else spans
        )
        values = output.values
        self.values = values.swapaxes(1, 2) if values is not None and self.channels_first else values
        self.title = f"{name} [{','.join(str(extent or '?') for extent in output.shape)}]"
        self.size = stated.input_size

    def fit_grids(self, per_cell: int) -> bool:
        if self.size:
            return self.anchors == per_cell * count_cells(self.size)
        return any(width == height for width, height in sizes_with(self.anchors or 0, per_cell))

    @property
    def are_few(self) -> bool:
        """Too few to be anchors, and of no grid."""
        return (self.anchors or MOST_FINISHED + 1) <= MOST_FINISHED and not any(map(self.fit_grids, (1, 3)))


def _unknown_layout(rows: _Rows, why: str = "") -> Unsettled:
    names = ", ".join(layout.value for layout in Layout if layout.is_yolo or layout.is_labelled)
    return Unsettled(f"cannot tell which YOLO gives {rows.title}{why}", f"pass `layout` with one of {names}")


def _holds_class_numbers(rows: _Rows) -> bool:
    if rows.channels_first or (rows.width or 0) < _LABELLED_WIDTH:
        return False
    plain = rows.width == _LABELLED_WIDTH
    if any(span.origin is Origin.CLASS_NUMBER for span in rows.spans):
        return True
    if rows.values is None:
        return plain and (rows.are_few or (rows.anchors is None and not _shows_scores(rows)))
    scores, numbers = rows.values[..., 4], rows.values[..., 5]
    if (numbers != np.round(numbers)).any() or (numbers < -1).any():
        return False
    if not plain:
        return rows.are_few and bool(np.diff(scores).any())
    # The score of a lone class can round to 1.
    return numbers.max(initial=0) != 1 or not rows.fit_grids(3) or are_corners(rows.values[..., :_BOX])


def _shows_scores(rows: _Rows) -> bool:
    return any(span.origin is Origin.PROBABILITY for span in rows.spans)


def _by_shape(rows: _Rows) -> Layout:
    """A shape does not show whether boxes are decoded, or have an objectness."""
    if rows.channels_first and not (rows.size and rows.are_few):
        return Layout.YOLOV8
    if not rows.channels_first and rows.fit_grids(3):
        if rows.width == _LABELLED_WIDTH and not _shows_scores(rows):
            raise _unknown_layout(rows, ", whose last value may be a class's score or its number")
        return Layout.YOLOV5
    raise _unknown_layout(rows)


def _by_values(rows: _Rows, values: NDArray[Any]) -> Layout:
    may_be_turned = rows.width == _BOX + 1 + _COCO_CLASSES
    if rows.channels_first and not may_be_turned:
        return Layout.YOLOV8
    if (values[..., 2:4] < 0).any():  # Only the logarithm of a size is negative.
        return Layout.YOLOX
    objectness = values[..., 4][(values[..., 5:] >= CONFIDENT).any(axis=-1)]
    if (
        rows.channels_first
    ):  # The 85 rows are those of 81 classes, unless every class seems to need the first.
        if not objectness.size or (objectness < CONFIDENT).any():
            return Layout.YOLOV8
        raise _unknown_layout(rows, ", whose fifth value may be an objectness or a class's score")
    if rows.fit_grids(3):
        if rows.width == _LABELLED_WIDTH and (values[..., 5][values[..., 4] >= CONFIDENT] < 3 / 4).any():
            raise _unknown_layout(
                rows, ", whose lone class would lower its scores, unlike a trained YOLOv5's"
            )
        return Layout.YOLOV5
    if (values[..., :2] > STRIDES[-1]).any():
        if rows.width == _BOX + _COCO_CLASSES:
            return Layout.YOLOV8
        if may_be_turned and rows.fit_grids(1) and (objectness.any() or not objectness.size):
            return Layout.YOLOX_DECODED
    raise _unknown_layout(rows)


def _layout(rows: _Rows, stated: Stated, extras: Extras | None) -> Layout:
    if stated.named_classes and rows.width and extras:
        before = rows.width - extras.width - stated.named_classes
        if before == _BOX and (rows.channels_first or rows.width != _LABELLED_WIDTH):
            return Layout.YOLOV8
    if _holds_class_numbers(rows):
        return Layout.FINISHED if rows.are_few or rows.anchors is None else Layout.DEEPSTREAM
    return _by_shape(rows) if rows.values is None else _by_values(rows, rows.values)


def _find_extras(rows: _Rows, layout: Layout, stated: Stated, prototypes: int | None) -> Extras:
    classes = 1 if layout.is_labelled else stated.num_classes or stated.named_classes
    count = rows.width - layout.first_class - classes if rows.width and classes else None
    extras = columns.stated_extras(stated, prototypes, count)
    if count is not None and (count < 0 or (extras and count != extras.width)):
        raise Unsettled(
            f"{rows.title} does not fit a {layout.value} head with {classes} classes"
            + (f" and {extras.width} further values" if extras and extras.width else ""),
            "pass `layout`, `task` and `num_classes`",
        )
    if extras:
        return extras
    after_box = None if rows.values is None else rows.values[..., layout.first_class :]
    if count is None:
        count = columns.count_extras(after_box, rows.spans, rows.width, layout.first_class, stated)
    if (
        count is None
        and not stated.layout
        and rows.width
        and columns.may_hold_extras(rows.width - layout.first_class)
    ):
        raise Unsettled(f"{rows.title} may hold keypoints, angles or masks beside its classes", NAME_THE_TASK)
    if not count and stated.task:
        raise Unsettled(f"cannot tell which values of {rows.title} are keypoints", "pass `keypoint_shape`")
    return columns.name_extras(
        count or 0, after_box[..., -count:] if count and after_box is not None else None, stated.task
    )


def _expect_scores(rows: _Rows, head: Head, stated: Stated) -> None:
    end = _BOX + 1 if head.layout.is_labelled else -head.extras or None
    if stated.sigmoid:
        if _shows_scores(rows):
            raise Unsettled(f"the scores of {rows.title} already come from a Sigmoid", "leave out `sigmoid`")
    elif rows.values is not None:
        scores = rows.values[..., _BOX:end]
        if not are_probabilities(scores).all() and not (head.layout.is_labelled and np.nanmin(scores) == -1):
            raise Unsettled(
                f"the scores of {rows.title} run from {np.nanmin(scores):.3g} to {np.nanmax(scores):.3g}",
                f"if they are logits pass `sigmoid`; if not all are scores, {NAME_THE_TASK}",
            )
    elif (
        not stated.layout and rows.spans and not _shows_scores(rows) and rows.spans[-1].origin is Origin.LAYER
    ):
        raise Unsettled(
            f"the scores of {rows.title} come from {Origin.LAYER.value}",
            "pass `sigmoid` for logits, or insist with `layout`",
        )


def _input_size(rows: _Rows, layout: Layout, stated: Size | None, needed: bool) -> Size | None:
    if stated:
        if layout is Layout.YOLOX and rows.anchors not in (None, count := count_cells(stated)):
            raise Unsettled(
                f"a YOLOX for {stated[0]}x{stated[1]} pictures has {count} anchors, not {rows.anchors}",
                "pass another `layout` or `input_size`",
            )
        return stated
    has_boxes = rows.values is not None and len(rows.values) and layout.is_yolo
    sizes = possible_sizes(rows.values[0, :, :_BOX], layout) if rows.values is not None and has_boxes else []
    if len(sizes) != 1 and needed:
        fitting = " or ".join(f"{width}x{height}" for width, height in sizes)
        raise Unsettled(
            f"{rows.title} does not show the size of the model's input" + f" ({fitting})" * bool(sizes),
            "pass `input_size` WIDTH HEIGHT",
        )
    return sizes[0] if len(sizes) == 1 else None


def describe_rows(
    outputs: dict[str, Output], roles: dict[Role, str], stated: Stated, needs_size: bool
) -> Head:
    rows = _Rows(roles["rows"], outputs[roles["rows"]], stated)
    prototypes = outputs[roles["prototypes"]].extent(1) if "prototypes" in roles else None
    layout = stated.layout or _layout(rows, stated, columns.stated_extras(stated, prototypes, None))
    if rows.width is not None and rows.width <= layout.first_class:
        raise ValueError(f"as a {layout.value} head, {rows.title} has no class")
    boxes = None if rows.values is None else rows.values[..., :_BOX]
    fractions = layout is not Layout.YOLOX and boxes is not None and are_fractions(boxes)
    size = _input_size(rows, layout, stated.input_size, layout is Layout.YOLOX or needs_size)
    extras = _find_extras(rows, layout, stated, prototypes)
    classes = (
        rows.width - layout.first_class - extras.width
        if rows.width
        else stated.num_classes or stated.named_classes
    )
    if classes is not None and classes < 1:
        raise Unsettled(f"as a {extras.task.value} head, {rows.title} has no class", NAME_THE_TASK)
    head = Head(
        layout,
        roles,
        classes=stated.named_classes if layout.is_labelled else classes,
        task=extras.task,
        extras=extras.width,
        keypoint_shape=extras.keypoint_shape,
        channels_first=rows.channels_first,
        centered=layout.is_yolo or stated.centered or extras.task is Task.OBB,
        sigmoid=stated.sigmoid,
        fractions=fractions,
        input_size=size,
    )
    _expect_scores(rows, head, stated)
    if not head.centered and boxes is not None and boxes.any() and not are_corners(boxes):
        # Ultralytics' RT-DETR gives centres and sizes, as fractions.
        evident = (
            not stated.layout and (fractions or not are_corners(boxes, 1 / 2)) and (boxes[..., 2:] >= 0).all()
        )
        return replace(head, centered=True) if evident else replace(head, doubts=[NO_CORNERS])
    if layout is Layout.YOLOV5 and classes == 1 and not stated.layout and rows.values is None:
        return replace(head, doubts=["scored by objectness times class (for YOLOv7 pass `layout` yolov7)"])
    return head
