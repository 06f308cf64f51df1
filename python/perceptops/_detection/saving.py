"""Saves detections as JSON, and their drawings."""

import json
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from perceptops._detection.drawing import draw_detections
from perceptops._detection.found import Found
from perceptops._io.atomic import atomic_path
from perceptops._io.pictures import save_picture
from perceptops._io.video import Frame, Video, video_writer


class Saved(NamedTuple):
    """What was written for one input."""

    path: Path
    images: int
    detections: int
    most: int  # In one image.


def numbers(values: Any) -> Any:
    """Each as the shortest decimal that reads back as the same value. JSON has no NaN or infinity."""
    if values.ndim:
        return [numbers(value) for value in values]
    return float(str(values)) if math.isfinite(values) else None


def _record(found: Found, row: int) -> dict[str, Any]:
    record = {"box": numbers(found.boxes[row]), "score": numbers(found.scores[row])}
    record["class"] = int(found.classes[row])
    if found.labels and found.labels[row] is not None:
        record["label"] = found.labels[row]
    record["anchor"] = int(found.anchors[row])
    extras = {
        "rotated_box": found.rotated_boxes,
        "keypoints": found.keypoints,
        "mask_coefficients": found.mask_coefficients,
    }
    record |= {name: numbers(values[row]) for name, values in extras.items() if values is not None}
    if found.runs is not None:
        record["mask"] = {"size": found.size, "counts": found.runs[row].tolist()}
    return record


def save_images(stem: Path, images: Iterable[tuple[Image.Image | None, Found]], *, draws: bool) -> Saved:
    """Writes STEM.detections.json for the pages of a picture or the images of a batch, and draws on them."""
    result = Path(f"{stem}.detections.json")
    images = iter(images)
    first_two = list(islice(images, 2))
    counts: list[int] = []
    with atomic_path(result) as scratch, scratch.open("w") as file:
        separator = "\n"
        file.write("[")
        for index, (picture, found) in enumerate(chain(first_two, images)):
            for row in range(len(found)):
                file.write(separator + json.dumps({"image": index} | _record(found, row)))
                separator = ",\n"
            counts.append(len(found))
            if draws:
                drawing = result.with_suffix(".png" if len(first_two) == 1 else f".{index}.png")
                save_picture(draw_detections(picture and picture.copy(), found), drawing)
        file.write("\n]\n")
    return Saved(result, len(counts), sum(counts), max(counts, default=0))


def save_video(
    stem: Path, video: Video, detect: Callable[[Iterator[Any]], Iterable[Found]], *, draws: bool
) -> Saved:
    """Writes STEM.detections.jsonl, a line for each frame, and the drawn video. Few frames are held."""
    result = Path(f"{stem}.detections.jsonl")
    waiting: deque[Frame] = deque()
    frames = detections = most = 0

    def pixels() -> Iterator[Any]:
        for frame in video.frames():
            waiting.append(frame)
            yield frame.pixels

    def draw(frame: Frame, found: Found) -> None:
        add_frame(frame._replace(pixels=np.asarray(draw_detections(Image.fromarray(frame.pixels), found))))

    with ExitStack() as stack:
        file = stack.enter_context(stack.enter_context(atomic_path(result)).open("w"))
        if draws:
            drawn = stack.enter_context(atomic_path(result.with_suffix(".mp4")))
            add_frame = stack.enter_context(video_writer(drawn, video.rate))
        painter = stack.enter_context(ThreadPoolExecutor(1))
        drawing: Future[None] = painter.submit(lambda: None)
        for found in detect(pixels()):
            frame = waiting.popleft()
            if draws:
                drawing.result()
                drawing = painter.submit(draw, frame, found)
            records = [_record(found, row) for row in range(len(found))]
            print(json.dumps({"frame": frames, "time": frame.time, "detections": records}), file=file)
            frames, detections, most = frames + 1, detections + len(found), max(most, len(found))
        drawing.result()
    return Saved(result, frames, detections, most)
