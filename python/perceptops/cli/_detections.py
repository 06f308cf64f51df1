"""Saves and sums up the detections of one input, for `nms` and `detect`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image

from perceptops._detection.placement import Found
from perceptops._detection.records import write_detections
from perceptops._detection.selection import Limits
from perceptops._io.pictures import save_picture
from perceptops.cli._batch import counted
from perceptops.cli._pictures import draw_detections


def save_detections(
    stem: Path,
    images: Sequence[Found],
    limits: Limits,
    names: Mapping[int, str],
    backdrop: Image.Image | None,
    *,
    draws: bool,
    remarks: Sequence[str] = (),
) -> str:
    result = Path(f"{stem}.detections.json")
    write_detections(result, images, names)
    for index, found in enumerate(images if draws else ()):
        drawing = result.with_suffix(".png" if len(images) == 1 else f".{index}.png")
        save_picture(draw_detections(backdrop, found, names), drawing)
    counts = [len(found.scores) for found in images]
    full = ["at the limit of --max-output-boxes"] * (limits.max_output_boxes in counts)
    return f"{', '.join([counted(sum(counts), 'detection'), *full, *remarks])} -> {result}"
