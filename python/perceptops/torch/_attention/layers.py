"""Finds the layers that sample, and the quickest proven way into each."""

import inspect
import re
from typing import Any

from torch import nn

from perceptops.torch._attention.sampler import Sampler, calls_grid_sample, prove_own_forward, prove_sampler
from perceptops.torch._families import FAMILIES
from perceptops.torch._fused_layer import OwnForward
from perceptops.torch._models import DeformableAttention
from perceptops.torch._proof import proved
from perceptops.torch._swapping import Report, Swapped, doubt_about, swap

_LAYER_NAME = re.compile(r"Deform(able)?(Self|Cross)?Att")


def serve(model: nn.Module, report: Report) -> None:
    """Names only say where to look. Children come first, and a layer counts once with its child."""
    swapped: set[nn.Module] = set()
    settled = {layer for layer in model.modules() if _is_ours(layer)}
    doubts = {}
    for layer in reversed(list(model.modules())):
        samples = calls_grid_sample(inspect.getattr_static(type(layer), "forward"))
        is_suspect = samples or hasattr(layer, "sampling_offsets") or _LAYER_NAME.search(type(layer).__name__)
        if layer in settled or not is_suspect:
            continue
        if not (doubt := _swap_in(layer)):
            swapped = swapped - {*layer.children()} | {layer}
        elif samples or settled.isdisjoint(layer.modules()):
            doubts[layer] = doubt
        settled.add(layer)
    report.swapped += len(swapped)
    for layer, doubt in reversed(doubts.items()):
        report.decline(layer, "the sampling", doubt)


def _is_ours(layer: nn.Module) -> bool:
    holds_sampler = any(isinstance(held, Sampler) for held in vars(layer).values())
    return holds_sampler or isinstance(layer, Swapped | DeformableAttention)


def _swap_in(layer: Any) -> str | None:
    """Returns why not, if it cannot."""
    for family in FAMILIES:
        if not doubt_about(layer, family._known) and family._fits(layer):
            swap(layer, family)
            return None
    for name, held in vars(layer).items():
        if name != "forward" and calls_grid_sample(held):
            _, doubt, sampler = proved(prove_sampler, held)
            setattr(layer, name, sampler or held)
            return doubt
    if not (doubt := doubt_about(layer, prove_own_forward)):
        swap(layer, OwnForward)
    return doubt
