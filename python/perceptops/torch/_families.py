"""The forward pass of each family of attention layers, on the fused operator. Pickled models name them."""

from typing import Any

from torch import Tensor

from perceptops._api import fused_deformable_attention
from perceptops._call.torch.export import writes_onnx
from perceptops._call.torch.private import constant_when_compiled, has_hooks
from perceptops.torch._attention.levels import level_tables, table_of
from perceptops.torch._fused_layer import FusedLayer, OwnForward, has_our_sampling
from perceptops.torch._models import DeformableAttention
from perceptops.torch._proof import proved
from perceptops.torch._proof.known import KnownCode

_CHECKS = ("torch_compilable_check", "is_torchdynamo_compiling")
_EXTENSIONS = ("ext_module", "_C")
D_FINE_SAMPLING = KnownCode("D-FINE's sampling", "ms_deformable_attn_core")


def _attend(
    layer: Any,
    query: Tensor,
    value: Tensor,
    levels: Any,
    reference: Tensor,
    scales: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    """The output [N,Q,C] and the logits [N,Q,M,T], for a value [N,S,M,D]."""
    rows = *query.shape[:2], value.shape[2], -1
    offsets = layer.sampling_offsets(query).view(*rows, 2)
    logits = layer.attention_weights(query).view(rows)
    if scales is not None:
        offsets = offsets * scales[:, None]
    if options.get("discrete"):  # an optimizer tells no gradient from a zero one
        offsets, reference = offsets.detach(), reference.detach()
    shapes, starts = levels
    output = fused_deformable_attention(value, shapes, starts, reference, offsets, logits, **options)
    return output.flatten(2), logits


def _projected(layer: Any, heads: int, source: Tensor, padding: Tensor | None) -> Tensor:
    value: Tensor = layer.value_proj(source)
    if padding is not None:
        value = value.masked_fill(padding[..., None], 0.0)
    return value.view(*value.shape[:2], heads, -1)


class _HuggingFace(FusedLayer):
    def _fused_forward(
        self: Any,
        *,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor,
        reference_points: Tensor,
        attention_mask: Tensor | None = None,
        position_embeddings: Tensor | None = None,
        spatial_shapes: Tensor | None = None,
        spatial_shapes_list: Any = None,
        level_start_index: Tensor | None = None,
        **_: Any,
    ) -> tuple[Tensor, Tensor]:
        query = hidden_states if position_embeddings is None else hidden_states + position_embeddings
        padding = None if attention_mask is None else self._padding(attention_mask)
        value = _projected(self, self.n_heads, encoder_hidden_states, padding)
        levels = level_tables(value, spatial_shapes_list, spatial_shapes, level_start_index)
        output, logits = _attend(self, query, value, levels, reference_points, **self._options(value))
        return self.output_proj(output), self._weights(logits)

    def _padding(self, mask: Tensor) -> Tensor:
        return ~mask

    def _options(self, value: Tensor) -> dict[str, Any]:
        return {}

    def _weights(self: Any, logits: Tensor) -> Tensor:
        return logits.softmax(-1).view(*logits.shape[:3], self.n_levels, self.n_points)

    def _needs_own_forward(self, given: dict[str, Any]) -> bool:
        return "with_pos_embed" in self.__dict__ or not self._fits(self)


class DeformableDetr(_HuggingFace):
    """As also in RT-DETR, Grounding DINO, LW-DETR and RF-DETR. It samples in its child `attn`."""

    _known = KnownCode("Deformable DETR", "forward", leaving=_CHECKS)

    @classmethod
    def _fits(cls, layer: Any) -> bool:
        child = layer.attn
        is_ours = isinstance(child, OwnForward) and has_our_sampling(type(child))
        return (is_ours or type(child) is DeformableAttention) and "forward" not in child.__dict__

    def _needs_own_forward(self: Any, given: dict[str, Any]) -> bool:
        """That calls the child, and so its hooks. Stock TensorRT has the child's ONNX node too."""
        return super()._needs_own_forward(given) or has_hooks(self.attn) or writes_onnx()


class Mask2Former(_HuggingFace):
    """And OneFormer."""

    _known = KnownCode("Mask2Former", "forward", leaving=_CHECKS)

    def _padding(self, mask: Tensor) -> Tensor:
        return mask


def _box_options(layer: Any, points: list[int], scales: Tensor, method: str, value: Tensor) -> dict[str, Any]:
    """The operator divides an offset by its level's points, where these layers have factors in a buffer."""
    divisors = table_of([count for count in points for _ in range(count)], value)
    return {
        "scales": scales * divisors,
        "points_per_level": points,
        "offset_scale": layer.offset_scale,
        "discrete": method == "discrete",
    }


def _has_one_box(given: dict[str, Any]) -> bool:
    return bool(given["reference_points"].shape[2:] == (1, 4))


class RtDetrV2(_HuggingFace):
    _known = KnownCode("RT-DETRv2", "forward", leaving=_CHECKS)

    def _options(self: Any, value: Tensor) -> dict[str, Any]:
        return _box_options(self, self.n_points_list, self.n_points_scale, self.method, value)

    def _weights(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def _needs_own_forward(self, given: dict[str, Any]) -> bool:
        return not _has_one_box(given)


class DFine(FusedLayer):
    """And DEIMv2. It projects neither the value nor the output, and its mask has an axis for the heads."""

    _known = KnownCode("D-FINE", "forward", leaving=_CHECKS)

    def _fused_forward(
        self: Any,
        *,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor,
        reference_points: Tensor,
        spatial_shapes_list: Any,
        attention_mask: Tensor | None = None,
        **_: Any,
    ) -> tuple[Tensor, Tensor]:
        value = encoder_hidden_states.reshape(*encoder_hidden_states.shape[:2], self.n_heads, -1)
        if attention_mask is not None:
            value = value.masked_fill(~attention_mask[..., None], 0.0)
        levels = level_tables(value, spatial_shapes_list)
        options = _box_options(self, self.num_points_list, self.num_points_scale, self.decoder_method, value)
        output, logits = _attend(self, hidden_states, value, levels, reference_points, **options)
        return output, logits.softmax(-1)

    @classmethod
    def _fits(cls, layer: Any) -> bool:
        return _is_known_sampling(layer.ms_deformable_attn_core)

    def _needs_own_forward(self, given: dict[str, Any]) -> bool:
        return not (_has_one_box(given) and self._fits(self))


@constant_when_compiled
def _is_known_sampling(function: Any) -> bool:
    return not proved(D_FINE_SAMPLING, function).doubt


class Mmcv(FusedLayer):
    _known = KnownCode("mmcv", "forward", leaving=_EXTENSIONS)

    def _fused_forward(
        self: Any,
        *,
        query: Tensor,
        reference_points: Tensor,
        spatial_shapes: Tensor,
        level_start_index: Tensor | None = None,
        value: Tensor | None = None,
        identity: Tensor | None = None,
        residual: Tensor | None = None,  # the older name of identity
        query_pos: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        **_: Any,
    ) -> Any:
        identity = next(x for x in (identity, residual, query) if x is not None)
        value = query if value is None else value
        query = query if query_pos is None else query + query_pos
        if not self.batch_first:
            query, value = query.transpose(0, 1), value.transpose(0, 1)
        value = _projected(self, self.num_heads, value, key_padding_mask)
        levels = level_tables(value, None, spatial_shapes, level_start_index)
        output = self.output_proj(_attend(self, query, value, levels, reference_points)[0])
        return self._finished(output if self.batch_first else output.transpose(0, 1), identity)

    def _finished(self: Any, output: Tensor, identity: Tensor) -> Any:
        return self.dropout(output) + identity


class GroundingDino(Mmcv):
    """Of the original code base. On a GPU it would call a compiled extension, which no trial can check."""

    _known = KnownCode("Grounding DINO", "forward", leaving=_EXTENSIONS)

    def _finished(self, output: Tensor, identity: Tensor) -> Tensor:
        return output


Ultralytics = OwnForward

FAMILIES = (DeformableDetr, Mask2Former, RtDetrV2, DFine, Mmcv, GroundingDino)
