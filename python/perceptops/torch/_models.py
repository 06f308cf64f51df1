"""Puts our operators into other people's models. Pickled models name all that stands here."""

import importlib
import sys
from typing import Any

import torch
from torch import Tensor, nn

from perceptops._api import deformable_attention
from perceptops.torch._float64 import attention_in_float64
from perceptops.torch._swapping import Report

# Each serves the models of a library, and is imported only if that library has been.
_SERVERS = {
    "torch": "perceptops.torch._attention.layers",
    "torchvision.models.detection": "perceptops.torch._torchvision",
    "ultralytics.engine.model": "perceptops.torch._ultralytics",
}


class MultiScaleDeformableAttnFunction:
    """Stands in for mmcv's function of this name, and for Deformable DETR's `MSDeformAttnFunction`."""

    @staticmethod
    def apply(
        value: Tensor,
        value_spatial_shapes: Tensor,
        value_level_start_index: Tensor,
        sampling_locations: Tensor,
        attention_weights: Tensor,
        im2col_step: int | Tensor = 64,
    ) -> Tensor:
        """`perceptops.deformable_attention` with the heads merged: [N,Q,M*D]. `im2col_step` is not used.

        A float64 value is computed in float64, slowly, so that `gradcheck` passes.
        """
        attend = attention_in_float64 if value.dtype == torch.float64 else deformable_attention
        output = attend(
            value, value_spatial_shapes, value_level_start_index, sampling_locations, attention_weights
        )
        return output.flatten(2).to(value.dtype)


class DeformableAttention(nn.Module):
    """Stands for Hugging Face's `MultiScaleDeformableAttention` in the pickles of releases up to 0.2.0."""

    def forward(
        self,
        value: Tensor,
        value_spatial_shapes: Tensor,
        value_spatial_shapes_list: Any,
        level_start_index: Tensor,
        sampling_locations: Tensor,
        attention_weights: Tensor,
        im2col_step: int,
    ) -> Tensor:
        return MultiScaleDeformableAttnFunction.apply(
            value, value_spatial_shapes, level_start_index, sampling_locations, attention_weights
        )


def accelerate(model: nn.Module) -> int:
    """Swaps in our operators, in place, and returns how many things it swapped. The state dict is unchanged.

    It serves deformable attention, torchvision's detectors and Ultralytics' `YOLO`. It replaces only code
    that it can show to compute the same, and warns of what it declines. A second call returns 0.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate: model: expected a torch.nn.Module, got {type(model).__name__}")
    report = Report(model)
    for library, server in _SERVERS.items():
        if library in sys.modules:
            importlib.import_module(server).serve(model, report)
    report.warn()
    return report.swapped
