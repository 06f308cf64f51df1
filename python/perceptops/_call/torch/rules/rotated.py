"""Rotated boxes in torch: the gradient of their overlap, and the export of their suppression."""

from typing import Any

import torch

from perceptops._call.torch.rule import Gradients, Rule, WriteNode
from perceptops._call.torch.run import run

# A node cannot leave out `num_boxes` where `labels` follow it, so it is given this count instead.
_ALL = torch.iinfo(torch.int32).max


def _overlap_gradient(ctx: Any, grad: torch.Tensor) -> Gradients | None:
    overlap = ctx.attributes["overlap"]
    if not ctx.attributes["aligned"] or ctx.attributes["corners"] or overlap == "probiou":
        return None
    return run("rotated_iou_backward", {"overlap": overlap}, [*ctx.saved_tensors, grad])


def _export(write_node: WriteNode, attributes: dict[str, Any], inputs: list[Any]) -> list[Any]:
    boxes, scores, num_boxes, labels = inputs
    if num_boxes is None and labels is not None:
        num_boxes = scores.new_full(scores.shape[:1], _ALL, dtype=torch.int32)
    return write_node(attributes, [boxes, scores, num_boxes, labels])


def _export_torchscript(
    g: Any, write_node: WriteNode, attributes: dict[str, Any], inputs: list[Any]
) -> list[Any]:
    boxes, scores, num_boxes, labels = inputs
    if num_boxes is None and labels is not None:
        batch = g.op("Gather", g.op("Shape", scores), g.op("Constant", value_t=torch.tensor([0])))
        num_boxes = g.op("ConstantOfShape", batch, value_t=torch.tensor([_ALL], dtype=torch.int32))
    return write_node(attributes, [boxes, scores, num_boxes, labels])


RULES = {
    "mmcv_rotated_nms": Rule(),
    "nms_rotated": Rule(export=_export, export_torchscript=_export_torchscript),
    "rotated_iou": Rule(_overlap_gradient, saved=lambda inputs, _: inputs),
}
