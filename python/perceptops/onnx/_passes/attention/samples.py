"""Proves that a sum is attention: each term a weight times a bilinear sample of one of some maps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations

import onnx_ir as ir
import sympy

from perceptops.onnx._passes.attention.strides import broadcast_strides, dense_strides
from perceptops.onnx._passes.attention.terms import terms_of
from perceptops.onnx._passes.attention.views import Tracer, View
from perceptops.onnx._report import Left
from perceptops.onnx._shapes.extents import Broadcast, Extent, divide, product
from perceptops.onnx._shapes.fact import Shape, Unknown

# The loops of every view here, in the order of our node's output. GridSample's batch is IMAGE * HEAD.
IMAGE, QUERY, HEAD, CHANNEL = range(4)


@dataclass(frozen=True)
class Point:
    weight: View
    grid: tuple[View, View]  # x and y, in -1..1.


@dataclass(frozen=True)
class Level:
    pixels: View  # Its second loop is over the pixels.
    height: Extent
    width: Extent
    points: list[Point]


@dataclass(frozen=True)
class WeightedSum:
    result: View
    order: tuple[int, ...]  # Of the loops in the result, outermost first.
    levels: list[Level]

    @property
    def extents(self) -> Shape:
        return tuple(extent for extent, _ in self.result.loops)

    @property
    def counts(self) -> list[int]:
        return [len(level.points) for level in self.levels]


def read_sum(total: ir.Node, samplers: Sequence[ir.Node], tracer: Tracer) -> WeightedSum:
    """`total` is the node that ends the sum, which the GridSample nodes lead to."""
    with suppress(Unknown):
        # A file does not say how GridSample's batch divides into images and heads. Any division is right, and
        # with the true one the operands can be followed furthest, past the transposes that we need not keep.
        reach: dict[tuple[View, tuple[int, ...]], int] = {}
        for result, order in _readings(total, samplers[0], tracer):
            with suppress(Unknown):
                sampler, point = next(_points(result, samplers, tracer))
                views = (point.weight, *point.grid, _level(sampler, result, [], tracer).pixels)
                reach[result, order] = sum(len(tracer.trail(view)) for view in views)
        if reach:
            result, order = max(reach, key=reach.__getitem__)
            points: dict[ir.Node, list[Point]] = defaultdict(list)
            for sampler, point in _points(result, samplers, tracer):
                points[sampler].append(point)
            return WeightedSum(result, order, [_level(one, result, points[one], tracer) for one in points])
    raise Left("its shapes do not prove that each query sums its samples, with one weight for all channels")


def _readings(total: ir.Node, sampler: ir.Node, tracer: Tracer) -> Iterator[tuple[View, tuple[int, ...]]]:
    batch, channels = tracer.shape(sampler.outputs[0])[:2]
    summed = tracer.shape(total.outputs[0])
    # Where the samples' batch is 1, that of the weights may stretch it.
    batch = next((one for one in summed if isinstance(one, Broadcast) and batch in one.args), batch)
    queries = divide(product(summed), product([batch, channels]))
    if queries is None:
        raise Unknown
    factor = sympy.S(batch).primitive()[0]
    for heads in reversed(sympy.divisors(int(factor))):
        extents = (divide(batch, heads), queries, heads, channels)
        for groups in permutations([(IMAGE, HEAD), (CHANNEL,), (QUERY,)]):
            order = tuple(loop for group in groups for loop in group)
            strides = dense_strides([extents[loop] for loop in order])
            yield View.of(total.outputs[0], extents, [strides[order.index(loop)] for loop in range(4)]), order


def _points(result: View, samplers: Sequence[ir.Node], tracer: Tracer) -> Iterator[tuple[ir.Node, Point]]:
    for a, b in terms_of(result, tracer):
        sample, weight = (a, b) if tracer.source(a).value.producer() in samplers else (b, a)
        sample = tracer.source(sample)
        sampler = sample.value.producer()
        if sampler is None or sampler not in samplers or weight.strides[CHANNEL] != 0:
            raise Unknown
        batch, channels, *positions = tracer.shape(sample.value)
        shape = (batch, channels, product(positions))
        # Each image, head and channel must read its own map, whatever the query.
        extents = tuple(extent for extent, _ in result.loops)
        own = View.of(sample.value, extents, _strides_of_maps(batch, result, 1, 0))
        if sample.mapped(sample.value, shape, [channels, 1, 0]) != own or shape[1] != extents[CHANNEL]:
            raise Unknown
        x, y = (sample.mapped(sampler.inputs[1], shape, [2 * shape[2], 0, 2], axis) for axis in range(2))
        if x.strides[CHANNEL] != 0:
            raise Unknown
        yield sampler, Point(weight, (x, y))


def _level(sampler: ir.Node, result: View, points: list[Point], tracer: Tracer) -> Level:
    maps = sampler.inputs[0]
    if maps is None or len(tracer.shape(maps)) != 4:
        raise Unknown
    batch, _, height, width = tracer.shape(maps)
    images, _, heads, channels = (extent for extent, _ in result.loops)
    area = product([height, width])
    strides = _strides_of_maps(batch, result, area, 1)
    return Level(View.of(maps, (images, area, heads, channels), strides), height, width, points)


def _strides_of_maps(batch: Extent, result: View, area: Extent, second: Extent) -> list[Extent]:
    """Of the four loops in a tensor [batch, channels, area]. The second loop's stride is given."""
    images, _, heads, channels = (extent for extent, _ in result.loops)
    step, _ = broadcast_strides((batch, channels), (product([images, heads]), channels))
    return [heads * step * area, second, step * area, area]
