"""Fast, exact perception operators for the CPU and CUDA.

Each function takes NumPy arrays or DLPack tensors, runs where they live, and answers in kind.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from perceptops._api.attention import (
    AttentionGradients,
    deformable_attention,
    deformable_attention_backward,
    fused_deformable_attention,
)
from perceptops._api.concat import flatten_concat
from perceptops._api.coords import voxel_coords
from perceptops._api.in_boxes import points_in_boxes
from perceptops._api.lidar import Boxes3D, Voxels, decode_boxes_3d, voxelize
from perceptops._api.masks import Runs, instance_masks, mask_runs
from perceptops._api.packed import PackedVoxels, voxelize_packed
from perceptops._api.pictures import Letterboxed, letterbox
from perceptops._api.pillars import pillar_scatter
from perceptops._api.rotated import nms_rotated, rotated_iou
from perceptops._api.suppression import Detections, nms, soft_nms
from perceptops._api.top_k import TopK, topk
from perceptops._native import __version__

__all__ = [
    "AttentionGradients",
    "Boxes3D",
    "Detections",
    "Letterboxed",
    "PackedVoxels",
    "Runs",
    "TopK",
    "Voxels",
    "__version__",
    "decode_boxes_3d",
    "deformable_attention",
    "deformable_attention_backward",
    "flatten_concat",
    "fused_deformable_attention",
    "instance_masks",
    "letterbox",
    "mask_runs",
    "nms",
    "nms_rotated",
    "pillar_scatter",
    "points_in_boxes",
    "rotated_iou",
    "soft_nms",
    "topk",
    "voxel_coords",
    "voxelize",
    "voxelize_packed",
]

# These load on first use, so that importing the package loads no framework and no file format.
_SUBMODULES = ("compat", "onnx", "onnxruntime", "tensorrt", "torch")
_LAZY = {
    "Cloud": "_io.clouds",
    "Detector": "_detection.detector",
    "Found": "_detection.found",
    "read_cloud": "_io.clouds",
}


def _publish(name: str, value: object) -> object:
    """Pickles then name it by its public path, so its file is free to move."""
    if callable(value):
        value.__module__ = __name__
    globals()[name] = value
    return value


for _name in __all__:
    _publish(_name, globals()[_name])

if _TYPE_CHECKING:
    from perceptops._detection.detector import Detector as Detector
    from perceptops._detection.found import Found as Found
    from perceptops._io.clouds import Cloud as Cloud
    from perceptops._io.clouds import read_cloud as read_cloud
else:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _import_module(f"{__name__}.{name}")
        if name in _LAZY:
            return _publish(name, getattr(_import_module(f"{__name__}.{_LAZY[name]}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})
