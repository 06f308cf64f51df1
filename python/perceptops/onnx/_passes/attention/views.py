"""Follows elements back through the nodes that only move them.

Exporters spell one rearrangement in many ways. Where each element comes from is the same in all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import onnx_ir as ir
import sympy

from perceptops.onnx._model.graphs import attribute_of, is_standard
from perceptops.onnx._shapes import Facts
from perceptops.onnx._shapes.contents import RESHAPES
from perceptops.onnx._shapes.extents import Extent, Varies, divide, is_fixed, is_natural, normal, product
from perceptops.onnx._shapes.fact import Operands, Shape, Unknown

Axis = tuple[Extent, Extent]  # An extent and a stride.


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
        found = _mapped(self.loops, self.offset, tuple(zip(shape, strides, strict=True)))
        if found is None or value is None:
            raise Unknown
        return View(value, found[0], normal(found[1] + offset))

    def index_along(self, shape: Shape, axis: int) -> int:
        """Where all of the elements have the same one."""
        index = self.mapped(self.value, shape, [int(other == axis) for other in range(len(shape))])
        if any(index.strides) or not is_fixed(index.offset):
            raise Unknown
        return int(index.offset)


def dense_strides(shape: Sequence[Extent]) -> list[Extent]:
    return [product(shape[axis + 1 :]) for axis in range(len(shape))]


def broadcast_strides(shape: Shape, result: Shape) -> list[Extent]:
    """An extent that is not known to be the result's may be that or 1 as the model runs."""
    shape = (1,) * (len(result) - len(shape)) + shape
    return [
        0 if extent == 1 else stride if extent == wanted else stride * Varies(extent, wanted)
        for extent, wanted, stride in zip(shape, result, dense_strides(shape), strict=True)
    ]


def as_stored(extent: Extent, stride: Extent) -> Axis:
    """A loop's axis in the value itself, where it is shorter if the loop's elements are broadcast."""
    for varies in () if is_fixed(stride) else stride.atoms(Varies):
        if varies.args[1] == extent and (own := divide(stride, varies)) is not None:
            return normal(varies.args[0]), own
    return (1 if stride == 0 else extent), stride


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


@lru_cache(maxsize=4096)  # Each layer asks the same, and SymPy is slow.
def _mapped(
    loops: tuple[Axis, ...], offset: Extent, axes: tuple[Axis, ...]
) -> tuple[tuple[Axis, ...], Extent] | None:
    """Splits a flat position into an index for each axis. None unless each is certain to stay in bounds."""
    axes = _merged(axes)
    dense = dense_strides([extent for extent, _ in axes])
    first = list(_unravelled(offset, dense))
    last = first.copy()
    moved = []
    for extent, stride in loops:
        steps = [divide(stride, size) for size in dense]
        axis = next((axis for axis, step in enumerate(steps) if step is not None), None)
        if axis is None or not is_natural(steps[axis]):
            return None
        count, step = as_stored(extent, steps[axis])
        last[axis] += step * (count - 1)
        moved.append((extent, normal(steps[axis] * axes[axis][1])))
    # The outermost index is in bounds because the position is, and so is an index of 0.
    for low, high, (extent, _) in list(zip(first, last, axes, strict=True))[1:]:
        if not (is_natural(low) and (high == 0 or is_natural(normal(extent - 1 - high)))):
            return None
    return tuple(moved), sum(index * stride for index, (_, stride) in zip(first, axes, strict=True))


def _merged(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """Joins the axes that lie one within the other, so that a loop may run across them."""
    merged: list[Axis] = []
    for extent, stride in axes:
        if extent == 1:
            continue
        if merged and merged[-1][1] == normal(extent * stride):
            merged[-1] = (normal(merged[-1][0] * extent), stride)
        else:
            merged.append((extent, stride))
    return tuple(merged) or ((1, 0),)


def _unravelled(position: Extent, dense: Sequence[Extent]) -> Iterator[Extent]:
    for size in dense:
        index = 0
        for term in [position] if is_fixed(position) else map(normal, sympy.Add.make_args(position)):
            index += term // size if is_fixed(term) and is_fixed(size) else divide(term, size) or 0
        position = normal(position - index * size)
        yield normal(index)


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
