"""Puts our NMS in the place of ONNX's NonMaxSuppression."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, isfinite

import numpy as np
import onnx_ir as ir

from perceptops.onnx._model.builder import END, Builder
from perceptops.onnx._model.graphs import attribute_of, input_at, is_standard
from perceptops.onnx._model.plugins import NAMESPACE, OUR_PLUGIN
from perceptops.onnx._report import Left
from perceptops.onnx._shapes import Facts
from perceptops.onnx._shapes.extents import is_fixed, product

_NODE = "PerceptopsOnnxNMS"
_LIMIT, _IOU, _SCORE = 2, 3, 4  # Among ONNX's inputs.
_FIRST_WITH_GATHER_ND = 11
# Searching this many padded indices takes about as long as first cutting them to the longest class.
_FEW_INDICES = 1 << 14


@dataclass(frozen=True)
class Suppression:
    node: ir.Node
    limit: int
    room: int | None  # For each class's anchors in our output. None is room for all.
    is_small: bool
    thresholds: tuple[float, float] | None  # Score and IoU, where the file fixes both.

    @property
    def summary(self) -> str:
        return _NODE

    def write(self, builder_before: Callable[[ir.Node], Builder]) -> dict[ir.Value, ir.Value]:
        builder = builder_before(self.node)
        score, iou = self.thresholds or (-inf, None)
        count, indices = builder.node(
            NAMESPACE,
            _NODE,
            [*self.node.inputs[:2], *([] if self.thresholds else [self._join_thresholds(builder)])],
            2,
            max_output_boxes_per_class=self.room or 0,
            score_threshold=score if isfinite(score) else None,
            iou_threshold=iou,
            center_point_box=attribute_of(self.node, "center_point_box", 0),
            **OUR_PLUGIN,
        ).outputs
        if self.room is None and self.limit < END:
            indices = builder.slice(indices, 2, 0, self.limit)
        if not self.is_small:
            longest = builder.add("Reshape", [builder.add("ReduceMax", [count]), builder.integers(-1)])
            end = builder.cast(longest, ir.DataType.INT64)
            indices = builder.add("Slice", [indices, builder.integers(0), end, builder.integers(2)])
        return {self.node.outputs[0]: _rows_of(indices, builder)}

    def _join_thresholds(self, builder: Builder) -> ir.Value:
        parts = [
            builder.constant(np.array([absent], np.float32))
            if (given := input_at(self.node, position)) is None
            else builder.add("Reshape", [given, builder.integers(1)])
            for position, absent in ((_SCORE, -inf), (_IOU, 0))
        ]
        return builder.add("Concat", parts, axis=0)


def _rows_of(indices: ir.Value, builder: Builder) -> ir.Value:
    """ONNX's (image, class, anchor), from each class's anchors padded with -1."""
    kept = builder.add("Greater", [indices, builder.integers(-1)])
    places = builder.transpose(builder.add("NonZero", [kept]), 1, 0)
    if builder.opset >= _FIRST_WITH_GATHER_ND:
        anchors = builder.add("GatherND", [indices, places])
    else:  # TensorRT lacks Compress.
        anchors = builder.add("Compress", [indices, builder.add("Reshape", [kept, builder.integers(-1)])])
    column = builder.add("Reshape", [anchors, builder.integers(-1, 1)])
    return builder.add("Concat", [builder.slice(places, 1, 0, 2), column], axis=1)


def is_suppression(node: ir.Node) -> bool:
    return is_standard(node, "NonMaxSuppression") and len(node.inputs) >= 2


def read_suppression(node: ir.Node, facts: Facts) -> Suppression:
    def number(position: int, absent: float) -> float | None:
        return absent if input_at(node, position) is None else facts.number(node.inputs[position])

    limit, iou, score = number(_LIMIT, 0), number(_IOU, 0.0), number(_SCORE, -inf)
    if limit is None:
        raise Left("its limit of boxes is not a constant, and without one ours could be slower")
    if limit <= 0:
        raise Left(f"its limit of boxes is {limit}, so it keeps none")
    if iou is not None and not 0 <= iou <= 1:
        raise Left(f"its IoU threshold, {iou}, is not from 0 to 1")
    if score is not None and input_at(node, _SCORE) is not None and not isfinite(score):
        raise Left(f"its score threshold is {score}")
    scores = facts.of(node.inputs[1]).shape or ()
    room: int | None = None if limit > _FEW_INDICES else int(limit)
    if scores and is_fixed(scores[-1]):
        room = min(int(limit), scores[-1]) or None
    size = product([*scores[:-1], room]) if room and scores else None
    is_small = isinstance(size, int) and size <= _FEW_INDICES
    thresholds = None if score is None or iou is None else (float(score), float(iou))
    return Suppression(node, int(limit), room, is_small, thresholds)
