"""`MultiScaleDeformableAttention` and `groundingdino._C`. `im2col_step` changes no result."""

from collections.abc import Sequence

import torch
from torch import Tensor

from perceptops import deformable_attention_backward
from perceptops.torch import MultiScaleDeformableAttnFunction

__all__ = ["ms_deform_attn_backward", "ms_deform_attn_forward"]

ms_deform_attn_forward = MultiScaleDeformableAttnFunction.apply


def ms_deform_attn_backward(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    grad_output: Tensor,
    im2col_step: int,
) -> list[Tensor]:
    return list(gradients(value, shapes, starts, locations, weights, grad_output))


def gradients(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    grad_output: Tensor,
    out: tuple[Tensor, Tensor, Tensor] | None = None,
) -> Sequence[Tensor]:
    """The gradients of the value, the locations and the weights."""
    if value.dtype != torch.float64:
        by_head = grad_output.reshape(*grad_output.shape[:2], *value.shape[2:])
        deterministic = torch.are_deterministic_algorithms_enabled()
        return deformable_attention_backward(
            value, shapes, starts, locations, weights, by_head, deterministic=deterministic, out=out
        )
    # The extensions' own tests run gradcheck, which needs more digits than the kernels have.
    with torch.enable_grad():
        value, locations, weights = leaves = [
            x.detach().requires_grad_() for x in (value, locations, weights)
        ]
        output = ms_deform_attn_forward(value, shapes, starts, locations, weights)
    found = torch.autograd.grad(output, leaves, grad_output)
    return found if out is None else [to.copy_(gradient) for to, gradient in zip(out, found, strict=True)]
