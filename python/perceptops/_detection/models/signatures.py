"""What a detector's file shows of its input and its head."""

from typing import NamedTuple

import onnx_ir as ir
from onnx_ir.passes import common

from perceptops._detection.head import Output, Size
from perceptops._detection.models.origins import spans_of
from perceptops.onnx._model.graphs import extents_of, real_inputs, type_name

# What a model may take beside the picture.
MASK = "pixel_mask"  # Of transformers: 1 where the input holds the picture.
BOX_UNIT = "orig_target_sizes"  # Of RT-DETR's own exporter: the width and height that boxes are scaled to.
SCALE = "scale_factor"  # Of PaddleDetection: what boxes are divided by, y first.
EXTENT = "im_shape"  # Of PaddleDetection: the height and width of the picture in the input.
OTHER_INPUTS = (MASK, BOX_UNIT, SCALE, EXTENT)


class PictureInput(NamedTuple):
    value: ir.Value
    batch: int | None  # None if the model takes any.
    has_batch: bool
    channels: int
    channels_last: bool
    size: Size | None  # None if the model takes any.


def picture_input(graph: ir.Graph) -> PictureInput | None:
    for value in sorted(real_inputs(graph), key=lambda value: len(value.shape or ()) != 4):
        extents = extents_of(value) or []
        if value.name in OTHER_INPUTS or len(extents) not in (3, 4):
            continue
        if len(extents) == 3 and 3 not in (
            extents[0],
            extents[2],
        ):  # Without a batch axis, only colour is clear.
            continue
        batch = extents[0] if len(extents) == 4 else 1
        match extents[-3:]:
            case [1 | 3 as channels, height, width]:
                channels_last = False
            case [height, width, 1 | 3 as channels]:
                channels_last = True
            case [channels, height, width] if not isinstance(channels, int):
                channels, channels_last = 3, False
            case _:
                continue
        size = (width, height) if isinstance(width, int) and isinstance(height, int) else None
        fixed = batch if isinstance(batch, int) else None
        return PictureInput(value, fixed, len(extents) == 4, int(channels), channels_last, size)
    return None


def type_of(value: ir.Value) -> str:
    return type_name(value.dtype) if value.dtype else "float32"


def outputs_of(model: ir.Model) -> dict[str, Output]:
    """Declares as much of the outputs' types and shapes as ONNX can infer, and traces their values."""
    inferred = common.ShapeInferencePass(check_type=False, strict_mode=False)(model.clone()).model
    outputs = {}
    for value, known in zip(model.graph.outputs, inferred.graph.outputs, strict=True):
        value.type, value.shape = known.type, known.shape
        shape = extents_of(known) or []
        spans = [spans_of(known, axis, len(shape)) for axis in range(len(shape))]
        outputs[str(value.name)] = Output(shape, type_of(known), spans=spans)
    return outputs
