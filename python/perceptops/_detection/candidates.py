"""Adds the nodes that turn a described head into the inputs of NMS."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from perceptops._detection.grids import grid_cells
from perceptops._detection.head import Head, Layout, Role, Size, Task
from perceptops.onnx._model.builder import END, Builder
from perceptops.onnx._model.graphs import Extents, extents_of


class Operand(NamedTuple):
    value: ir.Value
    dtype: ir.DataType
    shape: Extents


class Candidates(NamedTuple):
    boxes: Operand
    scores: Operand
    anchors: Operand | None = None
    labels: ir.Value | None = None
    extras: ir.Value | None = None
    are_logits: bool = False
    whole: ir.Value | None = None  # The head, if a node can read it as it is.


def _operand(value: ir.Value) -> Operand:
    shape = extents_of(value)
    if shape is None or not value.dtype:
        raise ValueError(f"the model does not state the type and rank of its output {value.name!r}")
    return Operand(value, value.dtype, shape)


def _labels(builder: Builder, numbers: ir.Value) -> ir.Value:
    return builder.cast(builder.add("Reshape", [numbers, builder.integers(0, -1)]), ir.DataType.INT32)


def _cell_anchors(builder: Builder, size: Size, dtype: ir.DataType) -> Operand:
    """NMS decodes YOLOX's offsets if each anchor is a square of one stride, centred on a cell's corner."""
    cells = grid_cells(size)
    strides = cells[:, 2:]
    squares = np.hstack([cells[:, :2] * strides, strides, strides])[None]
    return Operand(builder.constant(squares.astype(dtype.numpy())), dtype, list(squares.shape))


def _of_rows(head: Head, output: Operand, builder: Builder) -> Candidates:
    layout, dtype = head.layout, output.dtype
    extents = [output.shape[0], output.shape[2 if head.channels_first else 1]]
    rows = builder.transpose(output.value, 0, 2, 1) if head.channels_first else output.value
    end = -head.extras or END

    def scored(start: int, stop: int) -> ir.Value:
        values = builder.slice(rows, 2, start, stop)
        return builder.add("Sigmoid", [values]) if head.sigmoid and layout.has_objectness else values

    if layout.is_labelled or (layout is Layout.YOLOV7 and head.classes == 1):
        scores = Operand(scored(4, 5), dtype, [*extents, 1])
    else:
        classes = scored(layout.first_class, end)
        product = builder.add("Mul", [scored(4, 5), classes]) if layout.has_objectness else classes
        scores = Operand(product, dtype, [*extents, head.classes])
    boxes = Operand(builder.slice(rows, 2, 0, 4), dtype, [*extents, 4])
    extras = builder.slice(rows, 2, end) if head.extras else None
    if head.task is Task.OBB and extras:
        if layout.is_labelled or layout is Layout.YOLOX:
            raise ValueError(f"rotated boxes are not served in a {layout.value} head")
        boxes, extras = (
            Operand(builder.add("Concat", [boxes.value, extras], axis=2), dtype, [*extents, 5]),
            None,
        )
    return Candidates(
        boxes,
        scores,
        anchors=_cell_anchors(builder, head.input_size, dtype)
        if layout is Layout.YOLOX and head.input_size
        else None,
        labels=_labels(builder, builder.slice(rows, 2, 5, 6)) if layout.is_labelled else None,
        extras=extras,
        are_logits=head.sigmoid and not layout.has_objectness,
        whole=output.value if layout is Layout.YOLOV8 and (head.classes or not head.extras) else None,
    )


def _of_separate(head: Head, outputs: Mapping[Role, ir.Value], builder: Builder) -> Candidates:
    boxes, (value, dtype, shape) = _operand(outputs["boxes"]), _operand(outputs["scores"])
    if head.channels_first:
        value, shape = builder.transpose(value, 0, 2, 1), [shape[0], shape[2], shape[1]]
    if len(shape) == 2:
        value, shape = builder.add("Reshape", [value, builder.integers(0, 0, 1)]), [*shape, 1]
    if head.layout is Layout.DETR_SOFTMAX:
        value = builder.slice(builder.add("Softmax", [value], axis=2), 2, 0, -1)
        shape = [*shape[:2], head.classes]
    labels = _labels(builder, outputs["classes"]) if "classes" in outputs else None
    return Candidates(boxes, Operand(value, dtype, shape), labels=labels, are_logits=head.sigmoid)


def candidates_of(head: Head, outputs: Mapping[Role, ir.Value], builder: Builder) -> Candidates:
    if "rows" in outputs:
        return _of_rows(head, _operand(outputs["rows"]), builder)
    return _of_separate(head, outputs, builder)
