"""What a detector's file shows of its input and its head."""

from typing import NamedTuple

import onnx_ir as ir
from onnx_ir.passes import common

from perceptops._detection.head import Output, Size
from perceptops._detection.origins import spans_of
from perceptops.onnx._model.graphs import extents_of, real_inputs


class PictureInput(NamedTuple):
    value: ir.Value
    channels: int
    channels_last: bool
    size: Size | None  # None if the model takes any.


def picture_input(graph: ir.Graph) -> PictureInput | None:
    for value in real_inputs(graph):
        match extents_of(value):
            case [_, 1 | 3 as channels, height, width]:
                channels_last = False
            case [_, height, width, 1 | 3 as channels]:
                channels_last = True
            case [_, channels, height, width] if not isinstance(channels, int):
                channels, channels_last = 3, False
            case _:
                continue
        size = (width, height) if isinstance(width, int) and isinstance(height, int) else None
        return PictureInput(value, int(channels), channels_last, size)
    return None


def outputs_of(model: ir.Model) -> dict[str, Output]:
    """Declares as much of the outputs' types and shapes as ONNX can infer, and traces their values."""
    inferred = common.ShapeInferencePass(check_type=False, strict_mode=False)(model.clone()).model
    outputs = {}
    for value, known in zip(model.graph.outputs, inferred.graph.outputs, strict=True):
        value.type, value.shape = known.type, known.shape
        shape = extents_of(known) or []
        spans = [spans_of(known, axis, len(shape)) for axis in range(len(shape))]
        is_integer = known.dtype is not None and known.dtype.is_integer()
        outputs[str(value.name)] = Output(shape, spans=spans, is_integer=is_integer)
    return outputs
