"""Puts our top-k in the place of ONNX's TopK."""

from dataclasses import dataclass
from math import log2

import onnx_ir as ir

from perceptops._operators import TYPE_IDS
from perceptops.onnx._model.builder import declare
from perceptops.onnx._model.graphs import attribute_of, input_at, is_standard, type_name
from perceptops.onnx._model.plugins import NAMESPACE, OUR_PLUGIN
from perceptops.onnx._passes import BuilderBefore, Replace
from perceptops.onnx._report import Left
from perceptops.onnx._shapes import Fact
from perceptops.onnx._shapes.extents import is_fixed, product

TENSORRT_MAX_K = 3840
# Below these, ONNX Runtime's own TopK was as fast on a CPU. The work is values * (1 + log2(k)).
_LEAST_WORK = 8192
_SHORTEST_ROW_FOR_ONE = 4


@dataclass(frozen=True)
class TopK:
    node: ir.Node
    k: int
    given: Fact

    @property
    def summary(self) -> str:
        return f"TopkLastDim, with k = {self.k}"

    def write(self, builder_before: BuilderBefore) -> dict[ir.Value, ir.Value]:
        builder = builder_before(self.node)
        # It has no attribute type_id, which a conversion of the model to float16 would make untrue.
        values, indices = builder.node(
            NAMESPACE,
            "TopkLastDim",
            self.node.inputs[:1],
            2,
            k=self.k,
            axis=attribute_of(self.node, "axis", -1),
            is_largest=attribute_of(self.node, "largest", 1),
            **OUR_PLUGIN,
        ).outputs
        rank = len(self.given.shape) if self.given.shape else None
        declare(values, self.given.dtype, rank)
        declare(indices, ir.DataType.INT32, rank)
        new = (values, builder.cast(indices, ir.DataType.INT64))
        return {old: value for old, value in zip(self.node.outputs, new, strict=False) if old.name}


class ReplaceTopK(Replace):
    """Wherever ours gives the same result in less time."""

    def concerns(self, node: ir.Node) -> bool:
        return is_standard(node, "TopK") and input_at(node, 0) is not None

    def read(self, node: ir.Node) -> TopK | None:
        k = self._k_of(node)
        if not self._is_wanted(node, k):
            return None
        dtype = self.facts.of(node.inputs[0]).dtype
        if dtype and type_name(dtype) not in TYPE_IDS:
            raise Left(f"perceptops has no top-k of {type_name(dtype)} values")
        return TopK(node, k, self.facts.of(node.inputs[0]))

    def _k_of(self, node: ir.Node) -> int:
        source = input_at(node, 1)  # Up to opset 9, k is an attribute.
        k = [attribute_of(node, "k")] if source is None else self.facts.integers(source)
        if source is not None and k is None and source.is_graph_input():
            raise Left(f"its k is the input {source.name}")
        if k is None or len(k) != 1 or k[0] is None:
            raise Left("its k is not a constant")
        return int(k[0])

    def _is_wanted(self, node: ir.Node, k: int) -> bool:
        given = self.facts.of(node.inputs[0])
        if given.dtype is None:
            raise Left("the file does not show the type of its values")
        if k != 1 and not attribute_of(node, "sorted", 1):
            raise Left("its results are unsorted, and ours would come in another order")
        if k <= 0:
            raise Left(f"its k is {k}")
        if shape := given.shape:
            size, length = product(shape), shape[attribute_of(node, "axis", -1) % len(shape)]
            is_little = is_fixed(size) and size * (1 + log2(k)) < _LEAST_WORK
            if is_little or (k == 1 and is_fixed(length) and length < _SHORTEST_ROW_FOR_ONE):
                raise Left("it is so small that ours would be no faster")
        return True


class ReplaceLargeTopK(ReplaceTopK):
    """Wherever TensorRT would refuse its own, whether ours is faster or not."""

    def _is_wanted(self, node: ir.Node, k: int) -> bool:
        return k > TENSORRT_MAX_K
