"""Finds the tensors that hold our node's operands, as early in the model as they can be had."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import onnx_ir as ir

from perceptops.onnx._passes.attention.samples import QUERY, Level
from perceptops.onnx._passes.attention.strides import Axis, as_stored, dense_strides
from perceptops.onnx._passes.attention.views import Tracer, View
from perceptops.onnx._shapes.extents import Extent, divide, is_natural, normal, product
from perceptops.onnx._shapes.fact import Shape, Unknown
from perceptops.onnx._shapes.shaper import Shaper


@dataclass(frozen=True)
class Piece:
    """All of a value's elements, as a tensor with these axes. Along a stride of 0 they repeat."""

    value: ir.Value
    axes: tuple[Axis, ...]
    order: tuple[int, ...]  # Of the other axes in the value, outermost first.

    @property
    def shape(self) -> Shape:
        return tuple(extent for extent, _ in self.axes)

    @property
    def is_transposed(self) -> bool:
        return list(self.order) != sorted(self.order)

    @property
    def stored(self) -> Shape:
        return tuple(as_stored(*axis)[0] for axis in self.axes)

    @property
    def repeats(self) -> bool:
        return self.stored != self.shape

    def write(self, shaper: Shaper, dtype: ir.DataType, shape: Shape) -> ir.Value:
        value = self.value
        if self.is_transposed:
            value = shaper.reshape(value, [self.stored[axis] for axis in self.order])
            value = shaper.transpose(value, np.argsort(self.order).tolist())
        if self.repeats:
            value = shaper.expand(shaper.reshape(value, self.stored), self.shape)
        return shaper.reshape(shaper.cast(value, dtype), shape)


@dataclass(frozen=True)
class Operand:
    """Pieces, to be joined along one axis."""

    pieces: list[Piece]
    axis: int = 0

    def write(self, shaper: Shaper, dtype: ir.DataType, shape: Shape) -> ir.Value:
        if len(self.pieces) == 1:
            return self.pieces[0].write(shaper, dtype, shape)
        parts = [piece.write(shaper, dtype, piece.shape) for piece in self.pieces]
        return shaper.reshape(shaper.builder.add("Concat", parts, axis=self.axis), shape)


def find_piece(views: Sequence[View], table: Shape, loops: int, tracer: Tracer) -> Piece:
    """A tensor whose axes are the first loops of the views, and then those of the table that they fill."""
    pieces, steps = [], dense_strides(table)
    for found in _in_common(views, tracer):
        first = found[0]
        strides = [
            0 if extent == 1 else found[step].offset for extent, step in zip(table, steps, strict=True)
        ]
        regular = all(
            view.loops == first.loops
            and view.offset == normal(sum(map(product, zip(index, strides, strict=True))))
            for index, view in zip(np.ndindex(*table), found, strict=True)
        )
        axes = (*first.loops[:loops], *zip(table, strides, strict=True))
        if regular and (piece := _whole(first.value, axes, tracer)):
            pieces.append(piece)
    return _cheapest(pieces)


def find_by_point(views: Sequence[Sequence[View]], row: Shape, tracer: Tracer) -> Operand:
    """[N,Q,M,T,*row], from each level's views."""
    counts = [len(level) // product(row) for level in views]
    table = (len(counts), counts[0]) if len(set(counts)) == 1 else (sum(counts),)
    try:
        return Operand([find_piece([view for level in views for view in level], (*table, *row), 3, tracer)])
    except Unknown:
        levels = zip(views, counts, strict=True)
        return Operand([find_piece(level, (count, *row), 3, tracer) for level, count in levels], axis=3)


def find_value(levels: Sequence[Level], tracer: Tracer) -> tuple[Operand, Extent, list[Extent]]:
    """[N,S,M,D], S, and where each level starts."""
    areas = [level.pixels.loops[QUERY][0] for level in levels]
    starts_in: dict[Piece, list[Extent]] = {}
    for found in _in_common([level.pixels for level in levels], tracer):
        value, (images, _, heads, channels) = found[0].value, found[0].loops
        stride = next((view.strides[QUERY] for view in found if view.strides[QUERY] != 0), 0)
        size = tracer.facts.of(value).shape
        pixels = size and divide(product(size), product([images[0], heads[0], channels[0]]))
        starts = [divide(view.offset, stride) for view in found]
        if not pixels or None in starts:
            continue
        fit = all(
            view.loops == (images, (area, 0 if area == 1 else stride), heads, channels)
            and is_natural(normal(pixels - start - area))
            for view, start, area in zip(found, starts, areas, strict=True)
        )
        if fit and (piece := _whole(value, (images, (pixels, stride), heads, channels), tracer)):
            starts_in[piece] = starts
    if starts_in:
        piece = _cheapest(list(starts_in))
        return Operand([piece]), piece.shape[QUERY], starts_in[piece]
    *starts, total = map(normal, accumulate(areas, initial=0))
    return Operand([find_piece([level.pixels], (), 4, tracer) for level in levels], QUERY), total, starts


def _in_common(views: Sequence[View], tracer: Tracer) -> Iterator[list[View]]:
    """The views in each value that holds them all, earliest first."""
    trails = [{earlier.value: earlier for earlier in tracer.trail(view)} for view in views]
    for value in reversed(trails[0]):
        if all(value in trail for trail in trails):
            yield [trail[value] for trail in trails]


def _whole(value: ir.Value, axes: tuple[Axis, ...], tracer: Tracer) -> Piece | None:
    """None unless the axes reach each of the value's elements once."""
    stored = [as_stored(*axis) for axis in axes]
    by_stride = {stride: axis for axis, (_, stride) in enumerate(stored) if stride != 0}
    order, size = [], 1
    while size in by_stride:
        order.append(by_stride.pop(size))
        size = normal(size * stored[order[-1]][0])
    shape = tracer.facts.of(value).shape
    is_whole = (
        len(order) == sum(stride != 0 for _, stride in axes) and shape is not None and size == product(shape)
    )
    return Piece(value, axes, tuple(reversed(order))) if is_whole else None


def _cheapest(pieces: Sequence[Piece]) -> Piece:
    if not pieces:
        raise Unknown
    return min(pieces, key=lambda piece: piece.is_transposed + piece.repeats)
