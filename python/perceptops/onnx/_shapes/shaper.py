"""Adds nodes whose shapes may be known only when the model runs."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import onnx_ir as ir
import sympy

from perceptops.onnx._model.builder import Builder
from perceptops.onnx._shapes import Facts
from perceptops.onnx._shapes.extents import Broadcast, Extent, Quotient, is_fixed, normal

_OP_TYPES = {sympy.Add: "Add", sympy.Mul: "Mul", sympy.Pow: "Mul", Quotient: "Div"}


class Shaper:
    """Leaves out a node that would change nothing."""

    def __init__(self, builder: Builder, facts: Facts) -> None:
        self.builder = builder
        self._facts = facts
        self._extents: dict[Extent, ir.Value] = {}

    def integers(self, extents: Sequence[Extent], *shape: int) -> ir.Value:
        """An int64 tensor, by default of one axis."""
        if all(map(is_fixed, extents)):
            return self.builder.constant(np.array(extents, np.int64).reshape(shape or -1))
        joined = self.builder.add("Concat", [self._extent(extent) for extent in extents], axis=0)
        return self.builder.add("Reshape", [joined, self.builder.integers(*shape)]) if shape else joined

    def reshape(self, value: ir.Value, shape: Sequence[Extent]) -> ir.Value:
        old = self._facts.of(value).shape or ()
        if old == tuple(shape):
            return value
        # A 0 keeps an extent, and a -1 computes one. With them most targets are constants.
        varying = [axis for axis, extent in enumerate(shape) if not is_fixed(extent)]
        are_kept = all(old[axis : axis + 1] == (shape[axis],) for axis in varying)
        if are_kept or len(varying) == 1:
            target = [extent if is_fixed(extent) else 0 if are_kept else -1 for extent in shape]
            return self.builder.add("Reshape", [value, self.integers(target)])
        return self.builder.add("Reshape", [value, self.integers(shape)], allowzero=1)

    def transpose(self, value: ir.Value, order: Sequence[int]) -> ir.Value:
        return value if list(order) == sorted(order) else self.builder.transpose(value, *order)

    def expand(self, value: ir.Value, shape: Sequence[Extent]) -> ir.Value:
        return self.builder.add("Expand", [value, self.integers(shape)])

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        return value if self._facts.of(value).dtype == dtype else self.builder.cast(value, dtype)

    def _extent(self, extent: Extent) -> ir.Value:
        if extent not in self._extents:
            self._extents[extent] = self._computed(extent)
        return self._extents[extent]

    def _computed(self, extent: Extent) -> ir.Value:
        add, integers = self.builder.add, self.builder.integers
        if is_fixed(extent):
            return integers(extent)
        if extent.is_Symbol:
            origin = self._facts.origins[extent.name]
            row = add("Shape", [origin.value]) if origin.is_extent else self.reshape(origin.value, [-1])
            return self.cast(add("Gather", [row, integers(origin.position)]), ir.DataType.INT64)
        parts = [extent.base] * int(extent.exp) if extent.is_Pow else extent.args
        operands = [self._extent(normal(part)) for part in parts]
        if isinstance(extent, Broadcast):
            return reduce(lambda a, b: add("Where", [add("Equal", [a, integers(1)]), b, a]), operands)
        return reduce(lambda a, b: add(_OP_TYPES[extent.func], [a, b]), operands)
