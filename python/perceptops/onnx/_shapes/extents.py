"""Whole numbers that may be known only when the model runs: Python's where they are fixed, else SymPy's.

Reasoning about them takes no tensor to be empty.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from math import inf, prod
from typing import Any, TypeAlias

import sympy

Extent: TypeAlias = Any  # An int, or an expression in the symbols of one `Facts`.

_remembered = lru_cache(maxsize=4096, typed=True)  # Each layer asks the same, and SymPy is slow.


class Quotient(sympy.Function):  # type: ignore[misc]
    """a // b, where neither is negative."""

    is_integer = True
    is_nonnegative = True


class Broadcast(sympy.Function):  # type: ignore[misc]
    """The largest of extents that are broadcast against each other."""

    is_integer = True
    is_positive = True


def is_fixed(number: object) -> bool:
    return isinstance(number, int | float)


def normal(number: Extent) -> Extent:
    """One spelling for each polynomial, so that == tells which are the same."""
    return number if is_fixed(number) else _expanded(number)


@_remembered
def _expanded(number: Extent) -> Extent:
    number = sympy.expand(number)
    return int(number) if number.is_Integer else number


def product(extents: Iterable[Extent]) -> Extent:
    return normal(prod(extents))


def is_natural(number: Extent) -> bool:
    """Whether it is certain not to be negative."""
    return bool(number >= 0) if is_fixed(number) else _least(number) >= 0


@_remembered
def _least(number: Extent) -> float:
    """A lower bound, term by term. SymPy does not see that a product of extents is at least 1."""
    least, terms = number.as_coeff_add()
    for term in terms:
        if not term.is_nonnegative:
            return -inf
        least += term.as_coeff_Mul()[0] if term.is_positive else 0
    return float(least)


@_remembered
def divide(whole: Extent, part: Extent) -> Extent | None:
    """None unless the division is certain to leave no remainder."""
    if is_fixed(whole) and is_fixed(part):
        return whole // part if part and whole % part == 0 else None
    if whole == part:
        return 1
    if part == 0:
        return None
    ratio = sympy.S(whole) / part if is_fixed(part) else sympy.cancel(whole / part)
    ratio = normal(ratio)
    return ratio if is_fixed(ratio) or ratio.is_integer else None


def quotient(whole: Extent, part: Extent) -> Extent | None:
    """As ONNX's Div of integers, which rounds towards zero."""
    if is_fixed(whole) and is_fixed(part):
        return abs(whole) // abs(part) * (-1 if whole * part < 0 else 1) if part else None
    if (exact := divide(whole, part)) is not None:
        return exact
    if not (is_natural(whole) and is_natural(part)) or part == 0:
        return None
    if not is_fixed(part):
        return Quotient(whole, part)
    # One spelling for the extent after several strides, whether it is computed in one step or in several.
    added, rest = whole.as_coeff_Add()
    if isinstance(rest, Quotient) and rest.args[1].is_Integer:
        return quotient(normal(rest.args[0] + added * rest.args[1]), part * int(rest.args[1]))
    times = int(_least(whole)) // part
    return Quotient(whole - times * part, part) + times


def broadcast(extents: Iterable[Extent]) -> Extent:
    larger = {extent for extent in extents if extent != 1}
    if len(larger) < 2:
        return next(iter(larger), 1)
    if fixed := [extent for extent in larger if is_fixed(extent)]:
        return fixed[0]
    members = {
        one for extent in larger for one in (extent.args if isinstance(extent, Broadcast) else [extent])
    }
    return Broadcast(*sorted(members, key=sympy.default_sort_key))
