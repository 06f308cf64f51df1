"""Brings what Python users pass to the types and ranks that the kernels have."""

from typing import Any

from perceptops._call import Library, shapes_of
from perceptops._operators import OPERATORS, has_kernel, types_of

MAX_RANK = 8

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
REALS = (*INTEGERS, "bool", "bfloat16", "float16", "float32", "float64", "float128")


def run_converted(
    library: Library,
    name: str,
    attributes: dict[str, Any],
    inputs: list[Any],
    batchless: tuple[int, ...] = (),
    squeezed: tuple[int, ...] = (),
) -> list[Any]:
    """Runs an operator, with each input that no kernel reads converted to a type that one does.

    Args:
        batchless: The inputs that lack their batch axis. If the first is one, the outputs lose theirs.
        squeezed: The outputs that lose a last axis of length one.
    """
    if outputs := library.run_plain(name, attributes, inputs, batchless, squeezed):
        return outputs
    inputs = [library.with_batch(x) if i in batchless and x is not None else x for i, x in enumerate(inputs)]
    if conversions := _conversions(library, name, inputs):
        library.check_before_copy(name, attributes, shapes_of(inputs))
        for position, dtype in conversions:
            inputs[position] = library.convert(inputs[position], dtype)
    outputs = library.run(name, attributes, inputs)
    for position in squeezed:
        outputs[position] = library.without_last_axis(outputs[position])
    return library.without_batch(outputs) if 0 in batchless else outputs


def _conversions(library: Library, name: str, inputs: list[Any]) -> list[tuple[int, str]]:
    """The position of each input that needs another type, and that type."""
    operator = OPERATORS[name]
    types = [None if x is None else library.type_of(x) for x in inputs]
    conversions = []
    for position, dtype in enumerate(types):
        if dtype is None or has_kernel(operator, position, types):
            continue
        port = operator.inputs[position]
        choices = types_of(operator, port)
        integral = choices[0] in INTEGERS
        # An empty list has no type of its own.
        if dtype not in (INTEGERS if integral else REALS) and 0 not in inputs[position].shape:
            raise TypeError(
                f"{name}: {port.name}: expected {'integers' if integral else 'real numbers'}, got {dtype}"
            )
        conversions.append((position, choices[-1] if integral else "float32"))
    return conversions
