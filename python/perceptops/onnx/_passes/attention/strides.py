"""Arithmetic on where a loop's elements lie in a flattened tensor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

import sympy

from perceptops.onnx._shapes.extents import Extent, Varies, divide, is_fixed, is_natural, normal, product
from perceptops.onnx._shapes.fact import Shape

Axis = tuple[Extent, Extent]  # An extent and a stride.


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


@lru_cache(maxsize=4096)  # Each layer asks the same, and SymPy is slow.
def map_loops(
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
