"""Fast, exact perception operators for the CPU and CUDA.

Each function takes NumPy arrays or DLPack tensors, runs where they live, and answers in kind.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from perceptops._api import (
    Boxes3D,
    Detections,
    PackedVoxels,
    TopK,
    Voxels,
    decode_boxes_3d,
    deformable_attention,
    flatten_concat,
    fused_deformable_attention,
    nms,
    nms_rotated,
    pillar_scatter,
    rotated_iou,
    topk,
    voxelize,
    voxelize_packed,
)
from perceptops._native import __version__

__all__ = [
    "Boxes3D",
    "Detections",
    "PackedVoxels",
    "TopK",
    "Voxels",
    "__version__",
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

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports a host's module on first use, so that importing the package loads no framework."""
        if name in ("onnx", "onnxruntime", "tensorrt", "torch"):
            return _import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
