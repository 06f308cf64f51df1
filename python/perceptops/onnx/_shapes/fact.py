"""What is known of one value, and of the inputs of one node."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from perceptops.onnx._model.graphs import attribute_of
from perceptops.onnx._shapes.extents import Extent, is_fixed, is_natural, normal

Shape = tuple[Extent, ...]

# Contents are followed in tensors up to this size: shapes, and tables with a row for each sampling point.
_MAX_CONTENTS = 256
_BEYOND_ANY_AXIS = 2**31 - 1


class Unknown(Exception):
    """A rule needs something that the file does not fix."""


@dataclass(frozen=True)
class Fact:
    dtype: ir.DataType | None = None
    shape: Shape | None = None
    contents: NDArray[Any] | None = None  # Of Python's numbers and of extents.

    @property
    def is_small(self) -> bool:
        """Whether its contents are followed."""
        if self.shape is None or self.dtype in (None, ir.DataType.STRING):
            return False
        return all(map(is_fixed, self.shape)) and prod(self.shape) <= _MAX_CONTENTS


@dataclass(frozen=True)
class Cut:
    """One axis of a Slice. None stands for what cannot be told."""

    start: Extent | None
    length: Extent | None
    step: int


@dataclass(frozen=True)
class Operands:
    """A node with the facts of its inputs. Each method raises Unknown rather than give None."""

    node: ir.Node
    inputs: list[Fact | None]
    opset: int

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def shape(self, position: int = 0) -> Shape:
        fact = self.inputs[position] if self.has(position) else None
        if fact is None or fact.shape is None:
            raise Unknown
        return fact.shape

    def shapes(self) -> list[Shape]:
        return [self.shape(position) for position in range(len(self.inputs))]

    def contents(self, position: int = 0) -> NDArray[Any]:
        fact = self.inputs[position] if self.has(position) else None
        if fact is None or fact.contents is None:
            raise Unknown
        return fact.contents

    def numbers(self, position: int, attribute: str = "", default: list[Any] | None = None) -> list[Any]:
        """A list that is an input, or in older opsets an attribute."""
        if self.has(position):
            return list(self.contents(position).flat)
        numbers = attribute_of(self.node, attribute, default)
        if numbers is None:
            raise Unknown
        return list(numbers)

    def axes(self, position: int, default: list[int] | None = None) -> list[int]:
        axes = self.numbers(position, "axes", default)
        if not all(map(is_fixed, axes)):
            raise Unknown
        return [axis % len(self.shape()) for axis in axes]

    def axis(self, default: int = 0) -> int:
        return int(attribute_of(self.node, "axis", default)) % len(self.shape())

    def cuts(self) -> dict[int, Cut]:
        """Of a Slice, by axis."""
        starts, ends = self.numbers(1, "starts"), self.numbers(2, "ends")
        axes = self.axes(3, list(range(len(starts))))
        steps = self.numbers(4, default=[1] * len(starts))
        if not all(map(is_fixed, steps)):
            raise Unknown
        bounds = zip(axes, starts, ends, steps, strict=True)
        return {axis: _cut(self.shape()[axis], start, end, step) for axis, start, end, step in bounds}


def _cut(extent: Extent, start: Extent, end: Extent, step: int) -> Cut:
    if all(map(is_fixed, (extent, start, end))):
        # Unlike Python, ONNX starts a backward walk at the first element if it is asked to start before it.
        taken = range(extent)[max(start, -extent) : end : step]
        return Cut(taken.start, len(taken), step)
    start, end = (normal(extent + one) if is_fixed(one) and one < 0 else one for one in (start, end))
    if step != 1 or not is_natural(start):
        return Cut(None, None, step)
    if is_fixed(end) and end >= _BEYOND_ANY_AXIS:
        end = extent
    inside = is_natural(normal(end - start)) and is_natural(normal(extent - end))
    return Cut(start, normal(end - start) if inside else None, step)
