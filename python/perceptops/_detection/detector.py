"""The public detector."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np

from perceptops._detection.decoding.labels import Labels, names_of
from perceptops._detection.found import Found
from perceptops._detection.head import BoxFormat, BoxUnit, Layout, Stated, Task
from perceptops._detection.models.reading import PRESET_HEADS, preparation_of, read_detector
from perceptops._detection.preparation import Fit, Preprocess, Resample
from perceptops._detection.running.assembly import assemble
from perceptops._detection.running.frames import frame_of, is_path
from perceptops._detection.running.overlap import overlapped
from perceptops._detection.running.pipeline import Recipe
from perceptops.onnx._model import files

Choice = TypeVar("Choice", bound=Enum)
_READERS = 8  # Threads that decode files.


def _choice(name: str, kind: type[Choice], value: str | None) -> Choice | None:
    if value is not None and value not in (choices := [member.value for member in kind]):
        raise ValueError(f"{name}: expected one of {', '.join(choices)}, got {value!r}")
    return None if value is None else kind(value)


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _numbers(values: float | Sequence[float] | None) -> tuple[float, ...] | None:
    return None if values is None else tuple(np.ravel(values).astype(float).tolist())


class Detector:
    """Finds objects in pictures with an ONNX model. It is safe to call from several threads, and to pickle.

    What is left at None comes from the model's makers. docs/detection.md explains each argument.

    Args:
        model: The model's file.
        device: "cpu", "cuda" or "cuda:1". None takes the GPU if onnxruntime-gpu is installed and finds one.
        preset: How to prepare a picture, where neither the model nor a file beside it says so.
        labels: A name for each class, or a file with one on each line.
        input_size: (height, width), for a model that takes any size.
        mean: A value is (byte - mean) / std. Each is a number, or one for each channel of the model.
        fill: The padding's byte.
        optimize: Rewrite the model in memory, as `perceptops.onnx.optimize` does.
        batch_size: The pictures of one run in `stream`, if the model takes any number. By default 1 on
            the CPU, and up to 16 on a GPU.
    """

    sources: Sequence[Path]
    """The model's files."""
    device: str
    """Where it runs, such as "cpu" or "cuda:0"."""
    names: Mapping[int, str]
    """The classes' names, where they are known."""
    num_classes: int | None
    max_output_boxes: int | None

    def __init__(
        self,
        model: str | PathLike[str],
        *,
        device: str | None = None,
        preset: str | None = None,
        labels: Labels | None = None,
        score_threshold: float | None = None,
        iou_threshold: float | None = None,
        max_output_boxes: int | None = None,
        background_class: int | None = None,
        class_agnostic: bool = False,
        best_class_only: bool | None = None,
        layout: str | None = None,
        task: str | None = None,
        num_classes: int | None = None,
        keypoint_shape: tuple[int, int] | None = None,
        boxes: str | None = None,
        scores: str | None = None,
        box_format: str = "corners",
        box_unit: str | None = None,
        sigmoid: bool = False,
        input_size: tuple[int, int] | None = None,
        fit: str | None = None,
        resample: str | None = None,
        fill: int | None = None,
        swap_channels: bool | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        optimize: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self._arguments = {name: value for name, value in locals().items() if name != "self"}
        path, chosen = Path(model), _choice("preset", Preprocess, preset)
        self._arguments["model"] = path.absolute()
        for name in ("num_classes", "keypoint_shape", "input_size", "batch_size"):
            if (value := self._arguments[name]) is not None and np.min(value) < 1:
                raise ValueError(f"{name}: expected at least 1, got {value}")
        stated = Stated(
            layout=_choice("layout", Layout, layout),
            task=_choice("task", Task, task),
            num_classes=num_classes,
            keypoint_shape=keypoint_shape and (keypoint_shape[0], keypoint_shape[1]),
            input_size=input_size and (input_size[1], input_size[0]),
            boxes=boxes,
            scores=scores,
            box_format=None if box_format == "corners" else _choice("box_format", BoxFormat, box_format),
            box_unit=_choice("box_unit", BoxUnit, box_unit),
            sigmoid=sigmoid,
            background_class=background_class,
        ).over(PRESET_HEADS.get(chosen, Stated()))
        amendments = _given(
            fit=_choice("fit", Fit, fit),
            resample=_choice("resample", Resample, resample),
            fill=fill,
            swap_channels=swap_channels,
            mean=_numbers(mean),
            std=_numbers(std),
        )
        limits = _given(
            score_threshold=score_threshold,
            iou_threshold=iou_threshold,
            max_output_boxes=max_output_boxes,
            background_class=stated.background_class,
            class_agnostic=class_agnostic,
            best_class_only=best_class_only,
        )
        loaded = files.load(path)
        reading, picture = read_detector(loaded, path, stated)
        self.sources = sorted(files.sources_of(loaded))
        self.names = reading.notes.names if labels is None else names_of(labels, reading.head)
        if labels is not None:  # Another process may not have the file.
            self._arguments["labels"] = list(self.names.values())
        how = preparation_of(reading, loaded, path, chosen, amendments)
        recipe = Recipe(how, reading.head, reading.limits(limits), self.names, labels is not None)
        self.num_classes, self.max_output_boxes = reading.head.classes, recipe.limits.max_output_boxes
        batch_size = batch_size if reading.takes_batches else 1
        self._pipeline = assemble(
            loaded, picture, recipe, device=str(device or "auto"), optimize=optimize, batch_size=batch_size
        )
        self.device = self._pipeline.runner.device

    def __str__(self) -> str:
        """How the model was read."""
        how, head, limits, *_ = self._pipeline.recipe
        place = "the CPU" if self.device == "cpu" else self.device
        return f"on {place}; pictures are {how}; read as {head}; {limits.described(head)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._arguments), ()

    @overload
    def __call__(self, pictures: list[Any] | tuple[Any, ...]) -> list[Found]: ...
    @overload
    def __call__(self, pictures: Any) -> Found: ...
    def __call__(self, pictures: Any) -> Found | list[Found]:
        """Takes uint8 RGB [H,W,3] of any array library, a PIL image or a path. A list gives a list."""
        if isinstance(pictures, list | tuple) or getattr(pictures, "ndim", 3) == 4:
            return [self(pictures[0])] if len(pictures) == 1 else list(self.stream(pictures))
        (job,) = self._pipeline.jobs([frame_of(pictures)], 1)
        return self._pipeline.finish(job)[0]

    def stream(self, pictures: Iterable[Any]) -> Iterator[Found]:
        """The detections of each picture, in order. Later pictures are read and prepared meanwhile.

        The pictures are pulled in the caller's thread, at most three batches ahead, and each is done with
        before the next is pulled. If one is bad, or the iterable fails, the earlier results still come.
        """
        if is_path(pictures):
            raise TypeError(f"stream takes an iterable of pictures, got the one path {pictures}")
        frames = overlapped(frame_of, pictures, _READERS, is_path)
        batches = overlapped(self._pipeline.finish, self._pipeline.jobs(frames), self._pipeline.runner.lanes)
        return (found for batch in batches for found in batch)
