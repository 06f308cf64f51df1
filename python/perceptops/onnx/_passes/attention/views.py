"""Follows elements back through the nodes that only move them.

Exporters spell one rearrangement in many ways. Where each element comes from is the same in all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import onnx_ir as ir

from perceptops.onnx._model.graphs import attribute_of, is_standard
from perceptops.onnx._passes.attention.strides import Axis, broadcast_strides, dense_strides, map_loops
from perceptops.onnx._shapes import Facts
from perceptops.onnx._shapes.contents import RESHAPES
from perceptops.onnx._shapes.extents import Extent, is_fixed, normal
from perceptops.onnx._shapes.fact import Operands, Shape, Unknown


@dataclass(frozen=True)
class View:
    """The elements of a flattened value at offset + sum(i * stride), with one i below each loop's extent."""

    value: ir.Value
    loops: tuple[Axis, ...]
    offset: Extent = 0

    @classmethod
    def of(cls, value: ir.Value, extents: Shape, strides: Sequence[Extent]) -> View:
        pairs = zip(extents, strides, strict=True)
        return cls(value, tuple((extent, 0 if extent == 1 else normal(stride)) for extent, stride in pairs))

    @property
    def strides(self) -> Shape:
        return tuple(stride for _, stride in self.loops)

    def mapped(
        self, value: ir.Value | None, shape: Shape, strides: Sequence[Extent], offset: Extent = 0
    ) -> View:
        """The same elements in `value`, if this view's value is `shape`, read from there at these strides."""
        found = map_loops(self.loops, self.offset, tuple(zip(shape, strides, strict=True)))
        if found is None or value is None:
            raise Unknown
        return View(value, found[0], normal(found[1] + offset))

    def index_along(self, shape: Shape, axis: int) -> int:
        """Where all of the elements have the same one."""
        index = self.mapped(self.value, shape, [int(other == axis) for other in range(len(shape))])
        if any(index.strides) or not is_fixed(index.offset):
            raise Unknown
        return int(index.offset)


class Tracer:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._trails: dict[View, list[View]] = {}

    def shape(self, value: ir.Value | None) -> Shape:
        shape = self.facts.of(value).shape
        if shape is None:
            raise Unknown
        return shape

    def trail(self, view: View) -> list[View]:
        """The view, and then the same elements in ever earlier values."""
        if view not in self._trails:
            trail = self._trails[view] = [view]
            with suppress(Unknown, ArithmeticError, IndexError, ValueError):
                while (node := trail[-1].value.producer()) and moves_elements(node):
                    trail.append(_STEPS[node.op_type](self.facts.operands(node), trail[-1], self))
        return self._trails[view]

    def source(self, view: View) -> View:
        return self.trail(view)[-1]

    def operands(self, view: View, *op_types: str) -> tuple[str, View, View]:
        """If the elements come from an elementwise node of one of these types: its type and its operands."""
        view = self.source(view)
        node = view.value.producer()
        if node is None or not is_standard(node, *op_types) or len(node.inputs) != 2:
            raise Unknown
        shape = self.shape(view.value)
        a, b = (view.mapped(one, shape, broadcast_strides(self.shape(one), shape)) for one in node.inputs)
        return node.op_type, a, b

    def number(self, view: View) -> Extent | None:
        """If the view is one element, and the file says which number that is."""
        for earlier in self.trail(view):
            contents = self.facts.of(earlier.value).contents
            if contents is not None and not any(earlier.strides) and is_fixed(earlier.offset):
                return contents.flat[earlier.offset]
        return None


def moves_elements(node: ir.Node) -> bool:
    return is_standard(node, *_STEPS)


def _reshape(x: Operands, view: View, _: Tracer) -> View:
    if x.node.inputs[0] is None:
        raise Unknown
    return replace(view, value=x.node.inputs[0])


def _cast(x: Operands, view: View, tracer: Tracer) -> View:
    types = [tracer.facts.of(value).dtype for value in (x.node.inputs[0], view.value)]
    if not all(dtype in FLOATS for dtype in types):
        raise Unknown
    return _reshape(x, view, tracer)


def _transpose(x: Operands, view: View, tracer: Tracer) -> View:
    strides = dense_strides(x.shape())
    order = attribute_of(x.node, "perm") or range(len(strides))[::-1]
    return view.mapped(x.node.inputs[0], tracer.shape(view.value), [strides[axis] for axis in order])


def _expand(x: Operands, view: View, tracer: Tracer) -> View:
    shape = tracer.shape(view.value)
    return view.mapped(x.node.inputs[0], shape, broadcast_strides(x.shape(), shape))


def _slice(x: Operands, view: View, tracer: Tracer) -> View:
    strides, offset = dense_strides(x.shape()), 0
    for axis, cut in x.cuts().items():
        if cut.start is None:
            raise Unknown
        offset += cut.start * strides[axis]
        strides[axis] *= cut.step
    return view.mapped(x.node.inputs[0], tracer.shape(view.value), strides, offset)


def _split(x: Operands, view: View, tracer: Tracer) -> View:
    strides = dense_strides(x.shape())
    start = sum(tracer.shape(part)[x.axis()] for part in x.node.outputs[: view.value.index()])
    return view.mapped(x.node.inputs[0], tracer.shape(view.value), strides, start * strides[x.axis()])


def _gather(x: Operands, view: View, _: Tracer) -> View:
    shape, axis, indices = x.shape(), x.axis(), x.numbers(1)
    gathered = (*shape[:axis], len(indices), *shape[axis + 1 :])
    index = indices[view.index_along(gathered, axis)]
    if not is_fixed(index):
        raise Unknown
    return _at(view, gathered, axis, x.node.inputs[0], shape, index + shape[axis] * (index < 0))


def _concat(x: Operands, view: View, tracer: Tracer) -> View:
    joined, axis = tracer.shape(view.value), x.axis()
    if len(x.inputs) == 1:
        return _reshape(x, view, tracer)
    index = view.index_along(joined, axis)
    for part, shape in zip(x.node.inputs, x.shapes(), strict=True):
        if not is_fixed(shape[axis]):
            break
        if index < shape[axis]:
            return _at(view, joined, axis, part, (*joined[:axis], shape[axis], *joined[axis + 1 :]), index)
        index -= shape[axis]
    raise Unknown


def _at(
    view: View, shape: Shape, axis: int, source: ir.Value | None, source_shape: Shape, index: Extent
) -> View:
    """The view in a source that differs along one axis, where it has this index."""
    strides = dense_strides(source_shape)
    offset, strides[axis] = index * strides[axis], 0
    return view.mapped(source, shape, strides, offset)


FLOATS = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.FLOAT, ir.DataType.DOUBLE)
_STEPS: dict[str, Callable[[Operands, View, Tracer], View]] = {
    **dict.fromkeys(RESHAPES, _reshape),
    "Cast": _cast,
    "CastLike": _cast,
    "Concat": _concat,
    "Expand": _expand,
    "Gather": _gather,
    "Slice": _slice,
    "Split": _split,
    "Transpose": _transpose,
}
