"""The compiled tables of operators and model nodes, by name."""

from __future__ import annotations

from perceptops import _native

OPERATORS = {operator.name: operator for operator in _native.operators()}
NODES = {node.name: node for node in _native.nodes()}

KERNEL_TYPES = ("float32", "float16", "bfloat16", "int32", "int64", "uint8", "bool", "float64")

# TensorRT's numbering, for a node that states its input's type.
TYPE_IDS = {"float32": 0, "float16": 1, "int32": 3, "bfloat16": 7}


def port_at(operator: _native.Operator, position: int) -> _native.Port:
    """The last port serves every further position of an input that repeats."""
    ports = operator.inputs
    return ports[position] if position < len(ports) else ports[-1]


def input_name(operator: _native.Operator, position: int) -> str:
    port = port_at(operator, position)
    return f"{port.name}[{position - len(operator.inputs) + 1}]" if port.repeated else port.name


def types_of(operator: _native.Operator, port: _native.Port) -> tuple[str, ...]:
    """An input's own types, or if it has none, those of the input that it follows."""
    return port.types if port.types or port.like is None else operator.inputs[port.like].types


def has_kernel(operator: _native.Operator, position: int, types: list[str | None]) -> bool:
    """Whether the kernels read one input as it is, among inputs of these types."""
    port, dtype = port_at(operator, position), types[position]
    follows = (
        port.like is not None and dtype == types[port.like] and dtype in operator.inputs[port.like].types
    )
    return follows or dtype in port.types
