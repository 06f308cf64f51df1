"""mmcv's deformable convolutions, by torchvision. The kernel's size is read from the weights."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from perceptops.compat._mmcv.arguments import torchvision_ops, widened

# mmcv's names for torchvision's options, in torchvision's order.
_PLAIN = ("dH", "dW", "padH", "padW", "dilationH", "dilationW", "group", "deformable_group")
_MODULATED = (
    "stride_h",
    "stride_w",
    "pad_h",
    "pad_w",
    "dilation_h",
    "dilation_w",
    "group",
    "deformable_group",
)


def deform_conv_forward(
    input: Tensor,
    weight: Tensor,
    offset: Tensor,
    output: Tensor,
    columns: Tensor,
    ones: Tensor,
    **options: int,
) -> None:
    output.copy_(torchvision_ops().deform_conv2d(*_plain(input, weight, offset, options)))


def deform_conv_backward_input(
    input: Tensor,
    offset: Tensor,
    grad_output: Tensor,
    grad_input: Tensor,
    grad_offset: Tensor,
    weight: Tensor,
    columns: Tensor,
    **options: int,
) -> None:
    of_input, _, of_offset, *_ = _gradients(grad_output, _plain(input, weight, offset, options))
    grad_input.copy_(of_input)
    grad_offset.copy_(of_offset)


def deform_conv_backward_parameters(
    input: Tensor,
    offset: Tensor,
    grad_output: Tensor,
    grad_weight: Tensor,
    columns: Tensor,
    ones: Tensor,
    *,
    scale: float,
    **options: int,
) -> None:
    # The weights are not passed, and their gradient depends only on their shape.
    of_weight = _gradients(grad_output, _plain(input, grad_weight, offset, options))[1]
    grad_weight.add_(of_weight, alpha=scale)


def modulated_deform_conv_forward(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Tensor,
    offset: Tensor,
    mask: Tensor,
    output: Tensor,
    columns: Tensor,
    **options: int,
) -> None:
    output.copy_(
        torchvision_ops().deform_conv2d(*_modulated(input, weight, offset, mask, bias, output, options))
    )


def modulated_deform_conv_backward(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Tensor,
    offset: Tensor,
    mask: Tensor,
    columns: Tensor,
    grad_input: Tensor,
    grad_weight: Tensor,
    grad_bias: Tensor,
    grad_offset: Tensor,
    grad_mask: Tensor,
    grad_output: Tensor,
    **options: int,
) -> None:
    arguments = _modulated(input, weight, offset, mask, bias, grad_output, options)
    of_input, of_weight, of_offset, of_mask, of_bias = _gradients(grad_output, arguments)
    grad_input.copy_(of_input)
    grad_weight.add_(of_weight)
    if options["with_bias"]:
        grad_bias.add_(of_bias)
    for whole, as_read in ((grad_offset, of_offset), (grad_mask, of_mask)):
        unread = whole.shape[1:].numel() - as_read.shape[1:].numel()
        whole.copy_(pad(as_read.flatten(1), (0, unread)).view(whole.shape))


def _plain(input: Tensor, weight: Tensor, offset: Tensor, options: dict[str, int]) -> list[Any]:
    """torchvision's arguments."""
    tensors = (input, weight, offset, input.new_zeros(len(input), 1), input.new_zeros(len(weight)))
    return [*(widened(x.detach()) for x in tensors), *(options[name] for name in _PLAIN), False]


def _modulated(
    input: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    output: Tensor,
    options: dict[str, int],
) -> list[Any]:
    """torchvision's arguments."""
    bias = bias if options["with_bias"] else input.new_zeros(len(weight))
    tensors = (input, weight, _as_read("offset", offset, output), _as_read("mask", mask, output), bias)
    return [*(widened(x.detach()) for x in tensors), *(options[name] for name in _MODULATED), True]


def _as_read(name: str, maps: Tensor, output: Tensor) -> Tensor:
    """mmcv reads an image's first values as maps of the output's size, and DyHead passes larger ones."""
    shape = maps.shape[:2] + output.shape[2:]
    if maps.numel() < shape.numel():
        raise ValueError(
            f"modulated_deform_conv: {name}: expected shape {list(shape)}, got {list(maps.shape)}"
        )
    return maps.flatten(1)[:, : shape[1:].numel()].reshape(shape)


def _gradients(grad_output: Tensor, arguments: list[Any]) -> tuple[Tensor, ...]:
    """Of the input, the weights, the offsets, the mask and the bias."""
    gradients = tuple(torchvision_ops()._deform_conv2d_backward(widened(grad_output), *arguments))
    # A sample at exactly -1, as on the padding while the offsets are zero, has a slope only in torchvision.
    weight, offset = arguments[1:3]
    by_axis = [x.unflatten(1, (-1, *weight.shape[2:], 2)).unbind(4) for x in (offset, gradients[2])]
    for axis, (shift, slope) in enumerate(zip(*by_axis, strict=True)):  # [N, groups, taps' y and x, y and x]
        stride, padding, dilation = arguments[5 + axis : 11 : 2]
        taps, places = (torch.arange(x.shape[2 + axis], device=x.device) for x in (weight, offset))
        start = (taps * dilation - padding)[:, None] + places * stride
        slope.masked_fill_(shift + (start[:, None] if axis else start[:, None, :, None]) <= -1, 0)
    return gradients
