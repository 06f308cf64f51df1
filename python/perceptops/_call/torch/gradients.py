"""The operators in autograd. One without a gradient refuses in the backward pass, and drops none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from perceptops import _native
from perceptops._call.torch import private
from perceptops._call.torch.attributes import schema_values
from perceptops._call.torch.rule import Gradients
from perceptops._call.torch.rules import RULES
from perceptops._call.torch.schema import call_op, join_arguments, op_name, padded, split_arguments
from perceptops._call.torch.short_way import run_unwatched, try_short_way
from perceptops._operators import OPERATORS

# An operator, its attributes, and its outputs if they are there already.
_Call = tuple[Any, dict[str, Any], list[Tensor] | None]

_PARTS: Any = private.AUTOGRAD
_Function: Any = _PARTS.function if _PARTS else object


class Differentiable(_Function):  # type: ignore[misc]
    """Any op, as autograd sees it. It is applied to a `_Call`, and then the inputs."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *inputs: Any) -> Any:
        operator, attributes, outputs = call
        outputs = outputs or _forward(operator, attributes, inputs)
        ctx.needed = ctx.needs_input_grad[1:]
        _remember(ctx, operator, attributes, inputs, outputs)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        gradient = RULES[ctx.operator.name].gradient
        return None, *((gradient and gradient(ctx, *grads)) or _refuse(ctx, *grads))


def _remember(
    ctx: Any, operator: _native.Operator, attributes: dict[str, Any], inputs: Sequence[Any], outputs: Any
) -> None:
    ctx.operator, ctx.attributes = operator, attributes
    ctx.shapes = [None if x is None else x.shape for x in inputs]
    ctx.dtypes = [None if x is None else x.dtype for x in inputs]
    ctx.save_for_backward(*RULES[operator.name].saved(inputs, outputs))


def run_short_and_record(name: str, inputs: list[Any], attributes: dict[str, Any]) -> list[Tensor] | None:
    """The short way for a call that needs a gradient: it runs first, and autograd is told afterwards."""
    if not _PARTS or not torch.is_grad_enabled():
        return None
    private.set_grad_enabled(False)
    try:
        outputs = run_unwatched(name, inputs, attributes, None, (), ())
    finally:
        private.set_grad_enabled(True)
    if not outputs:
        return None
    operator = OPERATORS[name]
    call = operator, schema_values(operator, attributes), outputs
    return list(Differentiable.apply(call, *padded(operator, inputs)))


def with_autograd(
    operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any]
) -> Sequence[Tensor]:
    """An op's autograd kernel."""
    # Autograd refuses a forward-mode tangent only if it sees it.
    is_needed = private.may_have_tangents() or (
        torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in inputs)
    )
    if not is_needed:
        return _below_autograd(operator, attributes, inputs)
    with _PARTS.allow_function():
        return list(Differentiable.apply((operator, attributes, None), *inputs))


def _forward(operator: _native.Operator, attributes: dict[str, Any], inputs: Sequence[Any]) -> list[Tensor]:
    if not private.are_transforms_active():
        return _below_autograd(operator, attributes, inputs)
    with torch.enable_grad(), _PARTS.set_forward_grad_enabled(True):  # outer transforms record the op too
        return _below_autograd(operator, attributes, inputs)


def _below_autograd(
    operator: _native.Operator, attributes: dict[str, Any], inputs: Sequence[Any]
) -> list[Tensor]:
    if outputs := try_short_way(operator.name, list(inputs), attributes):
        return outputs
    with _PARTS.below_autograd():
        return call_op(operator, attributes, inputs)


def register_publicly(operator: _native.Operator, registry: Any) -> None:
    """For a torch that lacks a part of `with_autograd`. It is slower, and torch.func.grad refuses it."""

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        attributes, tensors = split_arguments(operator, inputs)
        ctx.needed = [x is not None and x.requires_grad for x in tensors]
        _remember(ctx, operator, attributes, tensors, output if isinstance(output, tuple) else [output])

    def backward(ctx: Any, *grads: Tensor) -> Any:
        gradients = Differentiable.backward(ctx, *grads)[1:]
        return tuple(join_arguments(operator, dict.fromkeys(ctx.attributes), gradients))

    name = f"perceptops::{op_name(operator)}"
    torch.library.register_autograd(name, backward, setup_context=setup_context, lib=registry)


def _refuse(ctx: Any, *grads: Tensor) -> Gradients:
    # An op refuses, not this function: torch.compile traces backward passes that are never run.
    zero = torch.ops.perceptops._expect_no_gradient.default(list(grads), ctx.operator.name)
    return [
        zero.to(dtype).expand(shape).contiguous() if is_wanted else None
        for is_wanted, shape, dtype in zip(ctx.needed, ctx.shapes, ctx.dtypes, strict=True)
    ]


def expect_no_gradient(grads: list[Tensor], operator: str) -> Tensor:
    """Zeros pass, because a compiled graph sends them back through outputs that the loss did not use."""
    if any(grad.any() for grad in grads):
        raise RuntimeError(
            f"{operator} has no gradient: detach its inputs, or keep its results out of the loss"
        )
    return grads[0].new_zeros((), dtype=torch.float32)
