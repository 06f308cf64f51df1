"""A detector's anchors in three kernels, where torchvision takes ten for each level."""

import functools
from typing import Any

import torch
from torch import Tensor

from perceptops.torch._proof.known import KnownCode
from perceptops.torch._torchvision.stage import Stage


class Anchors(Stage):
    _known = KnownCode("Anchors", "forward", leaving=("set_cell_anchors",))
    _work = "the anchors"

    def forward(self: Any, image_list: Any, feature_maps: list[Tensor]) -> Any:
        first = feature_maps[0]
        if not self._serves(first) or len(feature_maps) != len(self.cell_anchors):
            return self._original.forward(self, image_list, feature_maps)
        self.set_cell_anchors(first.dtype, first.device)
        levels = [
            (*maps.shape[-2:], len(cell)) for maps, cell in zip(feature_maps, self.cell_anchors, strict=True)
        ]
        places, kinds = _layout(*image_list.tensors.shape[-2:], tuple(levels), first.device)
        around_the_origin = torch.cat(self.cell_anchors).index_select(0, kinds)
        return [places + around_the_origin for _ in image_list.image_sizes]


@functools.lru_cache(4)
@torch.inference_mode(False)  # training may use them later
def _layout(
    height: int, width: int, levels: tuple[tuple[int, int, int], ...], device: torch.device
) -> tuple[Tensor, Tensor]:
    """Each anchor's place as (x, y, x, y), and its row among the cell anchors of all levels."""
    count = functools.partial(torch.arange, dtype=torch.int32, device=device)
    tables, first = [], 0
    for rows, columns, kinds in levels:
        y, x, kind = torch.meshgrid(
            count(rows) * (height // rows),
            count(columns) * (width // columns),
            count(first, first + kinds),
            indexing="ij",
        )
        tables.append(torch.stack([x, y, x, y, kind], -1).view(-1, 5))
        first += kinds
    table = torch.cat(tables)
    return table[:, :4], table[:, 4].contiguous()
