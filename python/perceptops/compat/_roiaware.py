"""OpenPCDet's `roiaware_pool3d_cuda`, without the pooling. The margins are the original's."""

from torch import Tensor

from perceptops import points_in_boxes

__all__ = ["points_in_boxes_cpu", "points_in_boxes_gpu"]


def points_in_boxes_cpu(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    points_in_boxes(points, boxes, margin=1e-2, strict=True, result="by_box", out=out)


def points_in_boxes_gpu(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    points_in_boxes(points, boxes, margin=1e-5, strict=True, out=out)
