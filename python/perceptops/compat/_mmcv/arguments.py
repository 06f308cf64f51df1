"""Reads mmcv's arguments."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

Choice = TypeVar("Choice")


def chosen(name: str, number: int, choices: Sequence[Choice]) -> Choice:
    """mmcv passes a choice as its position."""
    if not 0 <= number < len(choices):
        expected = ", ".join(f"{position} for {choice}" for position, choice in enumerate(choices))
        raise ValueError(f"{name}: expected {expected}, got {number}")
    return choices[number]


def widened(x: Tensor) -> Tensor:
    """Half precision is for storage: the arithmetic is float32, or float64 where that is given."""
    return x if x.dtype in (torch.float32, torch.float64) else x.float()


def torchvision_ops() -> Any:
    """Its registered ops, which unlike its functions offer a gradient without a forward pass."""
    import torchvision  # noqa: F401 - only models that need it must have it

    return torch.ops.torchvision
