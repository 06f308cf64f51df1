"""Flatten and concatenate in torch."""

import math
from typing import Any

import torch
from torch import Tensor

from perceptops._call.torch.rule import Gradients, Rule


def _gradient(ctx: Any, grad: Tensor) -> Gradients:
    rows = grad.flatten(1)
    if ctx.attributes["ignore_batch"]:
        rows = torch.cat([rows.sum(0, keepdim=True), torch.zeros_like(rows)])[:-1]
    parts = torch.split(rows, [math.prod(shape[1:]) for shape in ctx.shapes], dim=1)
    return [part.reshape(shape) for part, shape in zip(parts, ctx.shapes, strict=True)]


RULES = {"flatten_concat": Rule(_gradient)}
