"""Chooses the plugin node for a call, for both ONNX exporters. Exported files hold these choices for good."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch

from perceptops import _native
from perceptops._call.torch.rules import RULES
from perceptops._call.torch.schema import type_name
from perceptops._operators import NODES, TYPE_IDS

DOMAIN = "TRT"


class NodeCall(NamedTuple):
    op_type: str
    inputs: list[Any]
    attributes: dict[str, Any]
    output_count: int


def node_call(
    operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any], dtype: torch.dtype
) -> NodeCall:
    """`dtype` is for a node that states its type. Its first input and output both have it."""
    given = {port.name: x for port, x in zip(operator.inputs, inputs, strict=False) if x is not None}
    node = _choose(operator, attributes, given)
    if not node.inputs[-1].repeated:
        inputs = [given[port.name] for port in node.inputs if port.name in given]
    spelled: dict[str, Any] = {"plugin_version": node.versions[0]}
    for spec in node.attributes:
        if spec.field is None:
            spelled[spec.name] = TYPE_IDS[type_name(dtype)]
            continue
        value = attributes[spec.field]
        # An earlier release runs the file too, and ONNX has no type for an empty list.
        if spec.optional and (spec.added or value == []) and _same(value, node.defaults[spec.field]):
            continue
        if spec.kind == "str":
            value = spec.choices.index(value)
        spelled[spec.name] = int(value) if spec.kind == "bool" else value
    return NodeCall(f"{DOMAIN}::{node.name}", inputs, spelled, len(node.outputs))


def refuse_float64(operator: _native.Operator, dtypes: list[torch.dtype | None]) -> None:
    """No node takes it, and a cast would round map coordinates."""
    for port, dtype in zip(operator.inputs, dtypes, strict=False):
        if dtype == torch.float64:
            raise TypeError(
                f"{operator.name}: {port.name}: cannot export float64 or wide integers to ONNX: "
                "convert them to float32"
            )


def _choose(operator: _native.Operator, attributes: dict[str, Any], given: dict[str, Any]) -> _native.Node:
    names = RULES[operator.name].nodes or [
        name for name, node in NODES.items() if node.operator == operator.name
    ]
    if not names:
        raise RuntimeError(f"{operator.name} has no ONNX node")
    misfits = {name: _misfits(operator, NODES[name], attributes, given) for name in names}
    best = min(names, key=lambda name: len(misfits[name]))
    if misfits[best]:
        raise ValueError(f"{operator.name}: cannot export to ONNX: {best} {' and '.join(misfits[best])}")
    return NODES[best]


def _misfits(
    operator: _native.Operator, node: _native.Node, attributes: dict[str, Any], given: dict[str, Any]
) -> list[str]:
    """Why the node cannot carry the call."""
    ports = [port.name for port in node.inputs]
    last = max(ports.index(name) for name in ports if name in given)
    needed = [port.name for i, port in enumerate(node.inputs) if i < last or not port.optional]
    settled = {spec.field for spec in node.attributes}
    settled.update(name for port in operator.inputs if port.name in given for name in port.replaces)
    return [
        *(f"has no input {name}" for name in given if name not in ports),
        *(f"needs the input {name}" for name in needed if name not in given),
        *(
            f"cannot carry {name}={value!r}"
            for name, value in attributes.items()
            if name not in settled and not _same(value, node.defaults[name])
        ),
    ]


def _same(value: Any, default: Any) -> bool:
    """A default has been through float32."""
    if isinstance(value, (list, tuple)):
        return len(value) == len(default) and all(map(_same, value, default))
    return bool(np.float32(value) == default if isinstance(value, float) else value == default)
