"""The operators in autograd. One without a gradient refuses in the backward pass, and drops none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from perceptops import _native
from perceptops._call.torch.attributes import schema_values
from perceptops._call.torch.plain import run_plain, run_unwatched
from perceptops._call.torch.rule import Gradients
from perceptops._call.torch.rules import RULES
from perceptops._call.torch.schema import call_op
from perceptops._operators import OPERATORS

# An operator, its attributes, and its outputs if they are there already.
_Call = tuple[Any, dict[str, Any], list[Tensor] | None]


# A Function would hand itself to torch.func, which has already unwrapped the tensors for this level.
class Differentiable(torch.autograd.function._SingleLevelFunction):
    """Any op, as autograd sees it. It is applied to a `_Call`, and then the inputs."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *inputs: Any) -> Any:
        operator, attributes, outputs = call
        outputs = outputs or _forward(operator, attributes, inputs)
        ctx.operator, ctx.attributes, ctx.needed = operator, attributes, ctx.needs_input_grad[1:]
        ctx.shapes = [None if x is None else x.shape for x in inputs]
        ctx.dtypes = [None if x is None else x.dtype for x in inputs]
        ctx.save_for_backward(*RULES[operator.name].saved(inputs, outputs))
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return None, *(RULES[ctx.operator.name].gradient or _refuse)(ctx, *grads)


_apply: Any = Differentiable.apply  # type: ignore[attr-defined]


def run_plain_and_record(name: str, attributes: dict[str, Any], inputs: list[Any]) -> list[Tensor] | None:
    """For a call that is plain but for needing a gradient: it runs first, and autograd is told afterwards."""
    if name not in RULES or not torch.is_grad_enabled():
        return None
    torch._C._set_grad_enabled(False)  # torch.no_grad() takes a tenth of the call
    try:
        outputs = run_unwatched(name, attributes, inputs, (), ())
    finally:
        torch._C._set_grad_enabled(True)
    operator = OPERATORS[name]
    return outputs and list(_apply((operator, schema_values(operator, attributes), outputs), *inputs))


def with_autograd(
    operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any]
) -> Sequence[Tensor]:
    # Autograd refuses a forward-mode tangent only if it sees it.
    is_needed = forward_ad._current_level >= 0 or (
        torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in inputs)
    )
    if not is_needed:
        return _below_autograd(operator, attributes, inputs)
    with enable_single_level_autograd_function():
        return list(_apply((operator, attributes, None), *inputs))


def _forward(operator: _native.Operator, attributes: dict[str, Any], inputs: Sequence[Any]) -> list[Tensor]:
    if not torch._C._are_functorch_transforms_active():
        return _below_autograd(operator, attributes, inputs)
    with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):  # outer transforms record the op too
        return _below_autograd(operator, attributes, inputs)


def _below_autograd(
    operator: _native.Operator, attributes: dict[str, Any], inputs: Sequence[Any]
) -> list[Tensor]:
    if outputs := run_plain(operator.name, attributes, list(inputs)):
        return outputs
    with torch._C._AutoDispatchBelowAutograd():
        return call_op(operator, attributes, inputs)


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
