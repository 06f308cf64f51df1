"""Defines each operator of the table as an op in `torch.ops.perceptops`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from perceptops import _native
from perceptops._call.torch import export, gradients, kernels, private, torchscript
from perceptops._call.torch.rules import RULES
from perceptops._call.torch.schema import as_results, call_op, op_name, schema_of, split_arguments, type_name
from perceptops._operators import OPERATORS, has_kernel

_Registry: Any = torch.library.Library  # it has no annotations


def register() -> object:
    # Library.impl costs microseconds less a call than torch.library.custom_op.
    registry = _Registry("perceptops", "DEF")
    for operator in map(OPERATORS.__getitem__, RULES):
        name = op_name(operator)
        waits = (torch.Tag.dynamic_output_shape, torch.Tag.cudagraph_unsafe) if operator.counted else ()
        registry.define(schema_of(operator), tags=(torch.Tag.pt2_compliant_tag, *waits))
        for key, kernel in (
            ("CPU", kernels.run),
            ("CUDA", kernels.run),
            ("AutocastCPU", partial(_with_autocast, "cpu")),
            ("AutocastCUDA", partial(_with_autocast, "cuda")),
        ):
            registry.impl(name, _as_op(operator, kernel), key)
        if private.AUTOGRAD:
            registry.impl(name, _as_op(operator, _with_autograd), "Autograd")
        else:
            gradients.register_publicly(operator, registry)
        torch.library.register_fake(f"perceptops::{name}", _as_op(operator, kernels.describe), lib=registry)
        torch.library.register_vmap(f"perceptops::{name}", partial(_for_each_item, operator), lib=registry)
        torchscript.register(operator)

    registry.define(
        "_expect_no_gradient(Tensor[] grads, str operator) -> Tensor", tags=(torch.Tag.cudagraph_unsafe,)
    )
    registry.impl("_expect_no_gradient", gradients.expect_no_gradient, "CompositeExplicitAutograd")
    torch.library.register_fake(
        "perceptops::_expect_no_gradient",
        lambda grads, _: grads[0].new_empty((), dtype=torch.float32),
        lib=registry,
    )
    torch.library.register_vmap(
        "perceptops::_expect_no_gradient",
        lambda _info, _dims, *arguments: (torch.ops.perceptops._expect_no_gradient(*arguments), None),
        lib=registry,
    )
    return registry


def _as_op(operator: _native.Operator, kernel: Callable[..., Sequence[Any]]) -> Callable[..., Any]:
    def op(*arguments: Any) -> Any:
        return as_results(kernel(operator, *split_arguments(operator, arguments)))

    return op


def _with_autograd(operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any]) -> Any:
    # The exporter passes here as it decomposes a graph, which gives ops that were called directly a node too.
    if export.is_exporting(inputs):
        return export.as_nodes(operator, attributes, inputs)
    return gradients.with_autograd(operator, attributes, inputs)


def _for_each_item(operator: _native.Operator, info: Any, in_dims: Sequence[Any], *arguments: Any) -> Any:
    """The rule for vmap: one call for each item."""
    attributes, inputs = split_arguments(operator, arguments)
    _, axes = split_arguments(operator, in_dims)
    mapped = [x if axis is None else x.movedim(axis, 0) for x, axis in zip(inputs, axes, strict=True)]
    if info.batch_size == 0:  # one item of zeros tells the shapes
        mapped = [
            x if axis is None else x.sum(0, True, dtype=x.dtype) for x, axis in zip(mapped, axes, strict=True)
        ]
    items = [
        call_op(
            operator, attributes, [x if axis is None else x[i] for x, axis in zip(mapped, axes, strict=True)]
        )
        for i in range(max(info.batch_size, 1))
    ]
    outputs = [torch.stack(parts)[: info.batch_size] for parts in zip(*items, strict=True)]
    return as_results(outputs), as_results([0] * len(outputs))


def _with_autocast(
    device: str, operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any]
) -> Any:
    """Widens what autocast left in a mix that no kernel reads. Narrowing would only add a copy."""
    types = [None if x is None else type_name(x.dtype) for x in inputs]
    is_mixed_list = operator.inputs[-1].repeated and len(set(types)) > 1
    was_enabled = torch.is_autocast_enabled(device)
    torch.set_autocast_enabled(device, False)
    try:
        for position, dtype in enumerate(types):
            if dtype in ("float16", "bfloat16") and (
                is_mixed_list or not has_kernel(operator, position, types)
            ):
                inputs[position] = inputs[position].float()
        return call_op(operator, attributes, inputs)
    finally:
        torch.set_autocast_enabled(device, was_enabled)
