"""A user's attribute values as the Python types that an op's schema takes."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import torch

from perceptops import _native
from perceptops._call.torch import private

_KINDS = {"int": int, "float": float, "bool": bool, "str": str}


def schema_values(operator: _native.Operator, attributes: dict[str, Any]) -> dict[str, Any]:
    """Every attribute of the operator; one that is not given has its default."""
    values = {}
    for spec in operator.attributes:
        value = values[spec.name] = attributes.get(spec.name, spec.default)
        if spec.kind == "str":
            if value not in spec.choices:
                choices = ",".join(spec.choices)
                raise ValueError(f"{operator.name}: {spec.name}: expected one of [{choices}], got {value!r}")
        elif spec.length != 1 or type(value) is not _KINDS[spec.kind] or _overflows(spec, value):
            items = flattened(value, f"{operator.name}: {spec.name}")
            numbers = [_plain_number(operator, spec, item) for item in items]
            if spec.length == 1 and len(numbers) != 1:
                raise ValueError(f"{operator.name}: {spec.name}: expected 1 value, got {len(numbers)}")
            values[spec.name] = numbers[0] if spec.length == 1 else numbers
    return values


@private.constant_when_compiled
def _numbers_in(array: Any) -> tuple[Any, ...]:
    return tuple(array.reshape(-1).tolist())


def flattened(value: Any, name: str) -> list[Any]:
    if isinstance(value, (int, float)):
        return [value]
    if isinstance(value, (np.ndarray, np.generic, torch.Tensor)):
        numbers = _numbers_in(value)
        if torch.compiler.is_dynamo_compiling():  # no guard looks inside an array, so the graph must
            if private.assert_in_graph is None:
                raise TypeError(f"{name}: expected numbers or a list while compiling, got an array")
            now = torch.as_tensor(value).reshape(-1)
            same = (now == torch.tensor(numbers, dtype=now.dtype, device=now.device)).all()
            private.assert_in_graph(
                same, f"{name}: the array changed after compiling; pass numbers or a list"
            )
        return list(numbers)
    if isinstance(value, (list, tuple, range)):
        return [number for item in value for number in flattened(item, name)]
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
