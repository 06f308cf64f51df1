"""Plugin nodes for the ONNX exporter that is built on torch.export."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from perceptops import _native
from perceptops._call.library import first_of
from perceptops._call.torch import private
from perceptops._call.torch.nodes import node_call, refuse_float64
from perceptops._call.torch.rules import RULES
from perceptops._call.torch.schema import DTYPES, views_of


def is_exporting(inputs: list[Any]) -> bool:
    """The exporter's flag holds for the whole process, so tensors with content are still computed."""
    first = first_of(inputs)
    if type(first) is torch.Tensor:  # spares eager calls the slower tests
        return False
    return torch.onnx.is_in_onnx_export() and bool(private.is_fake(first))


@private.constant_when_compiled
def writes_onnx() -> bool:
    """Whether either exporter is tracing. One falls back on dynamo, which is told to call this for real."""
    return (torch.compiler.is_exporting() or private.is_tracing()) and torch.onnx.is_in_onnx_export()


def as_nodes(operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any]) -> list[torch.Tensor]:
    refuse_float64(operator, [None if x is None else x.dtype for x in inputs])
    export = RULES[operator.name].export
    write_node = partial(_as_node, operator)
    return export(write_node, attributes, inputs) if export else write_node(attributes, inputs)


def _as_node(operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any]) -> list[torch.Tensor]:
    outputs = _native.describe(operator.name, attributes, views_of(inputs))
    first = first_of(inputs)
    call = node_call(operator, attributes, inputs, first.dtype)
    outputs = outputs[: call.output_count]
    results = torch.onnx.ops.symbolic_multi_out(
        call.op_type,
        call.inputs,
        call.attributes,
        dtypes=[DTYPES[dtype] for dtype, _ in outputs],
        shapes=[shape for _, shape in outputs],
        version=1,
    )
    return [result.to(first.device) for result in results]  # torch makes them on the CPU
