"""Brings what Python users pass to the types that the kernels have."""

from typing import Any

from perceptops._call.library import Library, Positions, shapes_of
from perceptops._operators import OPERATORS, has_kernel, input_name, port_at, types_of

MAX_RANK = 8

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
REALS = (*INTEGERS, "bool", "bfloat16", "float16", "float32", "float64", "float128")
WIDE = ("int32", "int64", "uint32", "uint64", "float64", "float128")
"""The types whose values float32 may not hold."""


def converted(
    library: Library, name: str, inputs: list[Any], attributes: dict[str, Any], batchless: Positions
) -> list[Any]:
    """The inputs, with a copy in another type of each that no kernel reads. Without any, the same list."""
    operator = OPERATORS[name]
    types = [None if x is None else library.type_of(x) for x in inputs]
    wanted = {
        position: _type_for(name, position, dtype, inputs[position])
        for position, dtype in enumerate(types)
        if dtype is not None and not has_kernel(operator, position, types)
    }
    if not wanted:
        return inputs
    library.check_before_copy(name, attributes, shapes_of(inputs, batchless))
    return [library.convert(x, wanted[i]) if i in wanted else x for i, x in enumerate(inputs)]


def _type_for(name: str, position: int, dtype: str, array: Any) -> str:
    operator = OPERATORS[name]
    choices = types_of(operator, port_at(operator, position))
    sources: tuple[str, ...]
    if "float32" in choices:
        wanted, sources, expected = "float32", REALS, "real numbers"
        if dtype in WIDE and "float64" in choices:
            wanted = "float64"
        elif "int64" in choices and (dtype in WIDE or dtype in INTEGERS):  # labels, which must stay apart
            wanted = "int64" if dtype in INTEGERS else "int32"
    elif choices[-1] in ("int32", "int64"):
        wanted, sources, expected = choices[-1], INTEGERS, "integers"
    else:  # Bytes and flags have a meaning that no other type shares: a float picture may be 0..1 or 0..255.
        wanted, sources, expected = choices[0], (), " or ".join(choices)
    if dtype not in sources and 0 not in array.shape:  # an empty list has no type of its own
        raise TypeError(f"{name}: {input_name(operator, position)}: expected {expected}, got {dtype}")
    return wanted
