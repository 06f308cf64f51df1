"""One picture's masks, computed where the model has left its maps."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._api.masks import instance_masks, mask_runs
from perceptops._call import tensor
from perceptops._call.tensor import Tensor
from perceptops._detection.decoding.finished import Arrays, Kept
from perceptops._detection.head import MAP_ROLES, Head
from perceptops._detection.preparation import Placement


def window_on(maps: Any, placement: Placement) -> tuple[float, ...]:
    """The part of the maps that shows the picture."""
    x, y = maps.shape[-1] / placement.input_size[0], maps.shape[-2] / placement.input_size[1]
    left, top, width, height = placement.window
    return left * x, top * y, width * x, height * y


def _beside(maps: Any, array: NDArray[Any]) -> Any:
    array = np.ascontiguousarray(array, np.float32)
    return tensor.upload(array, maps.device, maps.stream) if isinstance(maps, Tensor) else array


def _chosen(maps: Any, rows: NDArray[Any]) -> Any:
    if not isinstance(maps, Tensor):
        return maps[rows]
    chosen = tensor.empty(maps.dtype, (len(rows), *maps.shape[1:]), maps.device, maps.stream)
    for place, row in enumerate(rows.tolist()):
        tensor.copy(chosen.rows(place, 1), maps.rows(row, 1))
    return chosen


@dataclass(frozen=True)
class Masks:
    """The arguments of `mask_runs` and `instance_masks`."""

    maps: Any
    size: tuple[int, int]
    arguments: dict[str, Any]

    @staticmethod
    def of(head: Head, kept: Kept, placement: Placement, arrays: Arrays, image: int) -> "Masks | None":
        """`kept` is in the picture's pixels."""
        roles = head.outputs
        if not (name := next(filter(None, map(roles.get, MAP_ROLES)), None)):
            return None
        maps, arguments = arrays[name], {}
        if "mask_probabilities" in roles:  # [N,1,H,W], with no batch axis.
            maps = maps.reshape((maps.shape[0], *maps.shape[2:]))
        else:
            maps = maps.rows(image, 1).reshape(maps.shape[1:]) if isinstance(maps, Tensor) else maps[image]
        if kept.extras is None:
            maps = _chosen(maps, kept.anchors)
        else:
            arguments = {"coefficients": _beside(maps, kept.extras), "boxes": _beside(maps, kept.boxes)}
        arguments["window"] = window_on(maps, placement)
        return Masks(maps, placement.picture[::-1], arguments)

    def runs(self) -> list[NDArray[Any]]:
        counts, starts = map(np.asarray, mask_runs(self.maps, self.size, **self.arguments))
        return [counts[start:end] for start, end in pairwise(starts.tolist())]

    def write(self, out: Any) -> None:
        """Fills bool [K,H,W] of any library on the maps' GPU, and waits."""
        target = replace(tensor.from_dlpack(out, self.maps.stream), producer=None)
        instance_masks(self.maps, self.size, **self.arguments, out=target)
        tensor.synchronize(self.maps.device, self.maps.stream)
