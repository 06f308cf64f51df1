"""Puts our NMS in the place of ONNX's NonMaxSuppression."""

from dataclasses import dataclass
from math import inf, isfinite

import numpy as np
import onnx_ir as ir

from perceptops.onnx._model.builder import END, Builder, declare
from perceptops.onnx._model.graphs import attribute_of, input_at, is_standard
from perceptops.onnx._model.plugins import NAMESPACE, OUR_PLUGIN
from perceptops.onnx._passes import BuilderBefore, Replace
from perceptops.onnx._report import Left
from perceptops.onnx._shapes.extents import is_fixed
from perceptops.onnx._shapes.fact import Shape

_NODE = "PerceptopsOnnxNMS"
_LIMIT, _IOU, _SCORE = 2, 3, 4  # Among ONNX's inputs.
_FIRST_WITH_GATHER_ND = 11  # The same opset renamed Scatter to ScatterElements.
_LARGEST_ROOM = 1 << 14  # A larger limit stands for none: the output then has room for all anchors.

# Our output is padded, and the nodes after it search the padding too. On a CPU that has to be won back. A
# score threshold may leave no candidate, and then only our faster search of the scores can do so.
_FEWEST_SEARCHED_ANCHORS = 8000
_FEWEST_SEARCHED_SCORES = 100000
_ANCHORS_FOR_EACH_PLACE = 16
# Without a threshold every anchor is a candidate.
_FEWEST_CANDIDATES = 256
_MOST_SPARE_PLACES = 2048


@dataclass(frozen=True)
class Suppression:
    node: ir.Node
    scores: Shape  # Images, classes and anchors, each None if nothing is known of it.
    limit: int
    thresholds: tuple[float, float] | None  # Score and IoU, where the file fixes both.

    @property
    def summary(self) -> str:
        return _NODE

    @property
    def room(self) -> int:
        """For each class's anchors in our output, where 0 is room for all."""
        if is_fixed(self.scores[2]):
            return int(min(self.limit, self.scores[2]))
        return self.limit if self.limit <= _LARGEST_ROOM else 0

    def write(self, builder_before: BuilderBefore) -> dict[ir.Value, ir.Value]:
        builder = builder_before(self.node)
        score, iou = self.thresholds or (-inf, None)
        count, indices = builder.node(
            NAMESPACE,
            _NODE,
            [*self.node.inputs[:2], *([] if self.thresholds else [self._join_thresholds(builder)])],
            2,
            max_output_boxes_per_class=self.room,
            score_threshold=score if isfinite(score) else None,
            iou_threshold=iou,
            center_point_box=attribute_of(self.node, "center_point_box", 0),
            **OUR_PLUGIN,
        ).outputs
        declare(count, ir.DataType.INT32, 2)
        declare(indices, ir.DataType.INT64, 3)
        if not self.room and self.limit < END:
            indices = builder.slice(indices, 2, 0, self.limit)
        return {self.node.outputs[0]: _rows_of(indices, builder)}

    def _join_thresholds(self, builder: Builder) -> ir.Value:
        """A quantiser would round the thresholds if they passed a Reshape or a Concat."""
        scatter = "ScatterElements" if builder.opset >= _FIRST_WITH_GATHER_ND else "Scatter"
        joined = builder.constant(np.array([-inf, 0], np.float32))
        for place, position in enumerate((_SCORE, _IOU)):
            if (given := input_at(self.node, position)) is not None:
                row = builder.add("Expand", [given, builder.integers(1)])
                joined = builder.add(scatter, [joined, builder.integers(place), row])
        return joined


def _rows_of(indices: ir.Value, builder: Builder) -> ir.Value:
    """ONNX's (image, class, anchor), from each class's anchors padded with -1.

    NonZero alone decides the number of rows. TensorRT may refuse a plugin's count as the source of a shape.
    """
    kept = builder.add("Greater", [indices, builder.integers(-1)])
    places = builder.transpose(builder.add("NonZero", [kept]), 1, 0)
    if builder.opset >= _FIRST_WITH_GATHER_ND:
        anchors = builder.add("GatherND", [indices, places])
    else:
        flat, is_kept = (builder.add("Reshape", [one, builder.integers(-1)]) for one in (indices, kept))
        anchors = builder.add("Gather", [flat, builder.add("NonZero", [is_kept])])
    column = builder.add("Reshape", [anchors, builder.integers(-1, 1)])
    return builder.add("Concat", [builder.slice(places, 1, 0, 2), column], axis=1)


class ReplaceSuppressionForGpu(Replace):
    """Wherever ours gives the same rows. ONNX Runtime's own waits for the GPU several times in each class."""

    def concerns(self, node: ir.Node) -> bool:
        return is_standard(node, "NonMaxSuppression") and len(node.inputs) >= 2

    def read(self, node: ir.Node) -> Suppression:
        def number(position: int, absent: float) -> float | None:
            return absent if input_at(node, position) is None else self.facts.number(node.inputs[position])

        limit, iou, score = number(_LIMIT, 0), number(_IOU, 0.0), number(_SCORE, -inf)
        if limit is None:
            raise Left("its limit of boxes is not a constant, and without one ours could be slower")
        if limit <= 0:
            raise Left(f"its limit of boxes is {limit}, so it keeps none")
        if iou is not None and not 0 <= iou <= 1:
            raise Left(f"its IoU threshold, {iou}, is not from 0 to 1")
        if score is not None and input_at(node, _SCORE) is not None and not isfinite(score):
            raise Left(f"its score threshold is {score}")
        shape = self.facts.of(node.inputs[1]).shape or ()
        thresholds = None if score is None or iou is None else (float(score), float(iou))
        return Suppression(node, shape if len(shape) == 3 else (None,) * 3, int(limit), thresholds)


class ReplaceSuppression(ReplaceSuppressionForGpu):
    """Only where ours also gains on a CPU, however many of the anchors are candidates."""

    def read(self, node: ir.Node) -> Suppression:
        found = super().read(node)
        images, classes, anchors = (extent if is_fixed(extent) else None for extent in found.scores)
        if input_at(node, _SCORE) is not None:
            enough = max(_FEWEST_SEARCHED_ANCHORS, _ANCHORS_FOR_EACH_PLACE * found.room)
            scores = (images or 1) * (classes or 1) * (anchors or 0)
            gains = (anchors or 0) >= enough and scores >= _FEWEST_SEARCHED_SCORES
        elif anchors is not None:
            gains = anchors >= _FEWEST_CANDIDATES
        else:
            gains = (classes or _MOST_SPARE_PLACES) * found.room <= _MOST_SPARE_PLACES
        if not gains:
            raise Left(
                "with few anchors for its limit, ours could be slower on a CPU; for a GPU, pass --device cuda"
            )
        return found
