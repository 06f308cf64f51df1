"""The node that the stand-in for mmcv's `nms_rotated` exports to."""

from operators import torchvision_nms
from operators.rotated_iou import rotated_boxes


def sample(rng, batch, size, dtype):
    (_, *rest), attributes = torchvision_nms.sample(rng, batch, size, dtype)
    return [rotated_boxes(rng, batch, size).astype(dtype), *rest], attributes


DEPLOYED = {
    "PerceptopsMmcvRotatedNMS": [
        ({}, [("float32", [count, 5]), ("float32", [count]), ("int32", [count])]) for count in (1000, 100000)
    ]
}
