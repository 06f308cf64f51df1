"""Attention forward plus backward, as an eager training step runs it."""

from collections.abc import Callable
from typing import Any

import perceptops

from .checks import expect_close
from .peers.attention import grid_sample_attention
from .results import OURS, Row, Settings
from .timing import Call, by_clock
from .workload import Workload, to_numpy


def peak_megabytes(call: Call) -> float:
    """Beyond what was allocated before."""
    import torch

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def measure(make: Callable[[], Workload], settings: Settings) -> Row:
    import torch

    value, shapes, starts, locations, weights = make().in_torch(settings.device).values()
    leaves = [tensor.requires_grad_() for tensor in (value, locations, weights)]
    levels = shapes.tolist()
    gradient = torch.randn((*locations.shape[:3], value.shape[3]), device=settings.device)

    def step(output: Any) -> list[Any]:
        return [output.detach(), *torch.autograd.grad(output, leaves, gradient)]

    steps = {
        OURS: lambda: step(perceptops.deformable_attention(value, shapes, starts, locations, weights)),
        "PyTorch": lambda: step(grid_sample_attention(value, levels, locations, weights)),
    }
    # A location's gradient jumps at a pixel's edge, and the two forms round a few samples to different sides.
    tolerances = {
        "the output": 1e-3,
        "value's gradient": 1e-3,
        "locations' gradient": 2e-2,
        "weights' gradient": 1e-3,
    }
    for (name, tolerance), ours, theirs in zip(
        tolerances.items(), steps[OURS](), steps["PyTorch"](), strict=True
    ):
        expect_close(name, to_numpy(ours), to_numpy(theirs), tolerance)

    row: Row = {
        "us": {name: by_clock(call, settings.device, settings.seconds) for name, call in steps.items()}
    }
    if settings.device == "cuda":
        row["megabytes"] = {name: peak_megabytes(call) for name, call in steps.items()}
    return row
