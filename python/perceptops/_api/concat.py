"""Flatten and concatenate."""

import math
from collections.abc import Iterable
from typing import Any, cast

from perceptops._api.annotations import Array
from perceptops._call import Library
from perceptops._call.conversions import MAX_RANK
from perceptops._call.gather import gather, run_on_numpy
from perceptops._operators import OPERATORS


def flatten_concat(inputs: Iterable[Array], *, axis: int = 1) -> Array:
    """Flattens each batch item of each input [N,...] and joins them into T values. The inputs have one type.

    Returns:
        [N,T,1,1], [N,1,T,1] or [N,1,1,T], for an `axis` of 1, 2 or 3.
    """
    if hasattr(inputs, "__dlpack__"):
        raise TypeError("flatten_concat: inputs: expected a sequence of tensors, got one tensor")
    if not (given := list(inputs)):
        raise ValueError("flatten_concat: inputs: expected at least one tensor, got none")
    attributes = {"axis": axis}
    if outputs := run_on_numpy("flatten_concat", attributes, given):
        return cast(Array, outputs[0])
    library, arrays = gather("flatten_concat", given)
    outputs = library.run_plain("flatten_concat", attributes, arrays, (), ()) or _run_any(
        library, arrays, attributes
    )
    return cast(Array, library.give(outputs)[0])


def _run_any(library: Library, arrays: list[Any], attributes: dict[str, Any]) -> list[Any]:
    """Never rounds: a type without a kernel is copied as it is."""
    shapes = [_as_rows(x.shape) if x.ndim > MAX_RANK else x.shape for x in arrays]
    if any(x.ndim > MAX_RANK for x in arrays):
        library.check_before_copy("flatten_concat", attributes, shapes)
        arrays = [x.reshape(shape) for x, shape in zip(arrays, shapes, strict=True)]
    types = [library.type_of(x) for x in arrays]
    if all(dtype in OPERATORS["flatten_concat"].inputs[0].types for dtype in types):
        return library.run("flatten_concat", attributes, arrays)
    for position, dtype in enumerate(types):
        if dtype != types[0]:
            raise TypeError(
                f"flatten_concat: inputs[{position}]: expected {types[0]} like the first, got {dtype}"
            )
    [shape] = library.describe("flatten_concat", attributes, shapes)
    return [library.join_rows([x.reshape(_as_rows(x.shape)) for x in arrays]).reshape(shape)]


def _as_rows(shape: tuple[int, ...]) -> tuple[int, int]:
    return shape[0], math.prod(shape[1:])
