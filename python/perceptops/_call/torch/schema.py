"""How an operator of the table looks as a torch op: its tensors, then every attribute, in order.

What a later release added follows in the same way, with defaults, so that earlier calls keep their meaning.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import torch

from perceptops import _native
from perceptops._call.torch import private
from perceptops._operators import KERNEL_TYPES, OPERATORS

DTYPES = {name: getattr(torch, name) for name in KERNEL_TYPES}
_TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# An op is given this in place of an infinite attribute, which AOTInductor's files cannot hold.
_HUGE = sys.float_info.max


def type_name(dtype: torch.dtype) -> str:
    return _TYPE_NAMES.get(dtype) or str(dtype).removeprefix("torch.")


def views_of(inputs: Sequence[Any]) -> list[Any]:
    """What the shape rules take."""
    return [None if x is None else (type_name(x.dtype), x.shape) for x in inputs]


def op_name(operator: _native.Operator) -> str:
    return f"_{operator.name}" if operator.internal else operator.name


def _arguments(operator: _native.Operator) -> tuple[tuple[int | None, Any], ...]:
    arguments: list[tuple[int | None, Any]] = list(enumerate(operator.inputs))
    arguments += [(None, field) for field in operator.attributes]
    return tuple(sorted(arguments, key=lambda argument: argument[1].added))


# For each operator, in the schema's order: an input's position and its port, or None and a field.
_ARGUMENTS = {name: _arguments(operator) for name, operator in OPERATORS.items()}


def schema_of(operator: _native.Operator) -> str:
    arguments = []
    for position, spec in _ARGUMENTS[operator.name]:
        if position is None:
            kind = spec.kind + ("" if spec.length == 1 else "[]")
        else:
            kind = "Tensor" + ("[]" if spec.repeated else "?" * spec.optional)
        default = f"={spec.default if position is None else None!r}" if spec.added else ""
        arguments.append(f"{kind} {spec.name}{default}")
    results = ", ".join("Tensor" for _ in operator.outputs)
    return f"{op_name(operator)}({', '.join(arguments)}) -> ({results})"


def _replaced(value: Any, old: float, new: float) -> Any:
    if isinstance(value, list):
        return [_replaced(item, old, new) for item in value]
    return (new if value > 0 else -new) if type(value) is float and abs(value) == old else value


def padded(operator: _native.Operator, inputs: list[Any]) -> list[Any]:
    """With None for each optional input that was left off the end."""
    return inputs + [None] * (len(operator.inputs) - len(inputs))


def split_arguments(operator: _native.Operator, arguments: Sequence[Any]) -> tuple[dict[str, Any], list[Any]]:
    """An op's arguments as the operator's attributes and its flat list of inputs."""
    attributes, inputs = {}, []
    for index, (position, spec) in enumerate(_ARGUMENTS[operator.name]):
        is_given = index < len(arguments)  # the dispatcher drops defaults from the end
        if position is None:
            value = arguments[index] if is_given else spec.default
            attributes[spec.name] = _replaced(value, _HUGE, math.inf) if spec.kind == "float" else value
        elif spec.repeated:
            inputs.extend(arguments[index])
        else:
            inputs.append(arguments[index] if is_given else None)
    return attributes, inputs


def join_arguments(
    operator: _native.Operator, attributes: dict[str, Any], inputs: Sequence[Any]
) -> list[Any]:
    """The reverse of `split_arguments`."""
    arguments = []
    for position, spec in _ARGUMENTS[operator.name]:
        if position is None:
            value = attributes[spec.name]
            is_encoded = spec.kind == "float" and not private.is_tracing()
            arguments.append(_replaced(value, math.inf, _HUGE) if is_encoded else value)
        elif spec.repeated:
            arguments.append(list(inputs[position:]))
        else:
            arguments.append(inputs[position] if position < len(inputs) else None)
    return arguments


def call_op(
    operator: _native.Operator, attributes: dict[str, Any], inputs: Sequence[Any]
) -> list[torch.Tensor]:
    arguments = join_arguments(operator, attributes, inputs)
    results = getattr(torch.ops.perceptops, op_name(operator)).default(*arguments)
    return [results] if len(operator.outputs) == 1 else list(results)


def as_results(outputs: Sequence[Any]) -> Any:
    """What an op returns: one tensor by itself, several as a tuple."""
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
