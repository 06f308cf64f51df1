"""Rows of detections to Ultralytics' `Results`."""

import functools
from typing import Any

import torch
from torch import Tensor
from ultralytics.models.yolo import detect, obb, pose
from ultralytics.utils import ops

from perceptops._api.masks import instance_masks

Size = tuple[int, int]

_MASK_BYTES_A_CALL = 2**27  # each picture of a call is padded to the same number of masks


def results_of(predictor: Any, rows: Tensor, counts: list[int], size: Size, frames: list[Any]) -> list[Any]:
    """The rows are in the pixels of the network's input, and are overwritten."""
    if isinstance(predictor, obb.OBBPredictor):
        parts = {"obb": torch.cat([rows[..., :4], rows[..., -1:], rows[..., 4:6]], -1)}
        _into_frames(torch.unflatten(parts["obb"][..., :4], 2, (2, 2)), size, frames, is_rotated=True)
    else:
        parts = {"boxes": rows[..., :6]}
        _into_frames(torch.unflatten(rows[..., :4], 2, (2, 2)), size, frames)
    if isinstance(predictor, pose.PosePredictor):
        parts["keypoints"] = torch.unflatten(rows[..., 6:], 2, predictor.model.kpt_shape)
        _into_frames(parts["keypoints"], size, frames)
    names = predictor.model.names
    return [
        detect.predict.Results(frame, path, names, **{key: x[index, :count] for key, x in parts.items()})
        for index, (frame, path, count) in enumerate(zip(frames, predictor.batch[0], counts, strict=False))
    ]


def _into_frames(points: Tensor, size: Size, frames: list[Any], is_rotated: bool = False) -> None:
    """[B,K,P,2 or more], in place. The steps are the library's, so that they round as they do there."""
    are_alike = len({frame.shape for frame in frames}) == 1
    for each, frame in [(points, frames[0])] if are_alike else zip(points, frames, strict=True):
        for values, (padding, gain, end) in zip(each.unbind(-1), _axes(size, frame.shape[:2]), strict=False):
            if padding:
                (values[..., 0] if is_rotated else values).sub_(padding)  # a centre moves, but no side
            values.div_(gain)
            if not is_rotated:
                values.clamp_(0, end)


@functools.lru_cache(256)
def _axes(size: Size, frame: Size) -> list[tuple[int, float, int]]:
    """The padding, gain and end of x and of y. Releases differ in them, so the library is asked."""
    unit = torch.tensor([[0, 0, 1, 1]], dtype=torch.float64, device="cpu")
    ((x, y, width, height),) = ops.scale_boxes(size, unit, frame, xywh=True).tolist()
    return [(round(-x / width), 1 / width, frame[1]), (round(-y / height), 1 / height, frame[0])]


def results_with_masks(
    predictor: Any, rows: Tensor, counts: list[int], size: Size, frames: list[Any], prototypes: Tensor
) -> list[Any]:
    """Masks of the network's input size. A detection whose mask is empty is dropped, which takes a wait."""
    step = max(_MASK_BYTES_A_CALL // (max(*counts, 1) * size[0] * size[1]), 1)
    parts = []
    for start in range(0, len(frames), step):
        part = slice(start, start + step)
        found = rows[part, : max(counts[part])]
        masks = instance_masks(prototypes[part], size, coefficients=found[..., 6:], boxes=found[..., :4])
        parts.append((pixels := masks.view(torch.uint8), pixels.amax((2, 3))))

    results = results_of(predictor, rows, counts, size, frames)
    by_picture = (each for pixels, peaks in parts for each in zip(pixels, peaks.tolist(), strict=True))
    for index, (pixels, peaks) in enumerate(by_picture):
        if count := counts[index]:
            results[index].update(masks=pixels[:count])
            if len(filled := [row for row in range(count) if peaks[row]]) < count:
                results[index] = results[index][torch.tensor(filled, dtype=torch.int64, device=rows.device)]
    return results
