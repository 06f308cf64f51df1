"""Rotated NMS's export. A node cannot leave out `num_boxes` before `labels`, so it then gets the largest."""

from typing import Any

import torch

from perceptops._call.torch.rule import Rule, WriteNode

_ALL = torch.iinfo(torch.int32).max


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


RULES = {"nms_rotated": Rule(export=_export, export_torchscript=_export_torchscript)}
