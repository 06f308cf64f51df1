"""What comes before and after the network in Ultralytics' `predict`. Pickled models name `Yolo`."""

from typing import Any, cast

import ultralytics
from torch import nn
from ultralytics.engine.model import Model
from ultralytics.models.yolo.detect import DetectionPredictor

from perceptops.torch._proof import proved
from perceptops.torch._swapping import Report, Swapped, swap, swapped_class
from perceptops.torch._ultralytics.predictor import STAGES, Predictor

_SERIES = (
    "8.4."  # the digests cover the steps that we replace, but not the loop and the back ends around them
)


class Yolo(Swapped):
    @property
    def task_map(self) -> dict[str, dict[str, Any]]:
        """Ultralytics asks this for a predictor's class whenever it makes a new one."""
        tasks = cast(Any, super()).task_map
        return {task: parts | _served(parts.get("predictor", object)) for task, parts in tasks.items()}


def _served(predictor: type) -> dict[str, type]:
    return (
        {"predictor": swapped_class(Predictor, predictor)}
        if issubclass(predictor, DetectionPredictor)
        else {}
    )


def serve(model: nn.Module, report: Report) -> None:
    for module in model.modules():
        if isinstance(module, Model) and not isinstance(module, Swapped):
            _serve(module, report)


def _serve(model: Any, report: Report) -> None:
    predictor = model.task_map.get(model.task, {}).get("predictor", object)
    if not _served(predictor):
        if not any(isinstance(part, Swapped) for part in model.modules()):  # RT-DETR has its attention
            report.decline(model, "`predict`", f"its predictor is {predictor.__name__}")
        return
    if not ultralytics.__version__.startswith(_SERIES):
        report.decline(model, "`predict`", f"release {ultralytics.__version__} of Ultralytics is unknown")
        return
    doubts = {work: proved(known, predictor).doubt for work, known in STAGES.items()}
    for work, doubt in doubts.items():
        if doubt:
            report.decline(model, work, doubt)
    if served := [*doubts.values()].count(None):
        report.swapped += served
        swap(model, Yolo)
        if type(model.predictor) is predictor:  # it may be in the middle of tracking
            swap(model.predictor, Predictor)
