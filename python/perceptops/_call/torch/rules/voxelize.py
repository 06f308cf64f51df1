"""Voxelization's export.

Its node has no output for the points in each voxel. So a second node voxelizes (x, y, z, 1), and the ones are
summed. Exporters drop it where the sum is not used.
"""

from typing import Any

import torch

from perceptops._call.torch.rule import Rule, WriteNode

_ONNX_INT32 = 6


def _counting(attributes: dict[str, Any]) -> dict[str, Any]:
    return {**attributes, "num_features": 4}


def _export(write_node: WriteNode, attributes: dict[str, Any], inputs: list[Any]) -> list[Any]:
    points, num_points = inputs
    if num_points is None:
        num_points = points.new_full(points.shape[:1], torch.iinfo(torch.int32).max, dtype=torch.int32)
    marked = torch.cat([points[..., :3], torch.ones_like(points[..., :1])], dim=2)
    marks = write_node(_counting(attributes), [marked, num_points])[0][..., 3]
    return [*write_node(attributes, [points, num_points]), marks.sum(2).int()]


def _export_torchscript(
    g: Any, write_node: WriteNode, attributes: dict[str, Any], inputs: list[Any]
) -> list[Any]:
    def constant(data: Any) -> Any:
        return g.op("Constant", value_t=torch.tensor(data))

    points, num_points = inputs
    if num_points is None:
        batch = g.op("Gather", g.op("Shape", points), constant([0]))
        everything = torch.tensor([torch.iinfo(torch.int32).max], dtype=torch.int32)
        num_points = g.op("ConstantOfShape", batch, value_t=everything)
    xyz = g.op("Slice", points, constant([0]), constant([3]), constant([2]))
    marked = g.op("Pad", xyz, constant([0, 0, 0, 0, 0, 1]), constant(1.0))
    features = write_node(_counting(attributes), [marked, num_points])[0]
    marks = g.op("Gather", features, constant(3), axis_i=3)
    if g.opset < 13:
        total = g.op("ReduceSum", marks, axes_i=[2], keepdims_i=0)
    else:
        total = g.op("ReduceSum", marks, constant([2]), keepdims_i=0)
    outputs = write_node(attributes, [points, num_points])
    return [*outputs, g.op("Cast", total, to_i=_ONNX_INT32)]


RULES = {"voxelize": Rule(export=_export, export_torchscript=_export_torchscript)}
