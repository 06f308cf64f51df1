"""The functions as PyTorch users call them: eagerly, with Python, allocations and launches in the time."""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import perceptops

from .checks import check
from .generators import topk
from .results import OURS, UNIT, Row, Settings
from .rows import DEPLOYED
from .timing import Call, by_clock
from .workload import Workload

_TURNS = 5

Calls = Callable[[Workload, dict[str, Any]], dict[str, Call]]


def _forward(workload: Workload, tensors: dict[str, Any]) -> dict[str, Call]:
    import torch

    calls: dict[str, Call] = {
        OURS: partial(getattr(perceptops, workload.operator), **tensors, **workload.options)
    }
    check(workload, calls[OURS]())
    if workload.operator == "topk":
        calls["PyTorch"] = partial(torch.topk, tensors["x"], workload.options["k"])
    elif workload.operator == "flatten_concat":
        calls["PyTorch"] = partial(torch.cat, [x.flatten(1) for x in tensors["inputs"]], 1)
    return calls


def _on_a_head(workload: Workload, tensors: dict[str, Any]) -> dict[str, Call]:
    """The call slices [B,4+C,A], as YOLOv8 gives it."""
    import torch

    head = torch.cat([tensors["boxes"], tensors["scores"]], 2).mT.contiguous()

    def call() -> Any:
        return perceptops.nms(head[:, :4].mT, head[:, 4:].mT, **workload.options)

    check(workload, call())
    return {OURS: call}


def _forward_and_backward(workload: Workload, tensors: dict[str, Any]) -> dict[str, Call]:
    import torch

    forward = _forward(workload, tensors)[OURS]
    gradient = torch.ones_like(forward())
    leaves = [x.requires_grad_() for x in tensors.values() if x.is_floating_point()]
    return {OURS: lambda: torch.autograd.grad(forward(), leaves, gradient)}


def _measure(make: Callable[[], Workload], calls_of: Calls, settings: Settings) -> Row:
    import torch

    workload = make()
    calls = calls_of(workload, workload.in_torch(settings.device))
    calls[UNIT] = partial(torch.neg, torch.ones(8, device=settings.device))
    # Waking autograd's thread takes a time that varies widely. Turns even out a drifting clock.
    with torch.autograd.set_multithreading_enabled(False):
        turns = [
            [by_clock(call, settings.device, settings.seconds / _TURNS) for call in calls.values()]
            for _ in range(_TURNS)
        ]
    return {"us": dict(zip(calls, map(statistics.median, zip(*turns, strict=True)), strict=True))}


_FORWARD = ("topk/detr-b8", "attention/decoder-fp16", "concat/ssd-b1", "nms/yolo-b1", "voxelize/kitti-b1")

ROWS: dict[str, Callable[[Settings], Row]] = {
    "eager/topk/router-b16": partial(_measure, partial(topk, (16, 256), 8), _forward),
    **{f"eager/{name}": partial(_measure, DEPLOYED[name], _forward) for name in _FORWARD},
    "eager/nms/yolo-head-b32-fp16": partial(_measure, DEPLOYED["nms/yolo-b32-fp16"], _on_a_head),
    "eager/attention/decoder-step": partial(
        _measure, DEPLOYED["attention/decoder-fp16"], _forward_and_backward
    ),
}
