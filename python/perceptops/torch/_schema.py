"""How an operator of the table looks as a torch op: its tensors, then every attribute, in order."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .. import _native

DTYPES = {
    name: getattr(torch, name) for name in ("float32", "float16", "bfloat16", "int32", "int64", "uint8")
}
_KINDS = {"int": int, "float": float, "bool": bool}
_TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def type_name(dtype: torch.dtype) -> str:
    return _TYPE_NAMES.get(dtype) or str(dtype).removeprefix("torch.")


def views_of(inputs: Sequence[Any]) -> list[Any]:
    """What the shape rules take."""
    return [None if x is None else (type_name(x.dtype), x.shape) for x in inputs]


def schema_of(operator: _native.Operator) -> str:
    tensors = [
        f"Tensor{'[]' if port.repeated else '?' * port.optional} {port.name}" for port in operator.inputs
    ]
    attributes = [
        f"{spec.kind}{'' if spec.length == 1 else '[]'} {spec.name}" for spec in operator.attributes
    ]
    results = ", ".join("Tensor" for _ in operator.outputs)
    return f"{operator.name}({', '.join(tensors + attributes)}) -> ({results})"


def split_arguments(operator: _native.Operator, arguments: Sequence[Any]) -> tuple[dict[str, Any], list[Any]]:
    """An op's arguments as the operator's attributes and its flat list of inputs."""
    count = len(operator.inputs)
    inputs = list(arguments[:count])
    if operator.inputs[-1].repeated:
        inputs.extend(inputs.pop())
    return {spec.name: arguments[i] for i, spec in enumerate(operator.attributes, count)}, inputs


def call_op(
    operator: _native.Operator, attributes: dict[str, Any], inputs: Sequence[Any]
) -> list[torch.Tensor]:
    last = len(operator.inputs) - 1
    tensors = [*inputs[:last], list(inputs[last:])] if operator.inputs[last].repeated else inputs
    op = getattr(torch.ops.perceptops, operator.name).default
    results = op(*tensors, *[attributes[spec.name] for spec in operator.attributes])
    return [results] if len(operator.outputs) == 1 else list(results)


def as_results(outputs: Sequence[Any]) -> Any:
    """What an op returns: one tensor by itself, several as a tuple."""
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def plain_attributes(operator: _native.Operator, attributes: dict[str, Any]) -> dict[str, Any]:
    """A user's values as the Python types that the schema takes."""
    plain = dict(attributes)
    for spec in operator.attributes:
        value = attributes[spec.name]
        if spec.length == 1 and type(value) is _KINDS[spec.kind] and not _overflows(spec, value):
            continue
        numbers = [_plain_number(operator, spec, item) for item in _flattened(value)]
        if spec.length == 1 and len(numbers) != 1:
            raise ValueError(f"{operator.name}: {spec.name}: expected 1 value, got {len(numbers)}")
        plain[spec.name] = numbers[0] if spec.length == 1 else numbers
    return plain


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, (int, float)):
        return [value]
    if isinstance(value, (np.ndarray, np.generic, torch.Tensor)):
        return _flattened(value.tolist())
    if isinstance(value, (list, tuple, range)):
        return [number for item in value for number in _flattened(item)]
    return [value]


def _plain_number(operator: _native.Operator, spec: _native.Attribute, number: Any) -> Any:
    if not isinstance(number, (int, float, torch.SymInt)):
        raise TypeError(f"{operator.name}: {spec.name}: expected a number or numbers, got {number!r}")
    if spec.kind != "float" and isinstance(number, float) and not number.is_integer():
        raise ValueError(f"{operator.name}: {spec.name}: expected an integer, got {number}")
    if _overflows(spec, number):
        expected = "a 32-bit integer" if spec.kind == "int" else "a number within a float's range"
        raise ValueError(f"{operator.name}: {spec.name}: expected {expected}, got {number}")
    return _KINDS[spec.kind](number)


def _overflows(spec: _native.Attribute, number: Any) -> bool:
    """Whether torch would refuse it before our checks see it. Comparing a traced size would add a guard."""
    if spec.kind == "bool" or torch.compiler.is_compiling() or isinstance(number, torch.SymInt):
        return False
    if spec.kind == "int":
        return not -(2**63) <= number < 2**63
    return isinstance(number, int) and abs(number) > sys.float_info.max
