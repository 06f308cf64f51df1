"""mmdeploy's rotated NMS node."""

from operators import nms_rotated


def sample(rng, batch, size, dtype):
    (boxes, scores), attributes = nms_rotated.sample(rng, batch, size, dtype)
    return [boxes[:, :, None], scores], {**attributes, "num_classes": 3, "clip_boxes": False}
