"""The outputs of the nodes that ONNX Runtime's optimizer writes, which no schema of ONNX's describes."""

from perceptops.onnx._model.graphs import attribute_of
from perceptops.onnx._shapes.fact import Fact, Operands, Unknown
from perceptops.onnx._shapes.shapes import SHAPE_RULES

_LIKE_THEIR_INPUT = ("BiasGelu", "FastGelu", "Gelu", "QuickGelu", "SkipLayerNormalization")


def fused_output(x: Operands) -> Fact:
    """The first one."""
    first, op_type = x.inputs[0], x.node.op_type
    if first is None or first.dtype is None or x.node.domain != "com.microsoft":
        raise Unknown
    if op_type in _LIKE_THEIR_INPUT:
        return Fact(first.dtype, x.shape())
    if op_type == "FusedConv":
        return Fact(first.dtype, tuple(SHAPE_RULES["Conv"](x)[0]))
    if op_type not in ("FusedGemm", "FusedMatMul") or any(
        attribute_of(x.node, f"transBatch{side}") for side in "AB"
    ):
        raise Unknown
    shapes = [
        (*shape[:-2], shape[-1], shape[-2]) if attribute_of(x.node, f"trans{side}") else shape
        for side, shape in zip("AB", (x.shape(0), x.shape(1)), strict=True)
    ]
    product = Operands(x.node, [Fact(first.dtype, shape) for shape in shapes], x.opset)
    return Fact(first.dtype, tuple(SHAPE_RULES["MatMul"](product)[0]))
