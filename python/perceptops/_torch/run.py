"""Runs one operator from another's gradient."""

from typing import Any

from .._operators import OPERATORS
from .attributes import schema_values
from .plain import run_plain
from .schema import call_op


def run(operator: str, attributes: dict[str, Any], inputs: list[Any]) -> list[Any]:
    row = OPERATORS[operator]
    return run_plain(operator, attributes, inputs) or call_op(row, schema_values(row, attributes), inputs)
