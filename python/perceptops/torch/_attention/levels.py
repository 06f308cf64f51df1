"""The level tables, from whatever a layer is given."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from perceptops._call.torch.private import is_tracing


def level_tables(
    value: Tensor, sizes: Any, shapes: Tensor | None = None, starts: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`spatial_shapes` and `level_start_index`, where `value` is. `sizes` is a list, a tensor or None."""
    if shapes is not None and starts is not None:
        return shapes, starts
    sizes = shapes if sizes is None else sizes
    if isinstance(sizes, Tensor):
        shapes = sizes.to(value.device)
    elif _is_traced(value):  # a size may be a symbol, or a traced tensor
        numbers = [n if isinstance(n, Tensor) else torch.full((), n) for size in sizes for n in size]
        shapes = torch.stack(numbers).view(-1, 2).to(value.device)
    else:
        sizes = tuple((int(height), int(width)) for height, width in sizes)
        *firsts, total = itertools.accumulate((height * width for height, width in sizes), initial=0)
        if total != value.shape[1]:
            raise ValueError(
                f"the levels {list(sizes)} have {total} pixels, but the value has {value.shape[1]}"
            )
        return _kept(sizes, value.device), _kept(tuple(firsts), value.device)
    areas = shapes[:, 0] * shapes[:, 1]
    return shapes, areas.cumsum(0) - areas


def table_of(numbers: Sequence[int], value: Tensor) -> Tensor:
    return (
        torch.tensor(numbers, device=value.device) if _is_traced(value) else _kept((*numbers,), value.device)
    )


def _is_traced(value: Tensor) -> bool:
    return torch.compiler.is_compiling() or is_tracing() or type(value) is not Tensor


@functools.cache
def _kept(numbers: tuple[Any, ...], device: torch.device) -> Tensor:
    """A copy to the GPU would wait, and break a graph's capture. None is dropped: a graph may read it."""
    with torch.inference_mode(False):  # training may use it later
        return torch.tensor(numbers, device=device)
