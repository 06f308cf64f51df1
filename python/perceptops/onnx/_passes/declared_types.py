"""Mends models that take a plugin node's outputs for other types than its kernel gives.

Exporters trace a stub in the plugin's place. TensorRT converts to what the stub gave, and ONNX Runtime
refuses the model. Casts keep the declared types, so the model's outputs are the same in both.
"""

from collections import defaultdict

import onnx_ir as ir

from perceptops.onnx._model.builder import replace
from perceptops.onnx._model.graphs import opset_of, subgraphs_of, type_name
from perceptops.onnx._model.plugins import is_served
from perceptops.onnx._passes import BuilderBefore, Pass
from perceptops.onnx._report import Note
from perceptops.onnx._shapes.schemas import schema_of


class MendTypes(Pass):
    def concerns(self, node: ir.Node) -> bool:
        return is_served(node)

    def change(self, titles: dict[ir.Node, str], builder_before: BuilderBefore) -> bool:
        self._titles, self._builder = titles, builder_before
        self._mend(self.facts.model.graph, set())
        return bool(self.report.mended)

    def _mend(self, graph: ir.Graph, after_plugins: set[ir.Value]) -> None:
        for node in list(graph):
            sources = list(node.inputs)
            for _, subgraph in subgraphs_of(node):
                self._mend(subgraph, after_plugins)
                sources.extend(subgraph.outputs)
            if is_served(node) or after_plugins.intersection(sources):
                self._mend_inputs(node)
                self.facts.update(node)
                after_plugins.update([self._as_declared(node, value) for value in node.outputs])

    def _mend_inputs(self, node: ir.Node) -> None:
        """Inputs that must have one type get the widest among them."""
        schema = schema_of(node.domain, node.op_type, opset_of(self.facts.model))
        if schema is None or not schema.inputs:
            return
        groups: dict[str, list[tuple[int, ir.Value, ir.DataType]]] = defaultdict(list)
        for position, value in enumerate(node.inputs):
            formal = schema.inputs[min(position, len(schema.inputs) - 1)]
            if value is not None and formal.is_homogeneous and (dtype := self.facts.of(value).dtype):
                groups[formal.type_str].append((position, value, dtype))
        for constraint, members in groups.items():
            wanted = (
                ir.DataType.INT64
                if constraint == "tensor(int64)"
                else max((m[2] for m in members), key=_width)
            )
            for position, value, dtype in members:
                if dtype != wanted:
                    node.replace_input_with(position, self._builder(node).cast(value, wanted))
                    fault = f"it reads {value.name}, which is {type_name(dtype)}, as {type_name(wanted)}"
                    self.report.mended.append(Note(self._titles[node], fault))

    def _as_declared(self, node: ir.Node, value: ir.Value) -> ir.Value:
        actual, declared = self.facts.of(value).dtype, value.dtype
        if not actual or not declared or actual == declared:
            return value
        fault = f"its output {value.name} is declared {type_name(declared)}, but is {type_name(actual)}"
        self.report.mended.append(Note(self._titles[node], fault))
        converted = self._builder(node).cast(value, declared)
        cast = converted.producer()
        assert cast is not None
        node.append(cast)
        replace(value, converted)
        cast.replace_input_with(0, value)
        value.type = value.shape = None
        return converted


def _width(dtype: ir.DataType) -> tuple[bool, int]:
    return dtype.is_floating_point(), 0 if dtype.is_string() else dtype.bitwidth
