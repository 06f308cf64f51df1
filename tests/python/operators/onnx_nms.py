"""The node that stands in for ONNX's NonMaxSuppression."""

from operators import nms


def sample(rng, batch, size, dtype):
    (boxes, scores), _ = nms.sample(rng, batch, size, dtype)
    return [boxes, scores.swapaxes(1, 2).copy()], {"max_output_boxes_per_class": 9, "iou_threshold": 0.45}
