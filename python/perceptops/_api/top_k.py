"""Top-k."""

import math
from numbers import Integral
from typing import Any, NamedTuple

from perceptops._call import call, library_of
from perceptops._call.conversions import MAX_RANK, REALS
from perceptops._operators import OPERATORS


class TopK(NamedTuple):
    """What `topk` finds, best first."""

    values: Any
    indices: Any
    """int32."""


def topk(x: Any, k: int, *, axis: int = -1, largest: bool = True) -> TopK:
    """The k largest or smallest values along an axis, sorted, and exact for every real type.

    Equal values come lowest index first, -0 equals +0, and every NaN ranks above +inf. A k of 0 gives
    empty results.
    """
    attributes = {"k": k, "axis": axis, "largest": largest}
    return TopK(*call("topk", [x], attributes, None, (), (), _without_rounding))


def _without_rounding(inputs: list[Any], attributes: dict[str, Any]) -> list[Any] | None:
    """Folds a rank that the kernels lack, and ranks a type that they lack as it is."""
    [x], k, axis = inputs, attributes["k"], attributes["axis"]
    library = library_of(x)
    if x.ndim > MAX_RANK:
        if axis not in range(-x.ndim, x.ndim):
            raise ValueError(f"topk: axis: expected {-x.ndim} to {x.ndim - 1}, got {axis}")
        before, after = x.shape[:axis], x.shape[axis:][1:]
        shape, attributes = (math.prod(before), x.shape[axis], math.prod(after)), {**attributes, "axis": 1}
        library.check_before_copy("topk", {**attributes, "k": 1}, [[max(n, 1) for n in shape]])
        folded = topk(x.reshape(shape), **attributes)
        return [y.reshape((*before, y.shape[1], *after)) for y in folded]
    dtype = library.type_of(x)
    if dtype not in REALS:
        raise TypeError(f"topk: x: expected real numbers, got {dtype}")
    if isinstance(k, Integral) and k == 0:  # the kernels and the node start at 1
        library.describe("topk", {**attributes, "k": 1}, [[max(n, 1) for n in x.shape]])
        return library.give(library.exact_topk(x, 0, int(axis), True))
    if dtype in OPERATORS["topk"].inputs[0].types:
        return None
    library.describe("topk", attributes, [x.shape])
    return library.give(library.exact_topk(x, int(k), int(axis), bool(attributes["largest"])))
