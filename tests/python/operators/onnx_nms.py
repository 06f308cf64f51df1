"""The node that stands in for ONNX's NonMaxSuppression."""

from operators import nms

DEPLOYED = {
    "PerceptopsOnnxNMS": [
        ({"max_output_boxes_per_class": most}, [("float32", [2, 8400, 4]), ("float32", [2, 80, 8400])])
        for most in (0, 200)
    ],
}


def sample(rng, batch, size, dtype):
    (boxes, scores), _ = nms.sample(rng, batch, size, dtype)
    return [boxes, scores.swapaxes(1, 2).copy()], {"max_output_boxes_per_class": 9, "iou_threshold": 0.45}
