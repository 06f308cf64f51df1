from functools import partial
from importlib import import_module
from typing import Any

from ..checks import expect_close
from ..results import Settings
from ..timing import Call
from ..workload import Workload, to_numpy
from .peer import Peer


def grid_sample_attention(value: Any, levels: list[list[int]], locations: Any, weights: Any) -> Any:
    """The form that models fall back to without a compiled extension: a grid_sample for each level."""
    return _sum_samples(value, levels, _grid_of(locations).unbind(2), weights)


def _grid_of(locations: Any) -> Any:
    return (locations * 2 - 1).transpose(1, 2).flatten(0, 1)


def _sum_samples(value: Any, levels: list[list[int]], grids: Any, weights: Any) -> Any:
    import torch

    batch, queries, heads = weights.shape[:3]
    planes = value.permute(0, 2, 3, 1).split([height * width for height, width in levels], dim=-1)
    samples = [
        torch.nn.functional.grid_sample(plane.reshape(batch * heads, -1, *level), grid, align_corners=False)
        for plane, grid, level in zip(planes, grids, levels, strict=True)
    ]
    shares = weights.transpose(1, 2).reshape(batch * heads, 1, queries, -1)
    sums = (torch.cat(samples, dim=-1) * shares).sum(dim=-1)
    return sums.view(batch, heads, -1, queries).permute(0, 3, 1, 2).contiguous()


def _pytorch(workload: Workload, settings: Settings) -> Call:
    value, shapes, _, locations, weights = workload.in_torch(settings.device).values()
    levels = shapes.tolist()
    return lambda: grid_sample_attention(value, levels, locations, weights)


def _pytorch_from_offsets(workload: Workload, settings: Settings) -> Call:
    import torch

    value, shapes, _, references, offsets, logits = workload.in_torch(settings.device).values()
    levels, points = shapes.tolist(), workload.options["points_per_level"]
    counts = torch.tensor(points, device=settings.device)
    level = torch.repeat_interleave(counts)
    references = references.expand(-1, -1, len(levels), -1)[:, :, None, level].to(value.dtype)
    boxes = references.shape[4] == 4
    stretch = (0.5 / counts[level, None] if boxes else 1 / shapes[level].flip(1)).to(value.dtype)

    def call() -> Any:
        locations = references[..., :2] + offsets * (stretch * references[..., 2:] if boxes else stretch)
        return _sum_samples(value, levels, _grid_of(locations).split(points, 2), logits.softmax(3))

    return call


def _msda_triton(workload: Workload, settings: Settings) -> Call:
    """The package of github.com/roulbac/msda-triton."""
    from msda_triton import multi_scale_deformable_attention

    value, shapes, starts, locations, weights = workload.in_torch(settings.device).values()
    inputs = (value, shapes.long(), starts.long(), locations, weights)
    return lambda: multi_scale_deformable_attention(*inputs).unflatten(2, value.shape[2:])


def _deformops(workload: Workload, settings: Settings) -> Call:
    from deformops.registry import msda

    value, shapes, starts, locations, weights = workload.in_torch(settings.device).values()
    inputs = (value, shapes.long(), starts.long(), locations, weights)
    return lambda: msda(*inputs).unflatten(2, value.shape[2:])


def output_gradient(value: Any, locations: Any) -> Any:
    """The same on every call, so that all libraries differentiate the same sum."""
    import torch

    shape = (*locations.shape[:3], value.shape[3])
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(value)


def _deformops_gradient(module: str, workload: Workload, settings: Settings) -> Call:
    """The op that its autograd calls. Each of its modules registers one."""
    import torch

    import_module(f"deformops.backends.triton.{module}")
    value, shapes, starts, locations, weights = workload.in_torch(settings.device).values()
    gradient = output_gradient(value, locations).flatten(2)
    backward = getattr(torch.ops.deformops_triton, f"{module}_backward")
    return partial(backward, gradient, value, shapes.long(), starts.long(), locations, weights)


def _verify_gradients(theirs: Any, ours: Any) -> None:
    """The tolerance lets a peer sum in 16 bits."""
    for name, got, wanted in zip(("value", "locations", "weights"), theirs, ours, strict=True):
        expect_close(f"the gradient of {name}", to_numpy(got), to_numpy(wanted), 2e-2)


def _verify(theirs: Any, ours: Any) -> None:
    """In 16-bit types grid_sample rounds its positions, which costs it several percent."""
    expect_close("the output", to_numpy(theirs), to_numpy(ours), 1e-2 if theirs.element_size() == 4 else 0.3)


PEERS = [
    Peer("PyTorch", ("torch",), _pytorch, _verify, ("cpu", "cuda")),
    Peer("msda-triton", ("msda_triton",), _msda_triton, _verify, ("cuda",)),
    Peer("deformops", ("deformops",), _deformops, _verify, ("cuda",)),
]
GRADIENT_PEERS = [
    Peer(name, ("deformops",), partial(_deformops_gradient, module), _verify_gradients, ("cuda",))
    for name, module in (
        ("deformops", "msda_query_tiled"),
        ("deformops, float32 sums", "msda_query_tiled_fp32acc"),
    )
]
FUSED_PEERS = [Peer("PyTorch", ("torch",), _pytorch_from_offsets, _verify, ("cpu", "cuda"))]
