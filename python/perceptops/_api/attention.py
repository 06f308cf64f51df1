"""Deformable attention."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from perceptops._api.annotations import Array
from perceptops._call import call


class AttentionGradients(NamedTuple):
    """What `deformable_attention_backward` gives. Each has the shape and the type of its input."""

    value: Any
    sampling_locations: Any
    attention_weights: Any


def deformable_attention(
    value: Array, spatial_shapes: Any, level_start_index: Any, sampling_locations: Any, attention_weights: Any
) -> Array:
    """Multi-scale deformable attention: a weighted sum of bilinear samples, with zeros outside each map.

    Args:
        value: [N,S,M,D].
        spatial_shapes: [L,2], as (height, width). It may be a list.
        level_start_index: [L], where each level starts in S. It may be a list.
        sampling_locations: [N,Q,M,L,P,2], as (x, y) in 0..1.
        attention_weights: [N,Q,M,L,P].

    Returns:
        [N,Q,M,D].
    """
    inputs = [value, spatial_shapes, level_start_index, sampling_locations, attention_weights]
    return cast(Array, call("deformable_attention", inputs, {})[0])


def deformable_attention_backward(
    value: Any,
    spatial_shapes: Any,
    level_start_index: Any,
    sampling_locations: Any,
    attention_weights: Any,
    grad_output: Any,
    *,
    deterministic: bool = True,
    out: Sequence[Any] | None = None,
) -> AttentionGradients:
    """The gradients of `deformable_attention`, for code that does not use torch's autograd.

    Args:
        grad_output: [N,Q,M,D], the gradient of the result. The arguments before it are the forward call's.
        deterministic: With False, a GPU may use atomics for unusual shapes, and the last bits can then vary.
        out: Three tensors to overwrite with the results. A new one is made in the place of None.
    """
    inputs = [value, spatial_shapes, level_start_index, sampling_locations, attention_weights, grad_output]
    return AttentionGradients(
        *call("deformable_attention_backward", inputs, {"deterministic": deterministic}, out)
    )


def fused_deformable_attention(
    value: Array,
    spatial_shapes: Any,
    level_start_index: Any,
    reference_points: Any,
    offsets: Any,
    logits: Any,
    *,
    points_per_level: Sequence[int] | None = None,
    offset_scale: float = 0.5,
    discrete: bool = False,
) -> Array:
    """Deformable attention that makes its own locations and weights from a layer's two linear outputs.

    Args:
        value: [N,S,M,D].
        spatial_shapes: [L,2], as (height, width). It may be a list.
        level_start_index: [L], where each level starts in S. It may be a list.
        reference_points: [N,Q,L or 1,2 or 4]. With 2 values a location is reference + offset / (w, h).
            With 4 it is centre + offset / (the level's points) * size * `offset_scale`.
        offsets: [N,Q,M,T,2], level after level.
        logits: [N,Q,M,T]. The weights are their softmax over T.
        points_per_level: One number for each level; they sum to T. None shares T evenly.
        offset_scale: See `reference_points`.
        discrete: A sample is one pixel, as in RT-DETRv2, and its location has a gradient of zero.

    Returns:
        [N,Q,M,D].
    """
    inputs = [value, spatial_shapes, level_start_index, reference_points, offsets, logits]
    attributes = {
        "points_per_level": () if points_per_level is None else points_per_level,
        "offset_scale": offset_scale,
        "discrete": discrete,
        "merge_heads": False,
    }
    return cast(Array, call("fused_deformable_attention", inputs, attributes)[0])
