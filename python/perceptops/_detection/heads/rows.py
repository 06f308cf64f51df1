"""Describes a head that has each box and its scores in one row."""

from collections.abc import Mapping

import numpy as np

from perceptops._detection.boxes import are_probabilities
from perceptops._detection.head import (
    MOST_FINISHED,
    BoxUnit,
    Head,
    Layout,
    Origin,
    Output,
    Role,
    Size,
    Span,
    Stated,
    Task,
    listed,
)
from perceptops._detection.heads import columns
from perceptops._detection.heads.columns import NAME_THE_TASK, Extras
from perceptops._detection.heads.grids import count_cells, fits_grids, sizes_that_hold, sizes_with
from perceptops._io.errors import Unsettled

_BOX = 4
_LABELLED_WIDTH = 6


def are_anchors(count: int | None, size: Size | None) -> bool:
    return fits_grids(count, 1, size) or fits_grids(count, 3, size)


def _lies_channels_first(output: Output, stated: Stated) -> bool:
    first, second = output.extent(1), output.extent(2)
    if stated.layout and not stated.layout.is_yolo:
        return False
    if stated.channels_first is not None:
        return stated.channels_first
    if first is None or second is None:  # The number of anchors is the one that varies.
        return first is not None or (second is None and stated.layout is Layout.YOLOV8)
    fits = [are_anchors(extent, stated.input_size) for extent in (first, second)]
    return fits[1] if fits[0] != fits[1] else first < second and second != _LABELLED_WIDTH


class _Rows:
    """An output seen as [B,A,W], whichever way it lies."""

    def __init__(self, name: str, output: Output, stated: Stated) -> None:
        self.channels_first = _lies_channels_first(output, stated)
        across = 1 if self.channels_first else 2
        self.anchors, self.width = output.extent(3 - across), output.extent(across)
        spans = self.spans = output.spans_along(across)
        self.origins = [span.origin for span in spans]
        if len(spans) > 1 and spans[0].width == _BOX:  # A box may come from a Sigmoid too.
            self.spans = [Span(Origin.OTHER, _BOX), *spans[1:]]
        self.shows_scores = any(span.origin.is_probability for span in self.spans)
        values = output.values
        self.values = values.swapaxes(1, 2) if values is not None and self.channels_first else values
        self.title = listed({name: output})

    def sizes_shown(self, per_cell: int) -> list[Size]:
        if self.values is None or not len(self.values):
            return []
        return sizes_that_hold(self.values[0, :, :_BOX], per_cell)


def _layout(rows: _Rows, size: Size | None) -> Layout:
    """Only what no exporter's other head looks like."""
    single, triple = (fits_grids(rows.anchors, per_cell, size) for per_cell in (1, 3))
    why = ""
    if len(rows.origins) == 2 and rows.origins[0].is_probability and rows.origins[1] is Origin.LAYER:
        raise ValueError(
            f"this head is not served: {rows.title} has scores and no plain boxes, like NanoDet's"
        )
    if rows.channels_first:
        if single or rows.anchors is None:
            return Layout.YOLOV8
    elif (
        rows.width == _LABELLED_WIDTH and not (single or triple) and 0 < (rows.anchors or 0) <= MOST_FINISHED
    ):
        return Layout.FINISHED
    elif Origin.CLASS_NUMBER in rows.origins and (single or triple):
        return Layout.DEEPSTREAM
    elif rows.origins[:3] == [Origin.LAYER, Origin.SIGMOID, Origin.SIGMOID]:
        return Layout.YOLOX
    elif rows.width == _LABELLED_WIDTH:
        why = ", whose last value may be a class's score or its number"
    elif single and rows.values is not None and (rows.values[..., 2:_BOX] < 0).any():
        return Layout.YOLOX  # Only the logarithm of a size is negative.
    elif triple and (size or rows.sizes_shown(3)):
        return Layout.YOLOV5
    names = ", ".join(layout.value for layout in Layout if layout.is_yolo)
    raise Unsettled(
        f"cannot tell which model gives {rows.title}{why}",
        f"pass `layout` with one of {names}, deepstream, finished or detr; other heads are not served",
    )


def _extras(rows: _Rows, layout: Layout, stated: Stated, maps: Output | None) -> Extras:
    classes = 1 if layout.is_labelled else stated.num_classes
    count = rows.width - layout.first_class - classes if rows.width and classes else None
    task = stated.task or (Task.POSE if stated.keypoint_shape else Task.SEGMENT if maps else None)
    extras = columns.stated_extras(stated, task, (maps.extent(1) if maps else None) or count)
    if count is not None and (count < 0 or (extras and count != extras.width)):
        raise Unsettled(
            f"{rows.title} does not fit a {layout.value} head with {classes} classes"
            + (f" and {extras.width} further values" if extras and extras.width else ""),
            "pass `layout`, `task` and `num_classes`",
        )
    if extras:
        return extras
    if layout.is_labelled and count and not task:
        raise Unsettled(f"cannot tell what follows the class in {rows.title}", NAME_THE_TASK)
    if count is None and rows.values is not None and not stated.sigmoid:
        count = columns.extras_in_values(rows.values[..., layout.first_class :], stated)
    if count is None and not layout.is_labelled:
        count = columns.extras_in_graph(rows.spans, rows.width)
    if (
        count is None
        and not stated.layout
        and columns.may_hold_extras((rows.width or 0) - layout.first_class)
    ):
        raise Unsettled(f"{rows.title} may hold keypoints, angles or masks beside its classes", NAME_THE_TASK)
    return columns.name_extras(count or 0, task)


def _expect_scores(rows: _Rows, head: Head, stated: Stated) -> None:
    if stated.sigmoid:
        if rows.shows_scores:
            raise Unsettled(f"the scores of {rows.title} already come from a Sigmoid", "leave out `sigmoid`")
    elif rows.values is not None and not head.layout.is_labelled:
        if not are_probabilities(scores := rows.values[..., _BOX : -head.extras or None]).all():
            raise Unsettled(
                f"the scores of {rows.title} run from {np.nanmin(scores):.3g} to {np.nanmax(scores):.3g}",
                f"if they are logits pass `sigmoid`; if not all are scores, {NAME_THE_TASK}",
            )
    elif not stated.layout and not rows.shows_scores and rows.origins[-1:] == [Origin.LAYER]:
        raise Unsettled(
            f"the scores of {rows.title} come from {Origin.LAYER.value}",
            "pass `sigmoid` for logits, or insist with `layout`",
        )


def _input_size(rows: _Rows, layout: Layout, stated: Size | None, maps: Output | None) -> Size | None:
    if stated:
        if layout is Layout.YOLOX and rows.anchors not in (None, count := count_cells(stated)):
            raise Unsettled(
                f"a YOLOX for {stated[0]}x{stated[1]} pictures has {count} anchors, not {rows.anchors}",
                "pass another `layout` or `input_size`",
            )
        return stated
    sizes = sizes_with(rows.anchors or 0, layout.anchors_per_cell) if layout.is_yolo else []
    if layout is Layout.YOLOX and len(sizes) != 1:
        fitting = " or ".join(f"{width}x{height}" for width, height in sizes)
        raise Unsettled(
            f"{rows.title} does not show the size of the model's input" + f" ({fitting})" * bool(sizes),
            "pass `input_size`",
        )
    if len(sizes) > 1 and maps and (height := maps.extent(2)) and (width := maps.extent(3)):
        sizes = [size for size in sizes if size[0] * height == size[1] * width]
    elif len(sizes) > 1:
        sizes = rows.sizes_shown(layout.anchors_per_cell)
    return sizes[0] if len(sizes) == 1 else None


def describe_rows(outputs: Mapping[str, Output], roles: dict[Role, str], stated: Stated) -> Head:
    rows = _Rows(roles["rows"], outputs[roles["rows"]], stated)
    maps = outputs[roles["prototypes"]] if "prototypes" in roles else None
    layout = stated.layout or _layout(rows, stated.input_size)
    if rows.width is not None and rows.width <= layout.first_class:
        raise ValueError(f"as a {layout.value} head, {rows.title} has no class")
    size = _input_size(rows, layout, stated.input_size, maps)
    extras = _extras(rows, layout, stated, maps)
    classes = stated.num_classes
    if (
        rows.width
        and not layout.is_labelled
        and (classes := rows.width - layout.first_class - extras.width) < 1
    ):
        raise Unsettled(f"as a {extras.task.value} head, {rows.title} has no class", NAME_THE_TASK)
    unit = BoxUnit.FRACTIONS if layout.is_detr else BoxUnit.PIXELS if layout is Layout.YOLOX else None
    head = Head(
        layout,
        roles if extras.task is Task.SEGMENT else {"rows": roles["rows"]},
        classes=classes,
        task=extras.task,
        extras=extras.width,
        keypoint_shape=extras.keypoint_shape,
        channels_first=rows.channels_first,
        centered=not layout.is_labelled or stated.box_format == "center" or extras.task is Task.OBB,
        sigmoid=stated.sigmoid,
        box_unit=stated.box_unit or unit,
        input_size=size,
        exporter=stated.exporter,
    )
    _expect_scores(rows, head, stated)
    return head
