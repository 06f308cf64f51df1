"""Chooses between our two attention nodes, and writes one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import gcd

import numpy as np
import onnx_ir as ir

from perceptops.onnx._model.builder import declare
from perceptops.onnx._model.graphs import attribute_of, is_standard
from perceptops.onnx._model.plugins import NAMESPACE, OUR_PLUGIN
from perceptops.onnx._passes import BuilderBefore
from perceptops.onnx._passes.attention.arithmetic import Fused, find_fused, find_grid, find_locations
from perceptops.onnx._passes.attention.operands import Operand, find_by_point, find_value
from perceptops.onnx._passes.attention.samples import WeightedSum, read_sum
from perceptops.onnx._passes.attention.strides import dense_strides
from perceptops.onnx._passes.attention.views import FLOATS, Tracer, View
from perceptops.onnx._report import Left
from perceptops.onnx._shapes import Fact, Facts
from perceptops.onnx._shapes.extents import Extent, product
from perceptops.onnx._shapes.fact import Shape, Unknown
from perceptops.onnx._shapes.shaper import Shaper

_FUSED = "PerceptopsFusedDeformableAttention"
_PLAIN = "MultiscaleDeformableAttnPlugin_TRT"
_FLOAT = ir.DataType.FLOAT


@dataclass(frozen=True)
class Plain:
    locations: Operand
    is_grid: bool  # In -1..1, and not in 0..1.
    weights: Operand


@dataclass(frozen=True)
class Attention:
    facts: Facts
    total: WeightedSum
    dtype: ir.DataType
    value: tuple[Operand, Extent, list[Extent]]
    sampling: Fused | Plain
    replaced: ir.Value
    order: Sequence[int]  # Of our output's axes in the replaced value.
    dropped: list[ir.Value]

    @property
    def summary(self) -> str:
        op_type = _FUSED if isinstance(self.sampling, Fused) else _PLAIN
        return f"{op_type}, with {'+'.join(map(str, self.total.counts))} points"

    def write(self, builder_before: BuilderBefore) -> dict[ir.Value, ir.Value]:
        last = self.replaced.producer()
        assert last is not None
        shaper = Shaper(builder_before(last), self.facts)
        if isinstance(self.sampling, Fused):
            output = self._write_fused(shaper, self.sampling)
        else:
            output = self._write_plain(shaper, self.sampling)
        declare(output, self.dtype, len(self.total.extents))
        self.facts.declare(output, Fact(self.dtype, self.total.extents))
        wanted = self.facts.of(self.replaced)
        output = shaper.cast(shaper.transpose(output, self.order), wanted.dtype or self.dtype)
        changes = {self.replaced: shaper.reshape(output, wanted.shape or ())}
        # A node that asks for a dropped value's shape would keep the old nodes running.
        for value in self.dropped:
            for node in value.consumers():
                if is_standard(node, "Shape") and (shape := self.facts.of(value).shape):
                    extents = shape[attribute_of(node, "start") : attribute_of(node, "end")]
                    changes[node.outputs[0]] = Shaper(builder_before(node), self.facts).integers(extents)
        return changes

    def _write_fused(self, shaper: Shaper, fused: Fused) -> ir.Value:
        images, queries, heads, _ = self.total.extents
        counts = self.total.counts
        points = (images, queries, heads, sum(counts))
        inputs = [
            *self._write_levels(shaper, [1] * len(counts)),
            self._write_operand(shaper, fused.references, (images, queries, *fused.reference_shape)),
            self._write_operand(shaper, fused.offsets, (*points, 2)),
            self._write_operand(shaper, fused.logits, points),
        ]
        uneven = counts if len(set(counts)) > 1 else None
        attributes = {"points_per_level": uneven, "offset_scale": fused.offset_scale, **OUR_PLUGIN}
        return shaper.builder.node(NAMESPACE, _FUSED, inputs, 1, **attributes).outputs[0]

    def _write_plain(self, shaper: Shaper, plain: Plain) -> ir.Value:
        """This node's levels have one count of points, so a level with more is listed several times."""
        counts, builder = self.total.counts, shaper.builder
        each = gcd(*counts)
        points = (*self.total.extents[:3], sum(counts) // each, each)
        if plain.is_grid:
            half = builder.constant(np.array(0.5, np.float32))
            grid = plain.locations.write(shaper, _FLOAT, (*points, 2))
            locations = builder.add("Add", [builder.add("Mul", [grid, half]), half])
        else:
            locations = self._write_operand(shaper, plain.locations, (*points, 2))
        levels = self._write_levels(shaper, [count // each for count in counts])
        inputs = [*levels, locations, self._write_operand(shaper, plain.weights, points)]
        return builder.node(NAMESPACE, _PLAIN, inputs, 1, **OUR_PLUGIN).outputs[0]

    def _write_levels(self, shaper: Shaper, repeats: list[int]) -> list[ir.Value]:
        value, pixels, starts = self.value
        images, _, heads, channels = self.total.extents
        listed = [level for level, count in enumerate(repeats) for _ in range(count)]
        sizes = [(level.height, level.width) for level in self.total.levels]
        return [
            value.write(shaper, self.dtype, (images, pixels, heads, channels)),
            shaper.integers([extent for level in listed for extent in sizes[level]], len(listed), 2),
            shaper.integers([starts[level] for level in listed]),
        ]

    def _write_operand(self, shaper: Shaper, operand: Operand, shape: Shape) -> ir.Value:
        is_narrow = all(self.facts.of(piece.value).dtype == self.dtype for piece in operand.pieces)
        return operand.write(shaper, self.dtype if is_narrow else _FLOAT, shape)


def read_attention(
    node: ir.Node, samplers: list[ir.Node], before: list[ir.Value], after: list[ir.Value], tracer: Tracer
) -> Attention:
    """`before` are the values between the samplers and their sum. `after` is the sum, as it is moved on."""
    total = read_sum(node, samplers, tracer)
    try:
        value = find_value(total.levels, tracer)
        sampling = _find_sampling(total, tracer)
    except Unknown:
        raise Left(
            "its shapes do not prove that the maps, the grids and the weights fit each other"
        ) from None
    replaced, order = _find_output(total, after, tracer)
    dropped = list(dict.fromkeys([*before, *after[: after.index(replaced)]]))
    types = {tracer.facts.of(one).dtype for one in (replaced, *(piece.value for piece in value[0].pieces))}
    if not types <= set(FLOATS) or tracer.facts.of(samplers[0].outputs[0]).dtype == ir.DataType.DOUBLE:
        raise Left("its maps are not known to be float32, float16 or bfloat16")
    dtype = types.pop() if len(types) == 1 and ir.DataType.DOUBLE not in types else _FLOAT
    return Attention(tracer.facts, total, dtype or _FLOAT, value, sampling, replaced, order, dropped)


def _find_sampling(total: WeightedSum, tracer: Tracer) -> Fused | Plain:
    with suppress(Unknown):
        return find_fused(total, tracer)
    weights = find_by_point([[point.weight for point in level.points] for level in total.levels], (), tracer)
    with suppress(Unknown):
        return Plain(find_locations(total, tracer), False, weights)
    return Plain(find_grid(total, tracer), True, weights)


def _find_output(total: WeightedSum, after: list[ir.Value], tracer: Tracer) -> tuple[ir.Value, Sequence[int]]:
    """The last value that is the sum in our node's order, or else the sum itself."""
    for value in reversed(after):
        shape = tracer.facts.of(value).shape
        view = View.of(value, total.extents, dense_strides(total.extents))
        if shape and product(shape) == product(total.extents) and total.result in tracer.trail(view):
            return value, range(4)
    return total.result.value, total.order
