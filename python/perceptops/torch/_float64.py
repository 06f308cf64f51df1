"""Deformable attention in float64, which no kernel computes. It is for `gradcheck`, and it is slow."""

import itertools
from typing import Any

import torch
from torch import Tensor

from perceptops._api import deformable_attention


def attention_in_float64(
    value: Tensor, spatial_shapes: Any, level_start_index: Any, locations: Tensor, weights: Tensor
) -> Tensor:
    # The operator refuses bad arguments, in its own words.
    deformable_attention(
        value.detach(), spatial_shapes, level_start_index, locations.detach(), weights.detach()
    )

    batch, pixels, heads, _ = value.shape
    sizes = torch.as_tensor(spatial_shapes, device=value.device).long().flip(-1)[:, None]  # [L,1,2] as (w, h)
    starts = torch.as_tensor(level_start_index, device=value.device).long()[:, None]
    fits = (starts >= 0) & (starts + sizes.prod(-1) <= pixels)
    position = locations.double() * sizes - 0.5
    is_near = ((position > -1) & (position < sizes)).all(-1) & fits  # a NaN is not
    position = torch.where(is_near[..., None], position, 0)
    corner = position.floor().long()
    fraction = position - corner

    padded = torch.nn.functional.pad(value, (0, 0, 0, 0, 0, 1))  # a pixel of zeros, for all that is outside
    image = torch.arange(batch, device=value.device).view(-1, 1, 1, 1, 1)
    head = torch.arange(heads, device=value.device).view(-1, 1, 1)
    weights = torch.where(is_near, weights.double(), 0)
    terms = []
    for right, down in itertools.product((0, 1), repeat=2):
        x, y = corner[..., 0] + right, corner[..., 1] + down
        inside = is_near & (x >= 0) & (x < sizes[..., 0]) & (y >= 0) & (y < sizes[..., 1])
        pixel = torch.where(inside, starts + y * sizes[..., 0] + x, pixels)
        across = fraction[..., 0] if right else 1 - fraction[..., 0]
        along = fraction[..., 1] if down else 1 - fraction[..., 1]
        terms.append((padded[image, pixel, head] * (weights * across * along)[..., None]).sum((3, 4)))
    return torch.stack(terms).sum(0)
