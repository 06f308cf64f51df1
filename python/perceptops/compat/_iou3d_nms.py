"""OpenPCDet's `iou3d_nms_cuda`. Whatever its name says, a function runs where its boxes are."""

from torch import Tensor

from perceptops.compat._boxes import write_kept, write_overlaps

__all__ = [
    "boxes_aligned_iou_bev_cpu",
    "boxes_aligned_overlap_bev_gpu",
    "boxes_iou_bev_cpu",
    "boxes_iou_bev_gpu",
    "boxes_overlap_bev_gpu",
    "nms_gpu",
    "nms_normal_gpu",
    "paired_boxes_overlap_bev_gpu",
]


def nms_gpu(boxes: Tensor, keep: Tensor, threshold: float) -> int:
    return write_kept("nms_gpu", boxes, keep, threshold)


def nms_normal_gpu(boxes: Tensor, keep: Tensor, threshold: float) -> int:
    return write_kept("nms_normal_gpu", boxes, keep, threshold, upright=True)


def boxes_iou_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    write_overlaps("boxes_iou_bev", a, b, out, 7, "iou")


def boxes_overlap_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    write_overlaps("boxes_overlap_bev", a, b, out, 7, "area")


def boxes_aligned_iou_bev_cpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    write_overlaps("boxes_aligned_iou_bev", a, b, out, 7, "iou", aligned=True)


def boxes_aligned_overlap_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    write_overlaps("boxes_aligned_overlap_bev", a, b, out, 7, "area", aligned=True)


boxes_iou_bev_cpu = boxes_iou_bev_gpu
paired_boxes_overlap_bev_gpu = boxes_aligned_overlap_bev_gpu
