"""Decodes a described head into the inputs of NMS."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from perceptops._detection.decoding.steps import END, INT32, Steps
from perceptops._detection.head import Head, Layout, Role, Size, Task
from perceptops._detection.heads.grids import grid_cells


class Operand(NamedTuple):
    value: Any  # A model's value, or an array.
    dtype: str
    shape: Sequence[int | str | None]


class Candidates(NamedTuple):
    boxes: Operand  # In the head's form and unit; with the angle if they are rotated.
    scores: Operand
    anchors: Operand | None = None
    labels: Any = None  # [B,A], where the scores have one column.
    extras: Any = None  # [B,A,E]
    are_logits: bool = False
    whole: Any = None  # The head, if a node can read it as it is.


def _labels(steps: Steps, numbers: Any) -> Any:
    return steps.add("Cast", [steps.add("Reshape", [numbers, steps.integers(0, -1)])], to=INT32)


def _cell_anchors(steps: Steps, size: Size, dtype: str) -> Operand:
    """NMS decodes YOLOX's offsets if each anchor is a square of one stride, centred on a cell's corner."""
    cells = grid_cells(size)
    strides = cells[:, 2:]
    squares = np.hstack([cells[:, :2] * strides, strides, strides])[None]
    return Operand(steps.constant(squares.astype(dtype)), dtype, squares.shape)


def _of_rows(head: Head, output: Operand, steps: Steps) -> Candidates:
    layout, dtype, first = head.layout, output.dtype, head.layout.first_class
    extents = [output.shape[0], output.shape[2 if head.channels_first else 1]]
    classes = 1 if layout.is_labelled else head.classes
    end = first + classes if classes else -head.extras or END
    if classes and not isinstance(output.shape[1 if head.channels_first else 2], int):
        # The file leaves the width open. This makes a run fail where it is not what the metadata implies.
        shape = (0, end + head.extras, 0) if head.channels_first else (0, 0, end + head.extras)
        output = output._replace(value=steps.add("Reshape", [output.value, steps.integers(*shape)]))

    def part(start: int, stop: int) -> Any:
        values = steps.slice(output.value, 1 if head.channels_first else 2, start, stop)
        return steps.transpose(values, 0, 2, 1) if head.channels_first else values

    def scored(start: int, stop: int) -> Any:
        values = part(start, stop)
        return steps.add("Sigmoid", [values]) if head.sigmoid and layout.has_objectness else values

    if layout.is_labelled or (layout is Layout.YOLOV7 and classes == 1):
        scores = scored(4, 5)
    elif layout.has_objectness:
        scores = steps.add("Mul", [scored(4, 5), scored(first, end)])
    else:
        scores = scored(first, end)
    boxes, extras = Operand(part(0, 4), dtype, [*extents, 4]), part(end, END) if head.extras else None
    if head.task is Task.OBB:
        if layout.is_labelled or layout is Layout.YOLOX:
            raise ValueError(f"rotated boxes are not served in a {layout.value} head")
        boxes, extras = (
            Operand(steps.add("Concat", [boxes.value, extras], axis=2), dtype, [*extents, 5]),
            None,
        )
    return Candidates(
        boxes,
        Operand(scores, dtype, [*extents, classes]),
        anchors=_cell_anchors(steps, head.input_size, dtype)
        if layout is Layout.YOLOX and head.input_size
        else None,
        labels=_labels(steps, part(5, 6)) if layout.is_labelled else None,
        extras=extras,
        are_logits=head.sigmoid and not layout.has_objectness,
        whole=output.value if layout is Layout.YOLOV8 and (classes or not head.extras) else None,
    )


def _with_batch(steps: Steps, operand: Operand, width: int | None) -> Operand:
    if not width:
        raise ValueError("this head is not served: it has neither a batch axis nor a fixed number of classes")
    value = steps.add("Reshape", [operand.value, steps.integers(1, -1, width)])
    return Operand(value, operand.dtype, [1, operand.shape[0], width])


def _of_separate(head: Head, outputs: Mapping[Role, Operand], steps: Steps) -> Candidates:
    boxes, scores, numbers = outputs["boxes"], outputs["scores"], outputs.get("classes")
    if len(boxes.shape) == 2:
        width = 1 if numbers else head.classes and head.classes + (head.layout is Layout.DETR_SOFTMAX)
        boxes, scores = _with_batch(steps, boxes, 4), _with_batch(steps, scores, width)
        numbers = numbers and _with_batch(steps, numbers, 1)
    value, dtype, shape = scores
    if head.channels_first:
        value, shape = steps.transpose(value, 0, 2, 1), [shape[0], shape[2], shape[1]]
    if len(shape) == 2:
        value, shape = steps.add("Reshape", [value, steps.integers(0, 0, 1)]), [*shape, 1]
    if head.layout is Layout.DETR_SOFTMAX:
        value = steps.slice(steps.add("Softmax", [value], axis=2), 2, 0, -1)
        shape = [*shape[:2], head.classes]
    labels = _labels(steps, numbers.value) if numbers else None
    return Candidates(
        boxes, Operand(value, dtype, shape), outputs.get("anchors"), labels, are_logits=head.sigmoid
    )


def candidates_of(head: Head, outputs: Mapping[Role, Operand], steps: Steps) -> Candidates:
    return _of_rows(head, outputs["rows"], steps) if "rows" in outputs else _of_separate(head, outputs, steps)


def mask_logits(probabilities: Operand, steps: Steps) -> Any:
    """[N,1,H,W] as maps that are positive inside a mask."""
    return steps.add("Sub", [probabilities.value, steps.constant(np.array(0.5, probabilities.dtype))])
