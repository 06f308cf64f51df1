"""Runs a detector over the pictures and videos that `perceptops detect` is given."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from perceptops._detection.coco import CocoResults
from perceptops._detection.found import Found
from perceptops._detection.saving import Saved, save_images, save_video
from perceptops._io.atomic import refuse_to_replace
from perceptops._io.errors import Unsettled
from perceptops._io.folders import result_stems
from perceptops._io.pictures import PICTURE_SUFFIXES, is_picture, open_picture, read_pages
from perceptops._io.video import VIDEO_SUFFIXES, open_video
from perceptops.cli._batch import Batch, counted

if TYPE_CHECKING:
    from perceptops._detection.detector import Detector

_MOST_THREADS = 8  # Each holds a picture and its drawing.


def summary_of(saved: Saved, limit: int | None, remarks: Sequence[str] = ()) -> str:
    full = ["at the limit of --max-output-boxes"] * (saved.most == limit)
    return f"{', '.join([counted(saved.detections, 'detection'), *full, *remarks])} -> {saved.path}"


def _detect_in_video(detector: "Detector", path: Path, stem: Path, draw: bool) -> str:
    with open_video(path) as video:

        def detect(frames: Iterator[Any]) -> Iterator[Found]:
            found = detector.stream(frames)
            yield from tqdm(found, path.name, video.promised_frames, unit="frame", leave=False, disable=None)

        saved = save_video(stem, video, detect, draws=draw)
    summary = summary_of(saved, detector.max_output_boxes, [counted(saved.images, "frame")])
    if video.fault:
        raise ValueError(f"{video.fault}. Its good frames gave {summary}")
    return summary


def detect_files(
    detector: "Detector",
    inputs: Sequence[Path],
    output: Path,
    *,
    draw: bool,
    coco: Path | None,
    annotations: Path | None,
) -> None:
    if annotations and not coco:
        raise ValueError("--annotations gives the ids for --coco: pass that too")
    batch = Batch(inputs, PICTURE_SUFFIXES + VIDEO_SUFFIXES, also=is_picture, kind="picture or video")
    stems = result_stems(batch.files, output)
    videos = [path for path in batch.files if path.suffix.lower() in VIDEO_SUFFIXES]
    sources = [*detector.sources, *filter(None, [annotations])]
    results = None
    if coco:
        if videos:
            raise ValueError(f"--coco is for pictures, but {videos[0]} is a video")
        refuse_to_replace(coco, [*sources, *batch.files])
        results = CocoResults(batch.files, annotations, detector.names, detector.num_classes)

    def job(path: Path) -> str:
        is_video = path.suffix.lower() in VIDEO_SUFFIXES
        for suffix in ("jsonl", "mp4") if is_video else ("json", "png"):
            refuse_to_replace(Path(f"{stems[path]}.detections.{suffix}"), sources)
        if is_video:
            return _detect_in_video(detector, path, stems[path], draw)
        if results:
            picture = open_picture(path)
            results.add(path, found := detector(picture))
            saved = save_images(stems[path], [(picture, found)], draws=draw)
        else:
            saved = save_images(
                stems[path], ((page, detector(page)) for page in read_pages(path)), draws=draw
            )
        return summary_of(saved, detector.max_output_boxes, [f"{saved.images} pages"] * (saved.images > 1))

    # Decoding and drawing take far longer than a network. A video keeps the cores busy by itself.
    threads = 1 if videos else min(len(os.sched_getaffinity(0)), _MOST_THREADS)
    # What is open about the model is so for every picture.
    batch.run(job, fatal=(Unsettled,), threads=threads)
    if coco and results and batch.failures < batch.tried:
        print(f"{results.save(coco)} -> {coco}")
    batch.exit_if_failed()
