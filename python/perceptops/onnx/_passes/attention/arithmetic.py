"""Recognises what a layer computes before it samples, which the fused node can do in its place."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import isclose
from statistics import median_low

import onnx_ir as ir

from perceptops.onnx._model.graphs import is_standard
from perceptops.onnx._passes.attention.operands import Operand, find_by_point, find_piece
from perceptops.onnx._passes.attention.samples import HEAD, Level, WeightedSum
from perceptops.onnx._passes.attention.views import Tracer, View
from perceptops.onnx._shapes.extents import Extent, is_fixed, product
from perceptops.onnx._shapes.fact import Unknown

_MAX_UNEVEN_LEVELS = 16  # Of the fused node.
# A file's constants are rounded: a third is not quite one. This is two units in the last place.
_ROUNDING = {ir.DataType.FLOAT16: 2**-9, ir.DataType.BFLOAT16: 2**-6}
_FLOAT_ROUNDING = 2**-22


@dataclass(frozen=True)
class Fused:
    references: Operand
    reference_shape: tuple[int, int]
    offsets: Operand
    logits: Operand
    offset_scale: float | None  # None for reference points without a size.


@dataclass(frozen=True)
class _Coordinate:
    """centre + offset * scale, or centre + offset * scale * size."""

    centre: View
    offset: View
    scale: Extent
    size: View | None


def find_locations(attention: WeightedSum, tracer: Tracer) -> Operand:
    """[N,Q,M,T,2] in 0..1, if the grid is that times 2 minus 1."""
    levels = [[_location(view, tracer) for view in _grid_of(level)] for level in attention.levels]
    return find_by_point(levels, (2,), tracer)


def find_grid(attention: WeightedSum, tracer: Tracer) -> Operand:
    return find_by_point([_grid_of(level) for level in attention.levels], (2,), tracer)


def find_fused(attention: WeightedSum, tracer: Tracer) -> Fused:
    counts = attention.counts
    if len(set(counts)) > 1 and len(counts) > _MAX_UNEVEN_LEVELS:
        raise Unknown
    levels = [
        [_coordinate(_location(view, tracer), tracer) for view in _grid_of(level)]
        for level in attention.levels
    ]
    rows = [_reference(level, tracer) for level in levels]
    if len({len(row) for row in rows}) > 1:
        raise Unknown
    if len({tuple(map(tracer.source, row)) for row in rows}) == 1:
        rows = rows[:1]
    return Fused(
        _find_references(rows, tracer),
        (len(rows), len(rows[0])),
        find_by_point([[one.offset for one in level] for level in levels], (2,), tracer),
        _find_logits(attention, tracer),
        _offset_scale(attention, levels, tracer),
    )


def _grid_of(level: Level) -> list[View]:
    return [view for point in level.points for view in point.grid]


def _unscaled(view: View, tracer: Tracer, *op_types: str) -> Iterator[tuple[View, Extent, Extent]]:
    """Ever earlier (x, a, b) such that the view is x * a + b."""
    scale, shift = 1, 0
    with suppress(Unknown, ZeroDivisionError):
        while True:
            yield view, scale, shift
            op_type, a, b = tracer.operands(view, *op_types)
            view, number = a, tracer.number(b)
            if number is None and op_type in ("Add", "Mul"):
                view, number = b, tracer.number(a)
            if number is None:
                return
            if op_type in ("Add", "Sub"):
                shift += scale * number * (1 if op_type == "Add" else -1)
            else:
                scale = scale * number if op_type == "Mul" else scale / number


def _location(grid: View, tracer: Tracer) -> View:
    for view, scale, shift in _unscaled(grid, tracer, "Add", "Sub", "Mul", "Div"):
        if (scale, shift) == (2, -1):
            return view
    raise Unknown


def _coordinate(location: View, tracer: Tracer) -> _Coordinate:
    def shared_first(view: View, op_type: str) -> tuple[View, View]:
        """The operand that is the same for all heads, and the other."""
        a, b = sorted(
            tracer.operands(view, op_type)[1:], key=lambda one: tracer.source(one).strides[HEAD] != 0
        )
        if tracer.source(a).strides[HEAD] != 0:
            raise Unknown
        return a, b

    centre, step = shared_first(location, "Add")
    *_, (step, scale, _) = _unscaled(step, tracer, "Mul", "Div")
    try:
        size, step = shared_first(step, "Mul")
    except Unknown:
        return _Coordinate(centre, step, scale, None)
    *_, (offset, further, _) = _unscaled(step, tracer, "Mul", "Div")
    return _Coordinate(centre, offset, scale * further, size)


def _reference(level: list[_Coordinate], tracer: Tracer) -> list[View]:
    """x, y and perhaps w, h, which all of a level's points must share."""
    rows = [
        [view for view in (x.centre, y.centre, x.size, y.size) if view is not None]
        for x, y in zip(level[::2], level[1::2], strict=True)
    ]
    if len({tuple(map(tracer.source, row)) for row in rows}) > 1 or len(rows[0]) == 3:
        raise Unknown
    return rows[0]


def _find_references(rows: list[list[View]], tracer: Tracer) -> Operand:
    def columns(start: int, count: int) -> list[View]:
        views = [view for row in rows for view in row[start : start + count]]
        # Only the loops over images and queries remain, so no value that repeats for each head will do.
        return [next(one for one in tracer.trail(view) if one.strides[HEAD] == 0) for view in views]

    width = len(rows[0])
    try:
        return Operand([find_piece(columns(0, width), (len(rows), width), 2, tracer)])
    except Unknown:
        starts = range(0, width, 2)
        return Operand([find_piece(columns(start, 2), (len(rows), 2), 2, tracer) for start in starts], axis=3)


def _offset_scale(attention: WeightedSum, levels: list[list[_Coordinate]], tracer: Tracer) -> float | None:
    """The node divides an offset by the level's size, or with a size of its own by the level's points."""
    has_size = levels[0][0].size is not None
    scales = [
        product([one.scale, len(level.points) if has_size else (level.width, level.height)[position % 2]])
        for level, coordinates in zip(attention.levels, levels, strict=True)
        for position, one in enumerate(coordinates)
    ]
    if not all(is_fixed(scale) or scale.is_Number for scale in scales):
        raise Unknown
    dtype = tracer.facts.of(levels[0][0].offset.value).dtype
    rounding = _ROUNDING.get(dtype or ir.DataType.FLOAT, _FLOAT_ROUNDING)
    wanted = float(median_low(scales)) if has_size else 1.0
    if not (0 < wanted < 2**16 and all(isclose(scale, wanted, rel_tol=rounding) for scale in scales)):
        raise Unknown
    return wanted if has_size else None


def _find_logits(attention: WeightedSum, tracer: Tracer) -> Operand:
    """The weights must be one whole row of a Softmax."""
    levels = [[tracer.source(point.weight) for point in level.points] for level in attention.levels]
    weights = [view for level in levels for view in level]
    node = weights[0].value.producer()
    if (
        node is None
        or not is_standard(node, "Softmax")
        or any(view.value is not weights[0].value for view in weights)
    ):
        raise Unknown
    x = tracer.facts.operands(node)
    logits = node.inputs[0]
    if logits is None:
        raise Unknown
    axis, full = x.axis(-1), x.shape()
    shape = (product(full[:axis]), full[axis], product(full[axis + 1 :]))
    rows = {view.mapped(view.value, shape, [shape[2], 0, 1]) for view in weights}
    positions = {view.index_along(shape, 1) for view in weights}
    if len(rows) > 1 or not len(positions) == len(weights) == shape[1]:
        raise Unknown
    return find_by_point([[replace(view, value=logits) for view in level] for level in levels], (), tracer)
