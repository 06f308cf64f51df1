"""mmcv's differentiable IoU is Python around a compiled sort. It can be wrong, so ours replaces it whole."""

import sys
from types import ModuleType

from perceptops.compat._mmcv import nms
from perceptops.torch import diff_iou_rotated_2d, diff_iou_rotated_3d


def mend(module: ModuleType) -> None:
    if getattr(sys.modules.get("mmcv._ext"), "nms", None) is nms:  # otherwise the real extension was kept
        vars(module).update(diff_iou_rotated_2d=diff_iou_rotated_2d, diff_iou_rotated_3d=diff_iou_rotated_3d)
