"""Finds a layer's family by running both on small inputs.

Names prove nothing: forks and releases keep them while they turn a mask around or scale an offset.
"""

import copy
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from perceptops.torch._families import FAMILIES
from perceptops.torch._fused_layer import argument_names, fused_class

_PROJECTIONS = ("sampling_offsets", "attention_weights", "value_proj", "output_proj")
_BATCH, _QUERIES = 2, 3  # unequal, so that no wrong broadcast succeeds
_TOLERANCE = 1e-4


def family_of(layer: nn.Module) -> type | None:
    """The family that computes what the layer does. The layer and the random generators stay as they are."""
    if "forward" in vars(layer):  # a wrapper holds the old method, and would go on calling it
        return None
    names = set(argument_names(type(layer).forward))
    with (
        torch.random.fork_rng(devices=[]),
        torch.device("cpu"),
        torch.autocast("cpu", enabled=False),
        torch.no_grad(),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        for family in FAMILIES:
            if names <= set(argument_names(family._fused_forward)) and _agrees(layer, family, names):
                return family
    return None


def _agrees(layer: nn.Module, family: type, names: set[str]) -> bool:
    torch.default_generator.manual_seed(0)
    agreed = False
    original: type = type(layer)
    try:
        twin = _twin_of(layer)
        for call in _calls(twin):
            arguments = {name: call[name] for name in names & call.keys()}
            try:
                expected = _output(original, twin, arguments)
            except (RuntimeError, IndexError):  # few layers take every form of reference point
                continue
            output = _output(fused_class(family, original), twin, arguments)
            torch.testing.assert_close(output, expected, rtol=_TOLERANCE, atol=_TOLERANCE)
            agreed = True
    except Exception:  # a stranger can fail in any way
        return False
    return agreed


def _output(layer_class: type[nn.Module], twin: nn.Module, arguments: dict[str, Any]) -> Any:
    twin.__class__ = layer_class
    with torch.random.fork_rng(devices=[]):  # both drop out the same values
        return twin.forward(**arguments)


def _twin_of(layer: nn.Module) -> nn.Module:
    """With random weights on the CPU. The layer's own may be zero, narrow, sharded or not loaded yet."""
    twin = copy.copy(layer)
    twin._parameters, twin._buffers, twin._modules = {}, {}, {}
    for name, child in layer.named_children():
        if name in _PROJECTIONS:
            linear: Any = child
            twin.add_module(name, nn.Linear(linear.in_features, linear.out_features, dtype=torch.float32))
        elif not child.state_dict():
            twin.add_module(name, copy.deepcopy(child))
    for name, scale in (("n_points_list", "n_points_scale"), ("num_points_list", "num_points_scale")):
        if scale in layer._buffers:
            counts = torch.tensor(getattr(layer, name))
            twin.register_buffer(scale, 1 / counts.repeat_interleave(counts).float())
    return twin


def _calls(twin: Any) -> Iterator[dict[str, Any]]:
    """The arguments under every family's names. The twin trains in the calls that have a mask."""
    levels = twin.n_levels if hasattr(twin, "n_levels") else twin.num_levels
    sizes = [(2 + level, 4 + level) for level in range(levels)]
    *starts, pixels = itertools.accumulate((height * width for height, width in sizes), initial=0)

    def sequence(length: int, reader: nn.Linear) -> torch.Tensor:
        values = torch.randn(_BATCH, length, reader.in_features, dtype=torch.float32)
        return values if getattr(twin, "batch_first", True) else values.transpose(0, 1)

    query, position, identity = (sequence(_QUERIES, twin.sampling_offsets) for _ in range(3))
    value = sequence(pixels, getattr(twin, "value_proj", twin.sampling_offsets))
    for columns, rows, masked in itertools.product((2, 4), {1, levels}, (False, True)):
        reference = torch.rand(_BATCH, _QUERIES, rows, columns, dtype=torch.float32)
        mask = torch.rand(_BATCH, pixels) < 0.5 if masked else None
        twin.train(masked)
        yield {
            **dict.fromkeys(("hidden_states", "query"), query),
            **dict.fromkeys(("encoder_hidden_states", "value"), value),
            **dict.fromkeys(("position_embeddings", "query_pos"), position),
            **dict.fromkeys(("reference_points", "refer_bbox"), reference),
            **dict.fromkeys(("attention_mask", "value_mask", "key_padding_mask"), mask),
            **dict.fromkeys(("spatial_shapes_list", "value_shapes"), sizes),
            "spatial_shapes": torch.tensor(sizes),
            "level_start_index": torch.tensor(starts),
            "identity": identity if masked else None,
        }
