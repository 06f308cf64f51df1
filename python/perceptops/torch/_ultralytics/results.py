"""Rows of detections to Ultralytics' `Results`."""

import functools
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from ultralytics.models.yolo.detect import DetectionPredictor

from perceptops._api.masks import instance_masks


def results_of(
    predictor: Any, construct: Any, rows: list[Tensor], batch: Tensor, frames: list[Any]
) -> list[Any]:
    """The library's own `construct` scales the rows, but once for all the frames of one size."""
    by_size = defaultdict(list)
    for index, frame in enumerate(frames):
        by_size[frame.shape].append(index)
    results = {}
    for group in by_size.values():
        together, start = (
            construct(torch.cat([rows[index] for index in group]), batch, frames[group[0]], ""),
            0,
        )
        for index in group:
            result = results[index] = together[start : (start := start + len(rows[index]))]
            result.orig_img, result.path = frames[index], predictor.batch[0][index]
    return [results[index] for index in range(len(frames))]


def results_with_masks(
    predictor: Any, rows: list[Tensor], prototypes: Tensor, batch: Tensor, frames: list[Any]
) -> list[Any]:
    """Masks of the network's input size. A detection whose mask is empty is dropped, which takes a wait."""
    masks = {
        index: instance_masks(maps, batch.shape[2:], coefficients=found[:, 6:], boxes=found[:, :4]).view(
            torch.uint8
        )
        for index, (maps, found) in enumerate(zip(prototypes, rows, strict=True))
        if len(found)
    }
    peaks = [each.amax((1, 2)) for each in masks.values()]
    construct = functools.partial(DetectionPredictor.construct_result, predictor)
    results = results_of(predictor, construct, rows, batch, frames)
    is_filled = iter(torch.cat(peaks).tolist() if peaks else ())
    for index, each in masks.items():
        results[index].update(masks=each)
        if len(filled := [row for row in range(len(each)) if next(is_filled)]) < len(each):
            results[index] = results[index][filled]
    return results
