"""The level tables, for layers that are given only a list of sizes."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def level_tables(sizes: Tensor | Sequence[Sequence[Any]], value: Tensor) -> tuple[Tensor, Tensor]:
    """`spatial_shapes` and `level_start_index`, where `value` is."""
    if isinstance(sizes, Tensor):
        shapes = sizes.to(value.device)
    elif torch.compiler.is_compiling() or torch._C._is_tracing() or type(value) is not Tensor:
        # A size may be a symbol, or a traced tensor.
        numbers = [n if isinstance(n, Tensor) else torch.full((), n) for size in sizes for n in size]
        shapes = torch.stack(numbers).view(-1, 2).to(value.device)
    else:
        return _kept_tables(tuple((int(h), int(w)) for h, w in sizes), value.shape[1], value.device)
    areas = shapes[:, 0] * shapes[:, 1]
    return shapes, areas.cumsum(0) - areas


@functools.cache
def _kept_tables(
    sizes: tuple[tuple[int, int], ...], pixels: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """A copy to the GPU would wait, and break a graph's capture. None is dropped: a graph may read it."""
    *starts, total = itertools.accumulate((height * width for height, width in sizes), initial=0)
    if total != pixels:
        raise ValueError(f"the levels {list(sizes)} have {total} pixels, but the value has {pixels}")
    with torch.inference_mode(False):  # training may use them later
        table = torch.tensor([*itertools.chain(*sizes), *starts], device=device)
        return table[: 2 * len(sizes)].view(-1, 2), table[2 * len(sizes) :]
