"""Pillar scatter in torch."""

from typing import Any

import torch
from torch import Tensor

from perceptops._call.torch.rule import Gradients, Rule


def _gather(grad: Tensor, coords: Tensor, samples: Tensor, used: Tensor) -> Tensor:
    """Each row's part of the map's gradient: none if it is unused, off the map, or under a later row."""
    batch, channels, height, width = grad.shape
    y, x = coords[..., 2].long(), coords[..., 3].long()
    if batch == 0:
        return grad.new_zeros((*y.shape, channels))
    placed = used & (y >= 0) & (y < height) & (x >= 0) & (x < width)
    samples, cells = torch.where(placed, samples, 0), torch.where(placed, y * width + x, 0)
    rows = torch.arange(y.shape[-1], device=y.device).expand_as(y)
    places = samples * (height * width) + cells
    last_row = rows.new_full((batch * height * width,), -1).scatter_reduce(
        0, places.flatten(), torch.where(placed, rows, -1).flatten(), "amax"
    )
    visible = placed & (last_row[places] == rows)
    return torch.where(visible[..., None], grad.flatten(2).transpose(1, 2)[samples, cells], 0)


def _gradient(ctx: Any, grad: Tensor) -> Gradients:
    coords, count = ctx.saved_tensors
    samples = torch.arange(coords.shape[0], device=coords.device)[:, None]
    used = torch.arange(coords.shape[1], device=coords.device) < count[:, None]
    return [_gather(grad, coords, samples, used), None, None]


def _packed_gradient(ctx: Any, grad: Tensor) -> Gradients:
    [coords] = ctx.saved_tensors
    samples = coords[:, 0].long()
    return [_gather(grad, coords, samples, (samples >= 0) & (samples < grad.shape[0])), None]


RULES = {
    "pillar_scatter": Rule(_gradient, saved=lambda inputs, _: inputs[1:]),
    "packed_pillar_scatter": Rule(_packed_gradient, saved=lambda inputs, _: inputs[1:]),
}
