"""Whole numbers that may be known only when the model runs: Python's where they are fixed, else SymPy's.

An extent may be 0. An expression that grows past a fixed size counts as unknown, so a node takes bounded time
however deep it lies in the model.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from math import inf, prod
from typing import Any, TypeAlias

import sympy

Extent: TypeAlias = Any  # An int, or an expression in the symbols of one `Facts`.

_MOST_TERMS = 64
_MOST_PARTS_OF_A_FACTOR = 48
_HIGHEST_POWER = 8

_remembered = lru_cache(maxsize=4096, typed=True)  # Each layer asks the same, and SymPy is slow.


class Quotient(sympy.Function):  # type: ignore[misc]
    """a // b, where neither is negative."""

    is_integer = True
    is_nonnegative = True


class Broadcast(sympy.Function):  # type: ignore[misc]
    """The result of broadcasting extents against each other: 1, or else what all but the ones are."""

    is_integer = True
    is_nonnegative = True

    def _eval_is_positive(self) -> bool | None:
        return all(_least(member) > 0 for member in self.args) or None


class Varies(sympy.Function):  # type: ignore[misc]
    """Of an extent and the one that it is broadcast to: 0 if the first is 1, and else 1."""

    is_integer = True
    is_nonnegative = True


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
    """A lower bound, term by term. SymPy does not see that a product of positive extents is at least 1."""
    least, terms = number.as_coeff_add()
    for term in terms:
        if not term.is_nonnegative:
            return -inf
        least += term.as_coeff_Mul()[0] if term.is_positive else 0
    return float(least)


@_remembered
def is_known(number: Extent | None) -> bool:
    if number is None or is_fixed(number):
        return number is not None
    terms = sympy.Add.make_args(number)
    powers = {factor.as_base_exp() for term in terms for factor in sympy.Mul.make_args(term)}
    return len(terms) <= _MOST_TERMS and all(
        exponent <= _HIGHEST_POWER and len([*sympy.preorder_traversal(base)]) <= _MOST_PARTS_OF_A_FACTOR
        for base, exponent in powers
    )


def is_never_one(extent: Extent) -> bool:
    """Such an extent is not stretched when it is broadcast."""
    if is_fixed(extent):
        return bool(extent != 1)
    return extent.primitive()[0] > 1 or _least(extent) > 1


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
    if settled := [extent for extent in larger if is_never_one(extent)]:
        return min(settled, key=sympy.default_sort_key)
    members = {
        one for extent in larger for one in (extent.args if isinstance(extent, Broadcast) else [extent])
    }
    return Broadcast(*sorted(members, key=sympy.default_sort_key))
