"""Puts our top-k in the place of ONNX's TopK."""

from collections.abc import Callable
from dataclasses import dataclass
from math import log2

import onnx_ir as ir

from perceptops._operators import TYPE_IDS
from perceptops.onnx._model.builder import Builder, FreshNames, replace
from perceptops.onnx._model.graphs import (
    attribute_of,
    inline_functions,
    input_at,
    is_standard,
    remove_unused,
    titles_of,
    type_name,
)
from perceptops.onnx._model.plugins import NAMESPACE, OUR_PLUGIN
from perceptops.onnx._shapes import Facts
from perceptops.onnx._shapes.extents import is_fixed, product
from perceptops.onnx._shapes.fact import Shape

TENSORRT_MAX_K = 3840
# Below these, ONNX Runtime's own TopK was as fast on a CPU. The work is values * (1 + log2(k)).
_LEAST_WORK = 8192
_SHORTEST_ROW_FOR_ONE = 4


@dataclass(frozen=True)
class TopK:
    node: ir.Node
    title: str
    k: int | None  # None where the file does not fix it.
    dtype: ir.DataType | None
    shape: Shape | None

    @property
    def summary(self) -> str:
        return f"TopkLastDim, with k = {self.k}"

    def why_not_served(self) -> str | None:
        if self.k is None:
            k = self.node.inputs[-1]
            if k is not None and k.is_graph_input():
                return f"its k is the input {k.name}"
            return "its k is not a constant"
        if self.dtype and type_name(self.dtype) not in TYPE_IDS:
            return f"perceptops has no top-k of {type_name(self.dtype)} values"
        return None

    def why_not_better(self) -> str | None:
        """Of one that we serve: why a model that runs should keep it."""
        if self.dtype is None:
            return "the file does not show the type of its values"
        if self.k != 1 and not attribute_of(self.node, "sorted", 1):
            return "its results are unsorted, and ours would come in another order"
        if not self.k or self.k < 0:
            return f"its k is {self.k}"
        if not self.shape:
            return None
        size, length = product(self.shape), self.shape[attribute_of(self.node, "axis", -1) % len(self.shape)]
        is_little = is_fixed(size) and size * (1 + log2(self.k)) < _LEAST_WORK
        if is_little or (self.k == 1 and is_fixed(length) and length < _SHORTEST_ROW_FOR_ONE):
            return "it is so small that ours would be no faster"
        return None

    def write(self, builder_before: Callable[[ir.Node], Builder]) -> dict[ir.Value, ir.Value]:
        """Gives the new value for each old one."""
        builder = builder_before(self.node)
        values, indices = builder.node(
            NAMESPACE,
            "TopkLastDim",
            self.node.inputs[:1],
            2,
            k=self.k,
            axis=attribute_of(self.node, "axis", -1),
            is_largest=attribute_of(self.node, "largest", 1),
            type_id=TYPE_IDS[type_name(self.dtype)] if self.dtype else None,
            **OUR_PLUGIN,
        ).outputs
        new = (values, builder.cast(indices, ir.DataType.INT64))
        return {old: value for old, value in zip(self.node.outputs, new, strict=False) if old.name}


def is_topk(node: ir.Node) -> bool:
    return is_standard(node, "TopK") and input_at(node, 0) is not None


def read_topk(node: ir.Node, title: str, facts: Facts) -> TopK:
    k = facts.integers(node.inputs[1]) if len(node.inputs) > 1 else [attribute_of(node, "k")]  # Opset 9's.
    values = facts.of(node.inputs[0])
    return TopK(node, title, k[0] if k and len(k) == 1 else None, values.dtype, values.shape)


def large_topks_of(model: ir.Model) -> list[TopK]:
    """Those that TensorRT refuses, or may refuse. Functions that hold a TopK are inlined."""
    inline_functions(model, is_topk)
    facts = Facts(model)
    found = [read_topk(node, title, facts) for node, title in titles_of(model).items() if is_topk(node)]
    return [topk for topk in found if topk.k is None or topk.k > TENSORRT_MAX_K]


def swap_large_topks(model: ir.Model) -> list[str]:
    """Says what it did."""
    topks = large_topks_of(model)
    names = FreshNames(model)
    notes = []
    for topk in topks:
        if reason := topk.why_not_served():
            notes.append(f"left {topk.title}: {reason}")
            continue
        for old, new in topk.write(lambda node: Builder(model, names, node.name or "topk", node)).items():
            replace(old, new)
        notes.append(f"swapped {topk.title}, with k = {topk.k}")
    if not all(topk.why_not_served() for topk in topks):
        remove_unused(model)
    return notes or [f"found no TopK node with k past {TENSORRT_MAX_K}"]
