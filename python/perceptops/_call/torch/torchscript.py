"""Plugin nodes for the ONNX exporter that is built on TorchScript (`dynamo=False`).

`g` is that exporter's graph, and tensors are its values.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch

from perceptops import _native
from perceptops._call.library import output_shapes
from perceptops._call.torch.nodes import node_call, refuse_float64
from perceptops._call.torch.rules import RULES
from perceptops._call.torch.schema import as_results, op_name, split_arguments

_OLDEST_OPSET = 11
_ONNX_FLOAT32 = 1


def register(operator: _native.Operator) -> None:
    def symbolic(g: Any, *arguments: Any) -> Any:
        attributes, inputs = split_arguments(operator, [_unpacked(value) for value in arguments])
        attributes = {name: _constant(value) for name, value in attributes.items()}
        _, given = split_arguments(operator, [_unpacked(value) for value in g.original_node.inputs()])
        refuse_float64(operator, [None if value is None else value.type().dtype() for value in given])
        inputs = [_without_float64(g, value) for value in inputs]
        traced = [output.type() for output in g.original_node.outputs()]
        write_node = partial(_node, g, operator, traced[0].dtype())
        export = RULES[operator.name].export_torchscript
        outputs = export(g, write_node, attributes, inputs) if export else write_node(attributes, inputs)
        shapes = _shapes(operator, attributes, inputs) or [[None] * kind.dim() for kind in traced]
        for output, kind, shape in zip(outputs, traced, shapes, strict=True):
            output.setType(kind.with_sizes(shape))
        return as_results(outputs)

    if hasattr(torch.onnx, "register_custom_op_symbolic"):
        torch.onnx.register_custom_op_symbolic(f"perceptops::{op_name(operator)}", symbolic, _OLDEST_OPSET)


def _unpacked(value: Any) -> Any:
    if value.node().kind() == "prim::ListConstruct":
        return list(value.node().inputs())
    return None if value.node().mustBeNone() else value


def _constant(value: Any) -> Any:
    if isinstance(value, list):
        return [_constant(item) for item in value]
    node = value.node()
    return node.s("value") if node.kindOf("value") == "s" else node.t("value").tolist()


def _without_float64(g: Any, value: Any) -> Any:
    """This exporter turns some float32 arithmetic with traced sizes into float64."""
    if value is None or value.type().dtype() != torch.float64:
        return value
    return g.op("Cast", value, to_i=_ONNX_FLOAT32)


def _shapes(operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any]) -> list[Any] | None:
    """The outputs' sizes, with None for a dynamic one. Nothing if the exporter has lost an input's rank."""
    sizes = [None if value is None else value.type().varyingSizes() for value in inputs]
    if any(value is not None and shape is None for value, shape in zip(inputs, sizes, strict=True)):
        return None
    # NaN stands for a dynamic size, as sums and products of it stay NaN.
    shapes = [None if shape is None else [math.nan if n is None else n for n in shape] for shape in sizes]
    outputs = output_shapes(operator.name, attributes, shapes)
    return [[size if isinstance(size, int) else None for size in shape] for shape in outputs]


def _node(
    g: Any, operator: _native.Operator, dtype: torch.dtype, attributes: dict[str, Any], inputs: list[Any]
) -> list[Any]:
    call = node_call(operator, attributes, inputs, dtype)
    suffixes = {int: "i", float: "f", str: "s"}
    typed = {
        f"{name}_{suffixes[type(value[0] if isinstance(value, list) else value)]}": value
        for name, value in call.attributes.items()
    }
    outputs = g.op(call.op_type, *call.inputs, outputs=call.output_count, **typed)
    return [outputs] if call.output_count == 1 else list(outputs)
