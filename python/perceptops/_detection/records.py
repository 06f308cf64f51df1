"""Detections as JSON."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from perceptops._detection.head import Size
from perceptops._detection.placement import Found, Mask
from perceptops._io.atomic import atomic_path


def _numbers(values: Any) -> Any:
    """Each as the shortest decimal that reads back as the same value. JSON has no NaN or infinity."""
    if np.ndim(values):
        return [_numbers(value) for value in values]
    return float(str(values)) if math.isfinite(values) else None


def _run_lengths(mask: Mask, size: Size) -> dict[str, list[int]]:
    """COCO's uncompressed form: runs of clear and of set pixels in turn, down each column."""
    width, height = size
    columns = np.zeros((mask.pixels.shape[1], height), bool)
    columns[:, mask.top : mask.top + len(mask.pixels)] = mask.pixels.T
    changes = np.flatnonzero(np.diff(columns.ravel(), prepend=False, append=False)) + mask.left * height
    ends = np.union1d(changes, [width * height])
    return {"size": [height, width], "counts": np.diff(ends, prepend=0).tolist()}


def _record(found: Found, row: int, names: Mapping[int, str]) -> dict[str, Any]:
    index = int(found.classes[row])
    record = {"box": _numbers(found.boxes[row]), "score": _numbers(found.scores[row]), "class": index}
    if index in names:
        record["label"] = names[index]
    record["anchor"] = int(found.anchors[row])
    extras = {
        "rotated_box": found.rotated,
        "keypoints": found.keypoints,
        "mask_coefficients": found.coefficients,
    }
    record |= {name: _numbers(values[row]) for name, values in extras.items() if values is not None}
    if found.masks and found.size:
        record["mask"] = _run_lengths(found.masks[row], found.size)
    return record


def write_detections(path: Path, images: Sequence[Found], names: Mapping[int, str]) -> None:
    lines = [
        json.dumps({"image": image} | _record(found, row, names))
        for image, found in enumerate(images)
        for row in range(len(found.scores))
    ]
    with atomic_path(path) as scratch:
        scratch.write_text("[\n" + ",\n".join(lines) + "\n]\n")
