"""The forward pass of each family of attention layers, on the fused operator. Pickled models name them."""

from typing import Any

from torch import Tensor

from perceptops._api import fused_deformable_attention
from perceptops._call.torch.export import writes_onnx
from perceptops.torch._fused_layer import FusedLayer
from perceptops.torch._levels import level_tables


def _attend(
    layer: Any, heads: int, query: Tensor, value: Tensor, levels: Any, reference: Tensor, **options: Any
) -> tuple[Tensor, Tensor]:
    """The output [N,Q,C] and the logits [N,Q,M,T]."""
    batch, queries = query.shape[:2]
    logits = layer.attention_weights(query).view(batch, queries, heads, -1)
    offsets = layer.sampling_offsets(query).view(*logits.shape, 2)
    if options.get("discrete"):  # an optimizer tells no gradient from a zero one
        offsets, reference = offsets.detach(), reference.detach()
    value = value.view(*value.shape[:2], heads, -1)
    shapes, starts = levels
    output = fused_deformable_attention(value, shapes, starts, reference, offsets, logits, **options)
    return output.flatten(2), logits


def _projected(layer: Any, source: Tensor, padding: Tensor | None) -> Tensor:
    value: Tensor = layer.value_proj(source)
    return value if padding is None else value.masked_fill(padding[..., None], 0.0)


class DeformableDetr(FusedLayer):
    """Hugging Face's layer, as also in RT-DETR, Grounding DINO, LW-DETR and RF-DETR."""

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
        encoder_attention_mask: Any = None,
        output_attentions: Any = None,
        **_: Any,
    ) -> tuple[Tensor, Tensor]:
        query = hidden_states if position_embeddings is None else hidden_states + position_embeddings
        padding = None if attention_mask is None else self._padding(attention_mask)
        value = _projected(self, encoder_hidden_states, padding)
        levels = spatial_shapes, level_start_index
        if spatial_shapes is None or level_start_index is None:
            levels = level_tables(spatial_shapes_list, value)
        output, logits = _attend(
            self, self.n_heads, query, value, levels, reference_points, **self._options()
        )
        return self.output_proj(output), self._weights(logits)

    def _padding(self, mask: Tensor) -> Tensor:
        return ~mask

    def _options(self) -> dict[str, Any]:
        return {}

    def _weights(self: Any, logits: Tensor) -> Tensor:
        return logits.softmax(-1).view(*logits.shape[:3], self.n_levels, -1)

    def _needs_own_forward(self: Any) -> bool:
        """That calls the child `attn`, which may have hooks, and whose ONNX node stock TensorRT has too."""
        if (child := self._modules.get("attn")) is None:
            return False
        return bool(child._forward_hooks or child._forward_pre_hooks or writes_onnx())


class Mask2Former(DeformableDetr):
    """And OneFormer."""

    def _padding(self, mask: Tensor) -> Tensor:
        return mask


class RtDetrV2(DeformableDetr):
    def _options(self: Any) -> dict[str, Any]:
        return {"offset_scale": self.offset_scale, "discrete": self.method == "discrete"}

    def _weights(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)


class DFine(FusedLayer):
    """And DEIMv2. It projects neither the value nor the output, and its mask has an axis for the heads."""

    def _fused_forward(
        self: Any,
        *,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor,
        reference_points: Tensor,
        spatial_shapes_list: Any,
        attention_mask: Tensor | None = None,
        spatial_shapes: Any = None,
        **_: Any,
    ) -> tuple[Tensor, Tensor]:
        value = encoder_hidden_states.reshape(*encoder_hidden_states.shape[:2], self.n_heads, -1)
        if attention_mask is not None:
            value = value.masked_fill(~attention_mask[..., None], 0.0)
        output, logits = _attend(
            self,
            self.n_heads,
            hidden_states,
            value,
            level_tables(spatial_shapes_list, value),
            reference_points,
            points_per_level=self.num_points_list,
            offset_scale=self.offset_scale,
            discrete=self.decoder_method == "discrete",
        )
        return output, logits.softmax(-1)


class Ultralytics(FusedLayer):
    def _fused_forward(
        self: Any,
        *,
        query: Tensor,
        refer_bbox: Tensor,
        value: Tensor,
        value_shapes: Any,
        value_mask: Tensor | None = None,
    ) -> Any:
        value = _projected(self, value, value_mask)
        output, _ = _attend(self, self.n_heads, query, value, level_tables(value_shapes, value), refer_bbox)
        return self.output_proj(output)


class Mmcv(FusedLayer):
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
        key: Any = None,
        **_: Any,
    ) -> Any:
        identity = next(x for x in (identity, residual, query) if x is not None)
        value = query if value is None else value
        query = query if query_pos is None else query + query_pos
        if not self.batch_first:
            query, value = query.transpose(0, 1), value.transpose(0, 1)
        value = _projected(self, value, key_padding_mask)
        levels = spatial_shapes, level_start_index
        if level_start_index is None:  # mmcv needs none on the CPU
            levels = level_tables(spatial_shapes, value)
        output = self.output_proj(_attend(self, self.num_heads, query, value, levels, reference_points)[0])
        return self.dropout(output if self.batch_first else output.transpose(0, 1)) + identity


FAMILIES = (DeformableDetr, Mask2Former, RtDetrV2, DFine, Ultralytics, Mmcv)
