"""mmcv's attention, which differs from Deformable DETR's in that the gradients' tensors are passed."""

from torch import Tensor

from perceptops.compat._attention import gradients, ms_deform_attn_forward

__all__ = ["ms_deform_attn_backward", "ms_deform_attn_forward"]


def ms_deform_attn_backward(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    grad_output: Tensor,
    grad_value: Tensor,
    grad_locations: Tensor,
    grad_weights: Tensor,
    im2col_step: int,
) -> None:
    gradients(
        value, shapes, starts, locations, weights, grad_output, (grad_value, grad_locations, grad_weights)
    )
