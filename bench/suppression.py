"""NMS as detectors call it: on a whole head, on very many boxes, and in place of other libraries."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import perceptops

from .checks import WrongResultError
from .generators import yolo
from .results import OURS, Row, Settings
from .timing import Call, by_clock, by_graph
from .workload import Array

_ULTRALYTICS_RULE: dict[str, Any] = {
    "best_class_only": True,
    "strict": True,
    "iou_threshold": 0.7,
    "max_output_boxes": 300,
}


def _tensor(array: Array, settings: Settings) -> Any:
    import torch

    return torch.from_numpy(np.ascontiguousarray(array)).to(settings.device)


def _expect_equal(ours: Any, theirs: Any) -> None:
    if ours.tolist() != theirs.tolist():
        raise WrongResultError("it keeps other boxes")


def _kernel_time(call: Call, settings: Settings) -> float:
    return by_graph(call) if settings.device == "cuda" else by_clock(call, "cpu", settings.seconds)


def _whole_calls(calls: dict[str, Call], settings: Settings) -> Row:
    return {"us": {name: by_clock(call, settings.device, settings.seconds) for name, call in calls.items()}}


def _head(batch: int, dtype: str, settings: Settings) -> Any:
    """[B,84,8400], as YOLOv8 gives it."""
    tensors = yolo(batch).tensors
    low, high = np.split(tensors["boxes"], 2, axis=2)
    rows = np.concatenate([(low + high) / 2, high - low, tensors["scores"]], 2)
    return _tensor(rows.swapaxes(1, 2).astype(dtype), settings)


def _on_head(head: Any, **options: Any) -> Any:
    return perceptops.nms(head[:, :4].mT, head[:, 4:].mT, box_format="center", **options)


def _in_place(batch: int, dtype: str, options: dict[str, Any], settings: Settings) -> Row:
    head = _head(batch, dtype, settings)
    views = [head[:, :4].mT, head[:, 4:].mT]
    calls = {
        name: partial(perceptops.nms, *inputs, box_format="center", **options)
        for name, inputs in {
            OURS: views,
            "perceptops, dense [B,A,C]": [x.contiguous() for x in views],
        }.items()
    }
    _expect_equal(*(call().indices for call in calls.values()))
    return {"us": {name: _kernel_time(call, settings) for name, call in calls.items()}}


def _apart(count: int, settings: Settings) -> Row:
    low = np.stack(np.divmod(np.arange(count), 1000), 1) * 2
    boxes = _tensor(np.hstack([low, low + 1]).astype("float32"), settings)
    scores = _tensor(np.linspace(1, 0.3, count, dtype="float32"), settings)
    call = partial(perceptops.nms, boxes, scores, max_output_boxes=count)
    _expect_equal(call().indices, np.arange(count))
    return {"us": {OURS: _kernel_time(call, settings)}}


def _against_ultralytics(threshold: float, settings: Settings) -> Row:
    """Both give tensors of the detections' length, for which they wait."""
    os.environ["YOLO_OFFLINE"] = "true"  # no network and no analytics
    import torchvision  # noqa: F401 - Ultralytics takes its faster NMS once it is loaded
    from ultralytics.utils.nms import non_max_suppression

    def ours() -> list[Any]:
        count, *parts = _on_head(head, score_threshold=threshold, **_ULTRALYTICS_RULE)
        length = int(count)
        return [part[0, :length] for part in parts]

    head = _head(1, "float32", settings)
    theirs = partial(non_max_suppression, head, threshold, _ULTRALYTICS_RULE["iou_threshold"])
    _expect_equal(ours()[0], theirs()[0][:, :4])
    return _whole_calls({OURS: ours, "Ultralytics": theirs}, settings)


def _against_torchvision(name: str, count: int, settings: Settings) -> Row:
    """On boxes that crowd each other, as torchvision's own tests draw them."""
    import torchvision

    import perceptops.torch

    rng = np.random.default_rng(0)
    low, size = rng.random((2, count, 2), "float32") * 100
    arrays = [
        np.hstack([low, low + size]),
        rng.permutation(count).astype("float32"),
        rng.integers(80, size=count),
    ]
    inputs = [_tensor(array, settings) for array in arrays[: 2 if name == "nms" else 3]]
    libraries = {OURS: perceptops.torch, "torchvision": torchvision.ops}
    calls: dict[str, Call] = {
        key: partial(getattr(library, name), *inputs, 0.5) for key, library in libraries.items()
    }
    _expect_equal(*(call() for call in calls.values()))
    return _whole_calls(calls, settings)


_ROWS: dict[str, Callable[[Settings], Row]] = {
    "head-b1": partial(_in_place, 1, "float32", {}),
    "head-b32-fp16": partial(_in_place, 32, "float16", {}),
    "best-class-b1": partial(_in_place, 1, "float32", _ULTRALYTICS_RULE),
    "best-class-b32-fp16": partial(_in_place, 32, "float16", _ULTRALYTICS_RULE),
    **{f"apart-{count}": partial(_apart, count) for count in (10_000, 100_000)},
    **{f"detections-{score}": partial(_against_ultralytics, score) for score in (0.25, 0.001)},
    **{
        f"{name}-{count}": partial(_against_torchvision, name, count)
        for name in ("nms", "batched_nms")
        for count in (100, 3000, 10_000)
    },
}
ROWS = {f"suppression/{name}": measure for name, measure in _ROWS.items()}
