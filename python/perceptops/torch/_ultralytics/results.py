"""Rows of detections to Ultralytics' `Results`."""

import functools
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from ultralytics.models.yolo.detect import DetectionPredictor

from perceptops._api.masks import instance_masks

_MASK_BYTES_A_CALL = 2**27  # each picture of a call is padded to the same number of masks


def results_of(
    predictor: Any, construct: Any, rows: Tensor, counts: list[int], batch: Tensor, frames: list[Any]
) -> list[Any]:
    """The library's own `construct` scales the rows in place, but once for all the frames of one size."""
    by_size = defaultdict(list)
    for index, frame in enumerate(frames):
        by_size[frame.shape].append(index)
    results = {}
    for group in by_size.values():
        chosen = rows if len(by_size) == 1 else torch.stack([rows[index] for index in group])
        together = construct(chosen.flatten(0, 1), batch, frames[group[0]], "")
        for place, index in enumerate(group):
            start = place * rows.shape[1]
            result = results[index] = together[start : start + counts[index]]
            result.orig_img, result.path = frames[index], predictor.batch[0][index]
    return [results[index] for index in range(len(frames))]


def results_with_masks(
    predictor: Any, rows: Tensor, counts: list[int], prototypes: Tensor, batch: Tensor, frames: list[Any]
) -> list[Any]:
    """Masks of the network's input size. A detection whose mask is empty is dropped, which takes a wait."""
    height, width = batch.shape[2:]
    step = max(_MASK_BYTES_A_CALL // (max(*counts, 1) * height * width), 1)
    parts = []
    for start in range(0, len(frames), step):
        part = slice(start, start + step)
        found = rows[part, : max(counts[part])]
        masks = instance_masks(
            prototypes[part], (height, width), coefficients=found[..., 6:], boxes=found[..., :4]
        )
        parts.append((pixels := masks.view(torch.uint8), pixels.amax((2, 3))))

    construct = functools.partial(DetectionPredictor.construct_result, predictor)
    results = results_of(predictor, construct, rows, counts, batch, frames)
    by_picture = (each for pixels, peaks in parts for each in zip(pixels, peaks.tolist(), strict=True))
    for index, (pixels, peaks) in enumerate(by_picture):
        if count := counts[index]:
            results[index].update(masks=pixels[:count])
            if len(filled := [row for row in range(count) if peaks[row]]) < count:
                results[index] = results[index][torch.tensor(filled, dtype=torch.int64, device=rows.device)]
    return results
