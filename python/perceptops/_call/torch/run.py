"""Runs one operator from another's gradient."""

from typing import Any

from perceptops._call.torch.attributes import schema_values
from perceptops._call.torch.schema import call_op
from perceptops._call.torch.short_way import try_short_way
from perceptops._operators import OPERATORS


def run(operator: str, attributes: dict[str, Any], inputs: list[Any]) -> list[Any]:
    row = OPERATORS[operator]
    return try_short_way(operator, inputs, attributes) or call_op(row, schema_values(row, attributes), inputs)
