"""Attention's backward pass alone, against autograd through grid_sample and other libraries' kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .checks import TOLERANCE, expect_close
from .generators import attention
from .geometry import GRADIENT_ROWS
from .operators import add_peers
from .peers.attention import GRADIENT_PEERS, grid_sample_attention, output_gradient
from .results import OURS, Row, Settings
from .rows import DEPLOYED
from .timing import Call, by_clock, by_graph
from .workload import Workload, to_numpy


def _by_autograd(levels: list[list[int]], floats: list[Any], gradient: Any) -> Call:
    import torch

    leaves = [x.detach().requires_grad_() for x in floats]
    output = grid_sample_attention(leaves[0], levels, *leaves[1:])
    return partial(torch.autograd.grad, output, leaves, gradient, retain_graph=True)


def measure(make: Callable[[], Workload], settings: Settings) -> Row:
    import torch

    import perceptops.torch  # noqa: F401 (it defines the op)

    workload = make()
    value, shapes, _, locations, weights = inputs = list(workload.in_torch(settings.device).values())
    floats = [value, locations, weights]
    gradient = output_gradient(value, locations)
    ours = partial(torch.ops.perceptops.deformable_attention_backward, *inputs, gradient, False)

    exact = _by_autograd(shapes.tolist(), [x[:1].double() for x in floats], gradient[:1].double())()
    place = locations[:1].double() * shapes.flip(1)[:, None] - 0.5
    smooth = ((place - place.round()).abs() > 1e-3).all(-1, keepdim=True)  # a slope jumps on a pixel's centre
    for name, got, wanted, mask in zip(
        ("value", "locations", "weights"), ours(), exact, (1, smooth, 1), strict=True
    ):
        expect_close(
            f"the gradient of {name}",
            to_numpy(got[:1] * mask),
            to_numpy(wanted * mask),
            TOLERANCE[workload.dtype],
        )

    clock = partial(by_clock, device=settings.device, seconds=settings.seconds)
    theirs = _by_autograd(shapes.tolist(), floats, gradient)
    theirs()
    times = {OURS: (by_graph if settings.device == "cuda" else clock)(ours), "PyTorch": clock(theirs)}
    row: Row = {"us": times, "notes": []}
    add_peers(row, GRADIENT_PEERS, workload, ours(), settings)
    return row


ROWS: dict[str, Callable[[Settings], Row]] = {
    **{
        name.replace("attention/", "backward/"): partial(measure, make)
        for name, make in DEPLOYED.items()
        if name.startswith("attention/")
    },
    "backward/crowded-fp16": partial(measure, partial(attention, 1, "float16", spread=0.5, extent=0.02)),
    **GRADIENT_ROWS,
}
