"""Gives the nodes for pictures and masks types that a TensorRT plugin can have, which uint8 and bool are not.

Casts around each node keep the model's types and results.
"""

from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from perceptops._operators import NODES
from perceptops.onnx._model.graphs import attribute_of
from perceptops.onnx._passes import BuilderBefore, Replace

_LETTERBOX = "PerceptopsLetterbox"
_MASKS = ("PerceptopsInstanceMasks", "PerceptopsPrototypeMasks")
_ONE_BYTE = {"uint8": ir.DataType.UINT8, "bool": ir.DataType.BOOL}


@dataclass(frozen=True)
class _InHalves:
    node: ir.Node
    casts_input: bool
    output_type: ir.DataType | None
    """What the first output is cast back to, if it changes."""

    summary = "it has float16 in place of uint8 or bool, which TensorRT's plugins cannot have"

    def write(self, builder_before: BuilderBefore) -> dict[ir.Value, ir.Value]:
        old, builder = self.node, builder_before(self.node)
        first, *others = old.inputs
        assert first is not None
        if self.casts_input:
            first = builder.cast(first, ir.DataType.FLOAT16)
        attributes: dict[str, Any] = dict(old.attributes)
        if self.output_type:
            attributes["dtype"] = _types_of(old).index("float16")
            if old.op_type == _LETTERBOX:
                attributes |= {"mean": [0.0], "std": [1.0]}
        outputs = list(
            builder.node(old.domain, old.op_type, [first, *others], len(old.outputs), **attributes).outputs
        )
        if self.output_type:
            outputs[0] = builder.cast(outputs[0], self.output_type)
        return dict(zip(old.outputs, outputs, strict=True))


def _types_of(node: ir.Node) -> list[str]:
    return next(list(spec.choices) for spec in NODES[node.op_type].attributes if spec.name == "dtype")


class AvoidBytes(Replace):
    def concerns(self, node: ir.Node) -> bool:
        return node.op_type in (_LETTERBOX, *_MASKS) and bool(node.inputs) and node.inputs[0] is not None

    def read(self, node: ir.Node) -> _InHalves | None:
        first = node.inputs[0]
        assert first is not None
        casts_input = node.op_type == _LETTERBOX and self.facts.of(first).dtype != ir.DataType.FLOAT16
        chosen = attribute_of(node, "dtype") or 0
        output_type = next(
            (_ONE_BYTE.get(name) for i, name in enumerate(_types_of(node)) if i == chosen), None
        )
        return _InHalves(node, casts_input, output_type) if casts_input or output_type else None
