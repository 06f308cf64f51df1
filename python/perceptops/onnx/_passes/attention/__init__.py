"""Puts our attention in the place of its spelling in GridSample nodes.

`terms` takes a sum apart, `samples` proves that it is attention, `arithmetic` reads what comes before it, and
`operands` finds the tensors to give to our node. All see the model through `views`. `node` writes the result.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import onnx_ir as ir

from perceptops.onnx._model.graphs import attribute_of, is_standard
from perceptops.onnx._passes import Replace
from perceptops.onnx._passes.attention.discrete import takes_nearest_pixels
from perceptops.onnx._passes.attention.node import Attention, read_attention
from perceptops.onnx._passes.attention.terms import is_sum
from perceptops.onnx._passes.attention.views import Tracer, moves_elements
from perceptops.onnx._report import Left
from perceptops.onnx._shapes import Facts

__all__ = ["ReplaceAttention"]


class ReplaceAttention(Replace):
    def concerns(self, node: ir.Node) -> bool:
        return (is_standard(node, "GridSample") and len(node.inputs) == 2) or takes_nearest_pixels(node)

    def find(self, nodes: list[ir.Node]) -> Iterator[tuple[Sequence[ir.Node], Attention | Left]]:
        """Each group of samplers that one sum joins, with what to put in its place or why it stays."""
        paths: dict[ir.Node, dict[ir.Node, list[ir.Value]]] = defaultdict(dict)
        for sampler in nodes:
            path = _path_from(sampler.outputs[0], "Mul")
            total = _only_reader(path[-1])
            is_grid_sample = is_standard(sampler, "GridSample")
            # A gather before a product of matrices is more often a table of embeddings.
            if total is not None and (is_sum(total) if is_grid_sample else is_standard(total, "ReduceSum")):
                paths[total][sampler] = path
            elif is_grid_sample:
                yield [sampler], Left("its samples are not just weighted and summed")
        tracers = {graph: Tracer(self._facts_within(graph)) for graph in {total.graph for total in paths}}
        for total in paths:  # Every proof then meets the extents under their final names.
            tracers[total.graph].facts.of(_path_from(total.outputs[0])[-1])
        for total, by_sampler in paths.items():
            before = [value for path in by_sampler.values() for value in path]
            try:
                for sampler in by_sampler:
                    _check_sampler(sampler)
                yield [*by_sampler], _read_through_sums(total, [*by_sampler], before, tracers[total.graph])
            except Left as reason:
                yield [*by_sampler], reason

    def _facts_within(self, graph: ir.Graph | None) -> Facts:
        model = self.facts.model
        return self.facts if graph is model.graph else Facts(model, graph)


def _read_through_sums(
    total: ir.Node, samplers: list[ir.Node], before: list[ir.Value], tracer: Tracer
) -> Attention:
    """Points and levels may be summed in turn, so the last ReduceSum that still gives attention is taken."""
    after = _path_from(total.outputs[0])
    further = _only_reader(after[-1])
    if further and is_standard(further, "ReduceSum"):
        with suppress(Left):
            return _read_through_sums(further, samplers, [*before, *after], tracer)
    return read_attention(total, samplers, before, after, tracer)


def _check_sampler(sampler: ir.Node) -> None:
    if not is_standard(sampler, "GridSample"):
        raise Left(
            "it looks like discrete attention, which takes the nearest pixel; only bilinear is rewritten"
        )
    for name, served in (
        ("mode", ["linear", "bilinear"]),
        ("padding_mode", ["zeros"]),
        ("align_corners", [0]),
    ):
        if (given := attribute_of(sampler, name, served[0])) not in served:
            raise Left(f"its {name} is {given}, and attention's is {served[0]}")


def _only_reader(value: ir.Value) -> ir.Node | None:
    """Nodes that read only the shape do not count."""
    readers = [node for node in value.consumers() if not is_standard(node, "Shape")]
    return readers[0] if len(readers) == 1 and not value.is_graph_output() else None


def _path_from(value: ir.Value, *op_types: str) -> list[ir.Value]:
    """As far as the elements go one way, and are only moved or pass nodes of these types."""
    path = [value]
    while node := _only_reader(path[-1]):
        passes = moves_elements(node) or is_standard(node, *op_types)
        if not passes or len(node.outputs) != 1:
            break
        path.append(node.outputs[0])
    return path
