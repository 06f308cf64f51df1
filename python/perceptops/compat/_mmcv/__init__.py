"""`mmcv._ext`. mmcv passes many arguments by name, so the names are its own.

A result goes into the tensors that are passed, unless a function returns it. Scratch tensors are not used.
"""

from perceptops.compat._mmcv.attention import ms_deform_attn_backward, ms_deform_attn_forward
from perceptops.compat._mmcv.boxes import (
    bbox_overlaps,
    box_iou_rotated,
    iou3d_boxes_overlap_bev_forward,
    iou3d_nms3d_forward,
    iou3d_nms3d_normal_forward,
    nms,
    nms_rotated,
    softnms,
)
from perceptops.compat._mmcv.convolution import (
    deform_conv_backward_input,
    deform_conv_backward_parameters,
    deform_conv_forward,
    modulated_deform_conv_backward,
    modulated_deform_conv_forward,
)
from perceptops.compat._mmcv.focal_loss import sigmoid_focal_loss_backward, sigmoid_focal_loss_forward
from perceptops.compat._mmcv.points import (
    dynamic_voxelize_forward,
    hard_voxelize_forward,
    points_in_boxes_all_forward,
    points_in_boxes_cpu_forward,
    points_in_boxes_part_forward,
)
from perceptops.compat._mmcv.roi_align import roi_align_backward, roi_align_forward
from perceptops.compat._mmcv.scatter import dynamic_point_to_voxel_backward, dynamic_point_to_voxel_forward

__all__ = [
    "bbox_overlaps",
    "box_iou_rotated",
    "deform_conv_backward_input",
    "deform_conv_backward_parameters",
    "deform_conv_forward",
    "dynamic_point_to_voxel_backward",
    "dynamic_point_to_voxel_forward",
    "dynamic_voxelize_forward",
    "get_compiler_version",
    "get_compiling_cuda_version",
    "hard_voxelize_forward",
    "iou3d_boxes_overlap_bev_forward",
    "iou3d_nms3d_forward",
    "iou3d_nms3d_normal_forward",
    "modulated_deform_conv_backward",
    "modulated_deform_conv_forward",
    "ms_deform_attn_backward",
    "ms_deform_attn_forward",
    "nms",
    "nms_rotated",
    "points_in_boxes_all_forward",
    "points_in_boxes_cpu_forward",
    "points_in_boxes_part_forward",
    "roi_align_backward",
    "roi_align_forward",
    "sigmoid_focal_loss_backward",
    "sigmoid_focal_loss_forward",
    "softnms",
]


def get_compiler_version() -> str:
    """mmcv's `collect_env` logs this when a training starts."""
    return "none (perceptops.compat)"


get_compiling_cuda_version = get_compiler_version
