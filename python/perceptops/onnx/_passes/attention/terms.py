"""Takes a sum of products apart into its terms, whichever nodes spell it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from perceptops.onnx._model.graphs import is_standard
from perceptops.onnx._passes.attention.strides import broadcast_strides, dense_strides
from perceptops.onnx._passes.attention.views import Tracer, View
from perceptops.onnx._report import Left
from perceptops.onnx._shapes.extents import Extent, is_fixed, product
from perceptops.onnx._shapes.fact import Operands, Unknown
from perceptops.onnx._shapes.shapes import einsum_labels

# Each term is followed on its own. Published models have up to 64.
_MAX_TERMS = 1024


def is_sum(node: ir.Node | None) -> bool:
    return node is not None and is_standard(node, "ReduceSum", "MatMul", "Einsum")


def terms_of(view: View, tracer: Tracer, outer_terms: int = 1) -> Iterator[Sequence[View]]:
    """The two factors of each term. The view may itself be one of `outer_terms` terms of another sum."""
    view = tracer.source(view)
    node = view.value.producer()
    if node is None or not is_sum(node):
        yield tracer.operands(view, "Mul")[1:]
        return
    x = tracer.facts.operands(node)
    if node.op_type != "ReduceSum":
        yield from _contracted(x, view, tracer, outer_terms)
        return
    axes, strides = sorted(x.axes(1)), dense_strides(x.shape())
    if not axes:
        raise Unknown
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape()))
    summed = [x.shape()[axis] for axis in axes]
    for place in _indices(summed, outer_terms):
        offset = sum(index * strides[axis] for index, axis in zip(place, axes, strict=True))
        term = view.mapped(node.inputs[0], kept, strides, offset)
        yield from terms_of(term, tracer, outer_terms * product(summed))


def _matmul_labels(x: Operands) -> list[Sequence[Hashable]]:
    a, b = (range(2 - len(shape), 0) for shape in x.shapes())
    if min(map(len, x.shapes())) < 2:
        raise Unknown
    return [[*a, "row", "term"], [*b, "term", "column"], [*max(a, b, key=len), "row", "column"]]


def _contracted(x: Operands, view: View, tracer: Tracer, outer_terms: int) -> Iterator[Sequence[View]]:
    """Of a MatMul or an Einsum: the axes that its result lacks are summed."""
    *operands, kept = _matmul_labels(x) if x.node.op_type == "MatMul" else einsum_labels(x)
    if len(operands) != 2:
        raise Unknown
    shape = tracer.shape(view.value)
    extents: dict[Hashable, Extent] = dict(zip(kept, shape, strict=True))
    for labels, own in zip(operands, x.shapes(), strict=True):
        for label, extent in zip(labels, own, strict=True):
            if extents.get(label, 1) == 1:
                extents[label] = extent
    summed = [label for label in extents if label not in kept]
    strides = [
        dict(zip(labels, broadcast_strides(own, tuple(extents[label] for label in labels)), strict=True))
        for labels, own in zip(operands, x.shapes(), strict=True)
    ]
    for place in _indices([extents[label] for label in summed], outer_terms):
        yield [
            view.mapped(
                factor,
                shape,
                [stride.get(label, 0) for label in kept],
                sum(index * stride.get(label, 0) for index, label in zip(place, summed, strict=True)),
            )
            for factor, stride in zip(x.node.inputs, strides, strict=True)
        ]


def _indices(extents: Sequence[Extent], outer_terms: int) -> Iterator[tuple[int, ...]]:
    if not all(map(is_fixed, extents)) or not 0 < outer_terms * product(extents) <= _MAX_TERMS:
        raise Left(f"the count of its samples is not a constant up to {_MAX_TERMS}")
    return np.ndindex(*extents)
