"""The operators as functions. Stored pickles name these here; a new name is only in `perceptops`."""

from perceptops._api.attention import deformable_attention, fused_deformable_attention
from perceptops._api.concat import flatten_concat
from perceptops._api.lidar import Boxes3D, Voxels, decode_boxes_3d, voxelize
from perceptops._api.packed import PackedVoxels, voxelize_packed
from perceptops._api.pillars import pillar_scatter
from perceptops._api.rotated import nms_rotated, rotated_iou
from perceptops._api.suppression import Detections, nms
from perceptops._api.top_k import TopK, topk

__all__ = [
    "Boxes3D",
    "Detections",
    "PackedVoxels",
    "TopK",
    "Voxels",
    "decode_boxes_3d",
    "deformable_attention",
    "flatten_concat",
    "fused_deformable_attention",
    "nms",
    "nms_rotated",
    "pillar_scatter",
    "rotated_iou",
    "topk",
    "voxelize",
    "voxelize_packed",
]
