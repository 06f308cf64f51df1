"""Mends models that take a plugin node's outputs for other types than its kernel gives.

Exporters trace a stub in the plugin's place. TensorRT converts to what the stub gave, and ONNX Runtime
refuses the model. Casts keep the declared types, so the model's outputs are the same in both.
"""

from collections import defaultdict

import onnx_ir as ir

from perceptops.onnx._model.builder import Builder, FreshNames, replace
from perceptops.onnx._model.graphs import inline_functions, opset_of, subgraphs_of, titles_of, type_name
from perceptops.onnx._model.plugins import is_served
from perceptops.onnx._report import Note
from perceptops.onnx._shapes import Facts
from perceptops.onnx._shapes.schemas import schema_of


def mend_types(model: ir.Model) -> list[Note]:
    """Gives each node that it mended, and what was wrong there."""
    inline_functions(model, is_served)
    if not any(map(is_served, model.graph.all_nodes())):
        return []
    mender = _Mender(model)
    mender.mend(model.graph)
    return mender.faults


class _Mender:
    def __init__(self, model: ir.Model) -> None:
        self.faults: list[Note] = []
        self._model = model
        self._facts = Facts(model)
        self._names = FreshNames(model)
        self._titles = titles_of(model)
        self._after_plugins: set[ir.Value] = set()

    def mend(self, graph: ir.Graph) -> None:
        for node in list(graph):
            sources = list(node.inputs)
            for _, subgraph in subgraphs_of(node):
                self.mend(subgraph)
                sources.extend(subgraph.outputs)
            if is_served(node) or self._after_plugins.intersection(sources):
                self._mend_inputs(node)
                self._facts.update(node)
                self._after_plugins.update([self._as_declared(node, value) for value in node.outputs])

    def _mend_inputs(self, node: ir.Node) -> None:
        """Inputs that must have one type get the widest among them."""
        schema = schema_of(node.domain, node.op_type, opset_of(self._model))
        if schema is None or not schema.inputs:
            return
        groups: dict[str, list[tuple[int, ir.Value, ir.DataType]]] = defaultdict(list)
        for position, value in enumerate(node.inputs):
            formal = schema.inputs[min(position, len(schema.inputs) - 1)]
            if value is not None and formal.is_homogeneous and (dtype := self._facts.of(value).dtype):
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
                    self.faults.append(Note(self._titles[node], fault))

    def _as_declared(self, node: ir.Node, value: ir.Value) -> ir.Value:
        actual, declared = self._facts.of(value).dtype, value.dtype
        if not actual or not declared or actual == declared:
            return value
        fault = f"its output {value.name} is declared {type_name(declared)}, but is {type_name(actual)}"
        self.faults.append(Note(self._titles[node], fault))
        converted = self._builder(node).cast(value, declared)
        cast = converted.producer()
        assert cast is not None
        node.append(cast)
        replace(value, converted)
        cast.replace_input_with(0, value)
        value.type = value.shape = None
        return converted

    def _builder(self, node: ir.Node) -> Builder:
        return Builder(self._model, self._names, node.name or node.op_type, node)


def _width(dtype: ir.DataType) -> tuple[bool, int]:
    return dtype.is_floating_point(), 0 if dtype.is_string() else dtype.bitwidth
