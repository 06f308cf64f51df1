"""Top-k."""

import math
from numbers import Integral
from typing import Any, NamedTuple

from perceptops._call import Library
from perceptops._call.conversions import MAX_RANK, REALS
from perceptops._call.gather import gather, run_on_numpy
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
    if outputs := run_on_numpy("topk", attributes, [x]):
        return TopK._make(outputs)
    library, (x,) = gather("topk", (x,))
    outputs = library.run_plain("topk", attributes, [x], (), ()) or _run_any(library, x, attributes)
    return TopK(*library.give(outputs))


def _run_any(library: Library, x: Any, attributes: dict[str, Any]) -> list[Any]:
    """Never rounds: a type without a kernel is ranked as it is."""
    k, axis = attributes["k"], attributes["axis"]
    if x.ndim > MAX_RANK:
        if axis not in range(-x.ndim, x.ndim):
            raise ValueError(f"topk: axis: expected {-x.ndim} to {x.ndim - 1}, got {axis}")
        before, after = x.shape[:axis], x.shape[axis:][1:]
        shape, attributes = (math.prod(before), x.shape[axis], math.prod(after)), {**attributes, "axis": 1}
        library.check_before_copy("topk", {**attributes, "k": 1}, [[max(n, 1) for n in shape]])
        folded = _run_any(library, x.reshape(shape), attributes)
        return [y.reshape((*before, y.shape[1], *after)) for y in folded]
    dtype = library.type_of(x)
    if dtype not in REALS:
        raise TypeError(f"topk: x: expected real numbers, got {dtype}")
    if isinstance(k, Integral) and k == 0:  # the kernels and the node start at 1
        library.describe("topk", {**attributes, "k": 1}, [[max(n, 1) for n in x.shape]])
        return library.exact_topk(x, 0, int(axis), True)
    if dtype in OPERATORS["topk"].inputs[0].types:
        return library.run("topk", attributes, [x])
    library.describe("topk", attributes, [x.shape])
    return library.exact_topk(x, int(k), int(axis), bool(attributes["largest"]))
