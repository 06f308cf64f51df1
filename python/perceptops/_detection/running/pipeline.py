"""The way from frames to detections, which is the same on every device."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from perceptops._call import Library
from perceptops._call.tensor import Tensor
from perceptops._detection.decoding.finished import (
    Arrays,
    best_of,
    refuse_contradictions,
    selected,
)
from perceptops._detection.decoding.labels import expect_named
from perceptops._detection.decoding.masks import Masks
from perceptops._detection.decoding.placement import place
from perceptops._detection.found import Found
from perceptops._detection.head import Head, Size
from perceptops._detection.limits import Limits
from perceptops._detection.models.inlet import Inlet
from perceptops._detection.preparation import Placement, Preparation
from perceptops._detection.running.batch_masks import BatchRuns
from perceptops._detection.running.frames import Frame, frame_of
from perceptops._detection.running.runners import Batch, Runner

_USUAL_BATCH = 16
_USUAL_PIXELS = 640 * 640  # Larger inputs get smaller batches.
# A head that has given so many sensible detections is believed, so that one odd box cannot end a video.
_ENOUGH_TO_BELIEVE = 50
_SIZES = 16
_ARRAYS = ("boxes", "scores", "classes", "anchors", "rotated_boxes", "keypoints", "mask_coefficients")


class _Entry(NamedTuple):
    placement: Placement
    device: int
    library: Library | None


@dataclass
class Job:
    """Pictures that are prepared, and wait for the network."""

    batch: Batch
    size: Size
    capacity: int
    entries: list[_Entry] = field(default_factory=list)


def _in_kind(found: Found, masks: Masks | None, library: Library, device: int) -> Found:
    given = {name: array for name in _ARRAYS if (array := getattr(found, name)) is not None}
    arrays = [library.from_host(array) for array in given.values()]
    if masks and len(found) and isinstance(masks.maps, Tensor) and masks.maps.device == device:
        arrays.append(library.empty((len(found), *masks.size), "bool"))
        masks.write(arrays[-1])
    elif masks:
        arrays.append(library.from_host(found.masks))
    answers = dict(zip([*given, "masks"], library.give(arrays), strict=False))
    dense = answers.pop("masks", None)
    found = replace(found, **answers)
    vars(found)["masks"] = dense  # In the place of the cached property, which would unpack them on the host.
    return found


class Recipe(NamedTuple):
    """What a model's makers and the caller have settled."""

    how: Preparation
    head: Head  # As the model's file has it.
    limits: Limits
    names: Mapping[int, str]
    are_callers_names: bool


@dataclass
class Pipeline:
    recipe: Recipe
    finished: Head  # As the runner gives it.
    inlet: Inlet
    runner: Runner
    has_batch_masks: bool
    fixed_batch: int | None
    batch_size: int | None  # None: by the input's size.
    believed: int = 0

    def __post_init__(self) -> None:
        # A video's frames are all alike, and each microsecond before the network counts.
        self._place = lru_cache(_SIZES)(partial(self.recipe.how.place, has_mask=self.inlet.has_mask))
        self._ports = lru_cache(_SIZES)(self.inlet.ports)

    def _capacity(self, size: Size, most: int | None) -> int:
        usual = max(1, min(_USUAL_BATCH, _USUAL_BATCH * _USUAL_PIXELS // (size[0] * size[1])))
        return self.fixed_batch or (1 if most == 1 else self.batch_size or usual)

    def jobs(self, frames: Iterable[Frame], most: int | None = None) -> Iterator[Job]:
        """Batches of neighbouring frames. `most` is the number of frames, if it is known."""
        job = None
        try:
            for frame in frames:
                placement = self._place(frame.size)
                if job and job.size != placement.input_size:
                    yield job
                    job = None
                if job is None:
                    capacity = self._capacity(size := placement.input_size, most)
                    job = Job(self.runner.batch(self._ports(size), capacity), size, capacity)
                job.batch.put(len(job.entries), frame, self.recipe.how, placement)
                self.inlet.fill_others(job.batch.inputs, len(job.entries), placement)
                job.entries.append(_Entry(placement, frame.device, frame.library))
                if most is None:  # The source may write its next frame into the same memory.
                    job.batch.let_go()
                if len(job.entries) == job.capacity:
                    yield job
                    job = None
        except Exception:
            if job and job.entries:
                yield job
            raise
        if job:
            yield job

    def _found(self, arrays: Arrays, image: int, entry: _Entry, runs: BatchRuns | None) -> Found:
        (_, read, limits, names, are_callers_names), head = self.recipe, self.finished
        kept = best_of(head, arrays, image, limits) if head is read else selected(head, arrays, image)
        if not read.exporter and self.believed < _ENOUGH_TO_BELIEVE:
            refuse_contradictions(replace(read, input_size=entry.placement.input_size), kept)
            self.believed += len(kept.scores)
        if are_callers_names:
            expect_named(kept, names)
        found, kept = place(head, kept, entry.placement, arrays, image, names, runs.of if runs else None)
        if not entry.library:
            return found
        return _in_kind(
            found, Masks.of(head, kept, entry.placement, arrays, image), entry.library, entry.device
        )

    def _results(self, batch: Batch, arrays: Arrays, entries: list[_Entry]) -> list[Found]:
        runs = None
        if self.has_batch_masks:
            runs = BatchRuns(batch, self.finished, arrays, [entry.placement for entry in entries])
        else:
            batch.wait()
        return [self._found(arrays, image, entry, runs) for image, entry in enumerate(entries)]

    def _run_together(self, job: Job) -> Arrays | None:
        """None if the model turns out not to take a batch, though its input says that it does."""
        try:
            arrays = job.batch.run(0, job.capacity)
            if self.fixed_batch or len(arrays[self.finished.main]) == job.capacity:
                return arrays
        except RuntimeError:
            if self.fixed_batch:
                raise
        self.batch_size = 1
        return None

    def finish(self, job: Job) -> list[Found]:
        batch, entries = job.batch, job.entries
        # A batch of another size would need another graph, so the last one is padded or taken singly.
        is_worth_it = self.fixed_batch or len(entries) > max(1, job.capacity // 4)
        if is_worth_it and (arrays := self._run_together(job)):
            found = self._results(batch, arrays, entries)
        else:
            found = [self._results(batch, batch.run(row, 1), [entry])[0] for row, entry in enumerate(entries)]
        batch.close()
        return found

    def warm_up(self, size: Size) -> None:
        (job,) = self.jobs([frame_of(np.zeros((size[1], size[0], 3), np.uint8))], 1)
        job.batch.run(0, job.capacity)
        job.batch.wait()
        job.batch.close()
