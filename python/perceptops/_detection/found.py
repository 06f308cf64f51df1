"""One picture's detections."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Found:
    """One picture's N detections, best first, in the picture's pixels. What a model does not give is None.

    The arrays are NumPy's, unless the picture was on a GPU: then they are there, in the picture's library.
    """

    boxes: Any  # float32 [N,4]: x0, y0, x1, y1. For a rotated box, the upright one around it.
    scores: Any  # float32 [N]
    classes: Any  # int32 [N]
    anchors: Any  # int32 [N]: the row of the head that each came from.
    size: tuple[int, int] | None = None  # The picture's height and width.
    labels: Sequence[str | None] | None = None  # None for a class that has no name.
    rotated_boxes: Any = None  # float32 [N,5]: centre, width, height and the angle in radians.
    keypoints: Any = None  # float32 [N,K,2 or 3]: x, y and perhaps a confidence.
    mask_coefficients: Any = None  # float32 [N,E], in place of masks where the prototypes are missing.
    runs: Sequence[NDArray[Any]] | None = None  # Each mask in COCO's uncompressed form, always on the host.

    def __len__(self) -> int:
        return int(self.scores.shape[0])

    @cached_property
    def masks(self) -> Any:
        """bool [N,H,W]. On the host it is unpacked from `runs` on first use, since it is large."""
        if self.runs is None or self.size is None:
            return None
        masks = np.zeros((len(self.runs), *self.size), bool)
        for mask, counts in zip(masks, self.runs, strict=True):
            left, columns = unpack_runs(counts, self.size[0])
            mask[:, left : left + columns.shape[1]] = columns
        return masks


def unpack_runs(counts: NDArray[Any], height: int) -> tuple[int, NDArray[np.bool_]]:
    """The first column that a mask touches, and [height, columns] from there to the last that it touches."""
    lengths = np.array(counts[: len(counts) // 2 * 2], np.int64)  # Without the last clear run.
    if not len(lengths):
        return 0, np.zeros((height, 0), bool)
    left, lengths[0] = divmod(int(lengths[0]), height)
    lengths = np.append(lengths, -lengths.sum() % height)
    return left, np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, height).T
