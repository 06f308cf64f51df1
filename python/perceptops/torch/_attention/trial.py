"""Checks a sampling function by itself.

A trial proves little about code in general. But a function that reads no state, and only moves, multiplies
and adds what `grid_sample` gives, has no clamp or threshold that random values could miss.
"""

import contextlib
import inspect
import itertools
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from perceptops.torch._proof.reach import Reach, instructions, is_basic

_HARMLESS = {
    *("__get__", "__getitem__", "__index__", "__int__", "__iter__", "__len__", "dim", "size", "tolist"),
    *("contiguous", "flatten", "permute", "reshape", "transpose", "unflatten", "unsqueeze", "view"),
    *("cat", "concat", "split", "split_with_sizes", "stack", "unbind"),
    *("add", "einsum", "grid_sample", "mul", "prod", "sub", "sum"),
}
_QUERY = re.compile(r"\b(self|is_\w+|requires_grad|getattr|globals|vars|os|random|time)\b")
_TOLERANCE = 1e-4

# How the value is held: each maps [N,S,M,D] to that form, and back.
LAYOUTS: dict[str, tuple[Callable[[Any, list[int]], Any], Callable[[Any], Tensor]]] = {
    "pixels first": (lambda value, _: value, lambda value: value),
    "pixels last": (lambda value, _: value.permute(0, 2, 3, 1).contiguous(), lambda x: x.permute(0, 3, 1, 2)),
    "by level": (
        lambda value, areas: value.permute(0, 2, 3, 1).split(areas, -1),
        lambda levels: torch.cat([level.permute(0, 3, 1, 2) for level in levels], 1),
    ),
}


def hidden_input(reach: Reach, options: dict[str, Any]) -> str | None:
    """Something besides its arguments that could change what a function computes after the trial."""
    functions = [(name, thing) for name, thing in reach.callables if not is_basic(thing)]
    for name, function in functions:
        if not inspect.isfunction(function) or function.__closure__ or vars(function):
            return f"`{name}` holds state"
        for step, following in itertools.pairwise(instructions(function)):
            if step.opname == "COMPARE_OP" and step.argval[0] in "<>" and "JUMP" in following.opname:
                return f"`{name}` branches on a comparison"
            is_import = step.opname == "IMPORT_NAME" and not step.argval.startswith("torch")
            if is_import or (step.opname != "LOAD_CONST" and _QUERY.search(str(step.argval))):
                return f"`{name}` reads `{step.argval}`"
    settings = [x for x in options.values() if not any(x is function for _, function in functions)]
    if not all(isinstance(x, str | int | float | None) for x in settings):
        return "one of its options holds state"
    return f"it reads the variable `{reach.variables[0]}`" if reach.variables else None


class _OnlyHarmless(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        if function.__name__ not in _HARMLESS:
            raise NotImplementedError(function.__name__)
        return function(*arguments, **(named or {}))


def agrees(theirs: Any, ours: Any, layout: str, ranks: tuple[int, int], has_points: bool) -> bool:
    """Compares outputs and gradients. Both functions take a dictionary of the arguments by their roles."""

    def compare() -> None:
        for levels in (1, 4):
            expected = _results(theirs, levels, layout, ranks, has_points, _OnlyHarmless())
            results = _results(ours, levels, layout, ranks, has_points, contextlib.nullcontext())
            torch.testing.assert_close(results, expected, rtol=_TOLERANCE, atol=_TOLERANCE)

    with ThreadPoolExecutor(1) as thread:  # it has none of the caller's modes, tracers and defaults
        return thread.submit(compare).exception() is None


def _results(
    function: Any, levels: int, layout: str, ranks: tuple[int, int], has_points: bool, mode: Any
) -> list[Tensor]:
    generator = torch.Generator().manual_seed(0)

    def random(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator, dtype=torch.float32).mul(2).sub(0.5).requires_grad_()

    shapes = torch.tensor([(2 + level, 7 - level) for level in range(levels)])
    areas = shapes.prod(1)
    points = [2, 4, 6, 2][:levels] if has_points else [6] * levels
    rows = 2, 7, 3  # no two axes are equally long, so that no wrong broadcast succeeds
    leaves = [random(2, int(areas.sum()), 3, 5), random(*rows, sum(points), 2), random(*rows, sum(points))]
    given = {
        "value": LAYOUTS[layout][0](leaves[0], areas.tolist()),
        "shapes": shapes,
        "sizes": shapes.tolist(),
        "starts": areas.cumsum(0) - areas,
        "locations": leaves[1].view(*rows, levels, -1, 2) if ranks[0] == 6 else leaves[1],
        "weights": leaves[2].view(*rows, levels, -1) if ranks[1] == 5 else leaves[2],
        "points": points if has_points else None,
    }
    with mode:
        output = function(given)
    return [output, *torch.autograd.grad(output, leaves, random(*output.shape))]
