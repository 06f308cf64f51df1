"""Puts our deformable attention into other people's models."""

import re
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from perceptops._api import deformable_attention
from perceptops.torch._float64 import attention_in_float64
from perceptops.torch._fused_layer import FusedLayer, argument_names, fused_class
from perceptops.torch._recognition import family_of

_LAYER_NAME = re.compile(r"Deform(able)?(Self|Cross)?Att")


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
    """Has the interface of Hugging Face's `MultiScaleDeformableAttention`. Pickled models name this class."""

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
    """Swaps in our attention, in place, and returns how many layers it swapped. The state dict is unchanged.

    It serves Hugging Face's DETR families with deformable attention, Mask2Former, OneFormer, Ultralytics'
    RT-DETR and mmcv's layer. It warns of sampling that it cannot serve. A second call returns 0.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate: model: expected a torch.nn.Module, got {type(model).__name__}")
    swapped = 0
    for layer in list(model.modules()):
        children = [(name, child) for name, child in layer.named_children() if _is_plain_attention(child)]
        for name, child in children:
            setattr(layer, name, DeformableAttention().train(child.training))
        is_candidate = hasattr(layer, "sampling_offsets") and not isinstance(layer, FusedLayer)
        if is_candidate and (family := family_of(layer)):
            original: type = type(layer)
            layer.__class__ = fused_class(family, original)
            swapped += 1
        else:
            swapped += len(children)
    if left := [(name, layer) for name, layer in model.named_modules() if _samples_by_itself(layer)]:
        classes = ", ".join(sorted({type(layer).__name__ for _, layer in left}))
        warnings.warn(
            f"accelerate: cannot serve the sampling in {classes}: {len(left)} left unchanged, the first at "
            f"{left[0][0] or 'the root'!r}. Such a layer can call perceptops.deformable_attention itself.",
            stacklevel=2,
        )
    return swapped


def _samples_by_itself(layer: nn.Module) -> bool:
    if isinstance(layer, (FusedLayer, DeformableAttention)):
        return False
    code = getattr(type(layer).forward, "__code__", None)
    if code and "grid_sample" in code.co_names:
        return True
    is_suspect = hasattr(layer, "sampling_offsets") or _LAYER_NAME.search(type(layer).__name__)
    return bool(is_suspect) and not any(
        isinstance(part, (FusedLayer, DeformableAttention)) for part in layer.modules()
    )


def _is_plain_attention(module: nn.Module) -> bool:
    """mmcv and others give the same name to a whole layer, with weights and another interface."""
    return (
        type(module).__name__ == "MultiScaleDeformableAttention"
        and not module.state_dict()
        and argument_names(type(module).forward) == argument_names(DeformableAttention.forward)
    )
