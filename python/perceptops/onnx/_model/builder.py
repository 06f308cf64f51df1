"""Adds nodes to a model, in the form that its opset wants."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from perceptops.onnx._model.graphs import opset_of

_FIRST_WITH_SLICE_INPUTS = 10
END = 2**31 - 1  # Of any axis, for a Slice.


class FreshNames:
    """Hands out names that no value or node of the model has."""

    def __init__(self, model: ir.Model) -> None:
        self._taken: set[str | None] = set()
        self._repeats: Counter[str] = Counter()
        for graph in model.graphs():
            self._taken.update(graph.initializers, (value.name for value in graph.inputs))
            for node in graph:
                self._taken.update([node.name], (value.name for value in node.outputs))

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._taken.add(name)
        return name


class Builder:
    """Puts nodes before a given one, or else at the end of the main graph."""

    def __init__(
        self, model: ir.Model, names: FreshNames, prefix: str, before: ir.Node | None = None
    ) -> None:
        self.names = names
        self.opset = opset_of(model)
        self._model = model
        self._prefix = prefix
        self._before = before

    def node(
        self, domain: str, op_type: str, inputs: Sequence[ir.Value | None], outputs: int, **attributes: Any
    ) -> ir.Node:
        """An attribute that is None is left out."""
        name = self.names.take(f"{self._prefix}/{op_type}")
        values = [ir.Value(name=self.names.take(f"{name}_{position}")) for position in range(outputs)]
        node = ir.node(op_type, inputs, attributes, domain=domain, outputs=values, name=name)
        if domain:
            self._model.opset_imports.setdefault(domain, 1)
        if self._before is None:
            self._model.graph.append(node)
        else:
            self._before.prepend(node)
        return node

    def add(self, op_type: str, inputs: Sequence[ir.Value], **attributes: Any) -> ir.Value:
        return self.node("", op_type, inputs, 1, **attributes).outputs[0]

    def constant(self, array: NDArray[Any]) -> ir.Value:
        return self.add("Constant", [], value=ir.tensor(array))

    def integers(self, *numbers: int) -> ir.Value:
        return self.constant(np.array(numbers, np.int64))

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        return self.add("Cast", [value], to=int(dtype))

    def slice(self, value: ir.Value, axis: int, start: int, end: int = END) -> ir.Value:
        if self.opset < _FIRST_WITH_SLICE_INPUTS:
            return self.add("Slice", [value], starts=[start], ends=[end], axes=[axis])
        return self.add("Slice", [value, *map(self.integers, (start, end, axis))])

    def transpose(self, value: ir.Value, *order: int) -> ir.Value:
        return self.add("Transpose", [value], perm=order)


def declare(value: ir.Value, dtype: ir.DataType | None, rank: int | None) -> None:
    """Of a plugin node's output. Converters and quantisers cannot infer it, nor anything that follows it.

    The extents stay open, so that they cannot become stale.
    """
    if dtype is not None:
        value.dtype, value.shape = dtype, None if rank is None else ir.Shape([None] * rank)


def replace(old: ir.Value, new: ir.Value) -> None:
    """The new value, which a Builder made, takes the old one's name, declaration and uses."""
    old.name, new.name = new.name, old.name
    new.doc_string = old.doc_string
    if old.is_graph_output() or old.type is not None:
        new.type, new.shape = old.type, old.shape
    new.metadata_props.update(old.metadata_props)
    old.replace_all_uses_with(new, replace_graph_outputs=True)
