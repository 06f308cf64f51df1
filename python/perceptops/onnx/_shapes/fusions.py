"""The outputs of the nodes that ONNX Runtime's optimizer and quantisers write."""

from perceptops.onnx._model.graphs import attribute_of
from perceptops.onnx._shapes.fact import Fact, Operands, Shape, Unknown
from perceptops.onnx._shapes.shapes import SHAPE_RULES

_LIKE_THEIR_INPUT = (
    *("BiasGelu", "FastGelu", "Gelu", "QuickGelu", "LayerNormalization", "SkipLayerNormalization"),
    *("QuantizeLinear", "DequantizeLinear", "QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax"),
)
_PRODUCTS = ("FusedGemm", "FusedMatMul", "DynamicQuantizeMatMul", "MatMulIntegerToFloat")
_CHANGE_THE_TYPE = ("QuantizeLinear", "DequantizeLinear", "MatMulIntegerToFloat")


def fused_output(x: Operands, declared: Fact) -> Fact:
    """The first one. Before opset 17 the runtime writes its own LayerNormalization into ONNX's domain."""
    first, op_type = x.inputs[0], x.node.op_type
    if first is None or (x.node.domain != "com.microsoft" and op_type != "LayerNormalization"):
        raise Unknown
    return Fact(declared.dtype if op_type in _CHANGE_THE_TYPE else first.dtype, _shape_of(x))


def _shape_of(x: Operands) -> Shape:
    op_type = x.node.op_type
    if op_type in _LIKE_THEIR_INPUT:
        return x.shape()
    if op_type == "FusedConv":
        return tuple(SHAPE_RULES["Conv"](x)[0])
    if op_type in ("QLinearAdd", "QLinearMul"):
        rule, shapes = "Add", [x.shape(0), x.shape(3)]
    elif op_type in _PRODUCTS and not any(attribute_of(x.node, f"transBatch{side}") for side in "AB"):
        rule, shapes = "MatMul", [x.shape(0), x.shape(1)]
        for position, shape in enumerate(shapes):
            if attribute_of(x.node, f"trans{'AB'[position]}"):
                shapes[position] = (*shape[:-2], shape[-1], shape[-2])
    else:
        raise Unknown
    return tuple(SHAPE_RULES[rule](Operands(x.node, [Fact(shape=shape) for shape in shapes], x.opset))[0])
