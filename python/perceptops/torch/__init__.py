"""PyTorch support. Importing it defines `torch.ops.perceptops`.

The package's top-level functions define those ops by themselves when they are given a torch tensor.
"""

import perceptops._call.torch  # noqa: F401 - it defines the ops
from perceptops.torch._models import MultiScaleDeformableAttnFunction, accelerate
from perceptops.torch._rotated import box_iou_rotated, diff_iou_rotated_2d, diff_iou_rotated_3d, nms_rotated
from perceptops.torch._suppression import batched_nms, nms

__all__ = [
    "MultiScaleDeformableAttnFunction",
    "accelerate",
    "batched_nms",
    "box_iou_rotated",
    "diff_iou_rotated_2d",
    "diff_iou_rotated_3d",
    "nms",
    "nms_rotated",
]
