"""TensorRT-YOLO's rotated NMS node."""

from operators import nms_rotated

sample = nms_rotated.sample
