"""The operators as Python functions. Pickles name them here, so every released name stays."""

from .attention import deformable_attention, fused_deformable_attention
from .concat import flatten_concat
from .lidar import Boxes3D, Voxels, decode_boxes_3d, voxelize
from .packed import PackedVoxels, voxelize_packed
from .pillars import pillar_scatter
from .rotated import nms_rotated, rotated_iou
from .suppression import Detections, nms
from .top_k import TopK, topk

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
