"""Puts our attention in the place of its spelling in GridSample nodes.

`terms` takes a sum apart, `samples` proves that it is attention, `arithmetic` reads what comes before it, and
`operands` finds the tensors to give to our node. All see the model through `views`. `node` writes the result.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import onnx_ir as ir

from perceptops.onnx._model.graphs import attribute_of, is_standard
from perceptops.onnx._passes.attention.node import Attention, read_attention
from perceptops.onnx._passes.attention.terms import is_sum
from perceptops.onnx._passes.attention.views import Tracer, moves_elements
from perceptops.onnx._report import Left
from perceptops.onnx._shapes import Facts

__all__ = ["find_attention", "is_grid_sample"]


def is_grid_sample(node: ir.Node) -> bool:
    return is_standard(node, "GridSample") and len(node.inputs) == 2


def find_attention(nodes: list[ir.Node], facts: Facts) -> Iterator[tuple[list[ir.Node], Attention | Left]]:
    """Each group of GridSample nodes among these, with what to put in its place or why it stays."""
    paths: dict[ir.Node, dict[ir.Node, list[ir.Value]]] = defaultdict(dict)
    for sampler in filter(is_grid_sample, nodes):
        try:
            _check_attributes(sampler)
            path = _path_from(sampler.outputs[0], "Mul")
            total = _only_reader(path[-1])
            if total is None or not is_sum(total):
                raise Left("its samples are not just weighted and summed")
            paths[total][sampler] = path
        except Left as reason:
            yield [sampler], reason
    tracer = Tracer(facts)
    for total, by_sampler in paths.items():
        before = [value for path in by_sampler.values() for value in path]
        try:
            yield [*by_sampler], _read_through_sums(total, [*by_sampler], before, tracer)
        except Left as reason:
            yield [*by_sampler], reason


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


def _check_attributes(sampler: ir.Node) -> None:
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
