"""Follows values through the graph, to see what computes each column of an output."""

import onnx_ir as ir

from perceptops._detection.head import Origin, Span
from perceptops.onnx._model.graphs import attribute_of, extents_of, is_standard

_KEEP_EACH_VALUE = ("Identity", "Cast", "QuantizeLinear", "DequantizeLinear")
_PICK_VALUES = (
    *_KEEP_EACH_VALUE,
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Split", "Slice", "Expand", "Tile"),
    *("Gather", "GatherElements", "GatherND", "ReduceMax"),
)
_ORIGINS = {"Sigmoid": Origin.SIGMOID, "Softmax": Origin.SOFTMAX, "ArgMax": Origin.CLASS_NUMBER}
_ORIGINS |= dict.fromkeys(("Conv", "Gemm", "MatMul"), Origin.LAYER)
# Heads are put together in a dozen steps. The limit bounds the search in a graph that is nothing like one.
_MOST_STEPS = 24


def _origin(value: ir.Value | None, steps: int) -> Origin:
    """That of all the values."""
    node = value.producer() if value else None
    if node is None or not steps or is_standard(node, "Constant"):
        return Origin.UNKNOWN
    if is_standard(node, *_ORIGINS):
        return _ORIGINS[node.op_type]
    if is_standard(node, *_PICK_VALUES):
        return _origin(node.inputs[0], steps - 1)
    if is_standard(node, "Concat", "Mul", "Add"):
        origins = {_origin(one, steps // 2) for one in node.inputs}
        if node.op_type == "Add":  # A bias.
            return Origin.LAYER if origins == {Origin.LAYER, Origin.UNKNOWN} else Origin.OTHER
        if origins == {Origin.SIGMOID} or (node.op_type == "Concat" and len(origins) == 1):
            return origins.pop()
    return Origin.OTHER


def _axis_before_reshape(source: ir.Value, value: ir.Value, axis: int) -> int | None:
    """Heads flatten their grids, and leave the second axis or the last as it is."""
    before, after = extents_of(source), extents_of(value)
    if not before or not after or len(before) < 2:
        return None
    same = len(before) - 1 if axis == len(after) - 1 else 1 if axis == 1 else None
    return same if same is not None and isinstance(after[axis], int) and before[same] == after[axis] else None


def spans_of(value: ir.Value, axis: int, rank: int, steps: int = _MOST_STEPS) -> list[Span]:
    """The origins along an axis of a value of this rank."""
    node = value.producer()
    sources = [one for one in node.inputs if one is not None] if node and steps else []
    if node and sources:
        if is_standard(node, *_KEEP_EACH_VALUE):
            return spans_of(sources[0], axis, rank, steps - 1)
        if is_standard(node, "Transpose"):
            return spans_of(sources[0], attribute_of(node, "perm", range(rank)[::-1])[axis], rank, steps - 1)
        if is_standard(node, "Concat"):
            joined = sources if attribute_of(node, "axis") % rank == axis else sources[:1]
            return [span for source in joined for span in spans_of(source, axis, rank, steps - 1)]
        if (
            is_standard(node, "Reshape")
            and (same := _axis_before_reshape(sources[0], value, axis)) is not None
        ):
            return spans_of(sources[0], same, len(extents_of(sources[0]) or ()), steps - 1)
    extents = extents_of(value)
    width = extents[axis] if extents and len(extents) == rank else None
    return [Span(_origin(value, _MOST_STEPS), width if isinstance(width, int) else None)]


def feeds_a_convolution(value: ir.Value, steps: int = _MOST_STEPS) -> bool:
    """Whether a convolution reads these values as they are, with no arithmetic before it."""
    return any(
        is_standard(node, "Conv")
        or (
            steps > 0
            and is_standard(node, *_PICK_VALUES)
            and feeds_a_convolution(node.outputs[0], steps // 2)
        )
        for node in value.consumers()
    )
