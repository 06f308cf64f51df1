"""Flatten and concatenate."""

import math
from collections.abc import Iterable
from typing import Any, cast

from perceptops._api.annotations import Array
from perceptops._call import call, library_of
from perceptops._call.conversions import MAX_RANK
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
    return cast(Array, call("flatten_concat", given, {"axis": axis}, None, (), (), _without_rounding)[0])


def _without_rounding(arrays: list[Any], attributes: dict[str, Any]) -> list[Any] | None:
    """Folds a rank that the kernels lack, and copies a type that they lack as it is."""
    library = library_of(arrays[0])
    shapes = [_as_rows(x.shape) if x.ndim > MAX_RANK else x.shape for x in arrays]
    if any(x.ndim > MAX_RANK for x in arrays):
        library.check_before_copy("flatten_concat", attributes, shapes)
        return [
            flatten_concat([x.reshape(shape) for x, shape in zip(arrays, shapes, strict=True)], **attributes)
        ]
    types = [library.type_of(x) for x in arrays]
    if all(dtype in OPERATORS["flatten_concat"].inputs[0].types for dtype in types):
        return None
    for position, dtype in enumerate(types):
        if dtype != types[0]:
            raise TypeError(
                f"flatten_concat: inputs[{position}]: expected {types[0]} like the first, got {dtype}"
            )
    [shape] = library.describe("flatten_concat", attributes, shapes)
    return library.give([library.join_rows([x.reshape(_as_rows(x.shape)) for x in arrays]).reshape(shape)])


def _as_rows(shape: tuple[int, ...]) -> tuple[int, int]:
    return shape[0], math.prod(shape[1:])
