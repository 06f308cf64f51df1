"""Runs one operator from another's gradient."""

from typing import Any

from perceptops._call.torch.attributes import schema_values
from perceptops._call.torch.plain import run_plain
from perceptops._call.torch.schema import call_op
from perceptops._operators import OPERATORS


def run(operator: str, attributes: dict[str, Any], inputs: list[Any]) -> list[Any]:
    row = OPERATORS[operator]
    return run_plain(operator, attributes, inputs) or call_op(row, schema_values(row, attributes), inputs)
