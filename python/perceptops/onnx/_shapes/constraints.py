"""What must be true of extents, because a node would otherwise refuse its inputs.

This is how the batch of one input comes to be the batch of another, whatever the file calls them, and how a
picture's height is known not to be 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, zip_longest

import numpy as np
import sympy

from perceptops.onnx._model.graphs import is_standard
from perceptops.onnx._shapes.extents import (
    Broadcast,
    Extent,
    broadcast,
    divide,
    is_fixed,
    is_never_one,
    normal,
)
from perceptops.onnx._shapes.fact import Fact, Operands, Unknown
from perceptops.onnx._shapes.shapes import ELEMENTWISE, WINDOWS, einsum_labels, window_margins

_UNKNOWNS = (sympy.Symbol, Broadcast)


class Constraints:
    """A newer unknown is spelled in terms of older ones, which the model can compute before it."""

    def __init__(self) -> None:
        self._spellings: dict[Extent, Extent] = {}

    def learn_from(self, x: Operands) -> bool:
        """Says whether the node showed anything new."""
        known = len(self._spellings)
        with suppress(Unknown, IndexError, ValueError):
            if is_standard(x.node, *WINDOWS):
                for extent, margin in zip(x.shape()[2:], window_margins(x), strict=True):
                    if margin < 0 and isinstance(extent, sympy.Symbol) and not extent.is_positive:
                        self._spellings[extent] = sympy.Symbol(extent.name, integer=True, positive=True)
            for a, b in _demanded_by(x):
                a, b = self._spelled(a), self._spelled(b)
                if a != b and not self._solve(a, b):
                    self._solve(b, a)
        return len(self._spellings) > known

    def applied_to(self, fact: Fact) -> Fact:
        if not self._spellings or fact.shape is None:
            return fact
        contents = fact.contents
        if contents is not None:
            contents = np.array([*map(self._spelled, contents.flat)], object).reshape(contents.shape)
        return Fact(fact.dtype, tuple(map(self._spelled, fact.shape)), contents)

    def _solve(self, extent: Extent, other: Extent) -> bool:
        """Only for a multiple of one unknown, and in terms of a number or of a multiple of an older one."""
        times, unknown = sympy.S(extent).as_coeff_Mul()
        spelling = divide(other, int(times)) if isinstance(unknown, _UNKNOWNS) else None
        if spelling is None:
            return False
        if not is_fixed(spelling):
            older = spelling.as_coeff_Mul()[1]
            if not isinstance(older, _UNKNOWNS) or _age(older) >= _age(unknown):
                return False
        self._spellings[unknown] = spelling
        return True

    def _spelled(self, extent: Extent) -> Extent:
        while not is_fixed(extent) and (changed := extent.xreplace(self._spellings)) is not extent:
            extent = normal(sympy.S(changed).replace(Broadcast, _broadcast_anew))
        return extent


def _broadcast_anew(*extents: Extent) -> Extent:
    return sympy.S(broadcast(map(normal, extents)))


def _age(unknown: Extent) -> tuple[int, int]:
    """Symbols are named n0, n1 and so on as they are met. A broadcast is newer than its members."""
    return max(int(symbol.name[1:]) for symbol in unknown.free_symbols), len(str(unknown))


def _demanded_by(x: Operands) -> Iterator[tuple[Extent, Extent]]:
    if is_standard(x.node, "GridSample"):
        yield x.shape(0)[0], x.shape(1)[0]
    elif is_standard(x.node, "MatMul", "Einsum", *ELEMENTWISE):
        for column in _broadcast_against_each_other(x):
            yield from pairwise(filter(is_never_one, column))


def _broadcast_against_each_other(x: Operands) -> Iterator[tuple[Extent, ...]]:
    if x.node.op_type == "Einsum":
        extents = [dict(zip(*pair, strict=True)) for pair in zip(einsum_labels(x), x.shapes(), strict=False)]
        return (tuple(one.get(label, 1) for one in extents) for label in extents[0])
    shapes = [shape[:-2] if x.node.op_type == "MatMul" else shape for shape in x.shapes()]
    return zip_longest(*map(reversed, shapes), fillvalue=1)
