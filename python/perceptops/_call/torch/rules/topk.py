"""Top-k in torch."""

from typing import Any

from torch import Tensor

from perceptops._call.torch.rule import Gradients, Rule


def _gradient(ctx: Any, grad: Tensor, _grad_indices: Tensor) -> Gradients:
    (indices,) = ctx.saved_tensors
    return [grad.new_zeros(()).expand(ctx.shapes[0]).scatter(ctx.attributes["axis"], indices.long(), grad)]


RULES = {"topk": Rule(_gradient, saved=lambda _, outputs: outputs[1:])}
