"""Deformable attention in torch."""

from typing import Any

import torch
from torch import Tensor

from perceptops._call.torch.rule import Gradients, Rule
from perceptops._call.torch.run import run


def _gradient(ctx: Any, grad: Tensor) -> Gradients:
    """Each of the two operators has a backward one with its inputs and attributes, but for `merge_heads`."""
    inputs = ctx.saved_tensors
    attributes = {**ctx.attributes, "deterministic": torch.are_deterministic_algorithms_enabled()}
    if attributes.pop("merge_heads"):
        grad = grad.reshape(*grad.shape[:2], *inputs[0].shape[2:])
    grad_value, *others = run(f"{ctx.operator.name}_backward", attributes, [*inputs, grad])
    return [grad_value, None, None, *others]


_FORWARD = Rule(_gradient, saved=lambda inputs, _: inputs)

RULES = {
    "deformable_attention": _FORWARD,
    "fused_deformable_attention": _FORWARD,
}
