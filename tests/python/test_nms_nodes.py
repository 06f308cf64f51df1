"""The NMS nodes that have no function, against ONNX Runtime's own NonMaxSuppression."""

import numpy as np
import pytest

import perceptops
from onnx_models import assert_same_bytes, helper, make_model, one_node_model, run_model
from operators.nms import corners
from sample_calls import node_sample


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def run_node(op_type, arrays, attributes, **options):
    return run_model(*one_node_model(op_type, arrays, attributes, **options))


def standard_nms(boxes, scores, limit, iou, score=None, center=0):
    """Rows of image, class and anchor, for scores [B,C,A]."""
    constants = {"limit": np.int64([limit]), "iou": np.float32([iou])}
    if score is not None:
        constants["score"] = np.float32([score])
    feeds = {"boxes": boxes, "scores": scores}
    node = helper.make_node("NonMaxSuppression", [*feeds, *constants], ["rows"], center_point_box=center)
    return run_model(make_model([node], feeds, ["rows"], constants=constants), feeds)[0]


@pytest.mark.parametrize(("limit", "score", "center"), [(0, None, 0), (5, 0.25, 0), (40, -0.5, 1)])
def test_onnx_nms_gives_the_standard_node_s_rows(rng, limit, score, center):
    boxes = rng.integers(-3, 12, (2, 300, 4)).astype(
        np.float32
    )  # inverted and empty ones, and IoUs of just 0.5
    scores = (rng.integers(-8, 8, (2, 3, 300)) / 8).astype(np.float32)
    attributes = {"max_output_boxes_per_class": limit, "iou_threshold": 0.5, "center_point_box": center}
    if score is not None:
        attributes["score_threshold"] = score
    count, indices = run_node("PerceptopsOnnxNMS", [boxes, scores], attributes)
    rows = np.column_stack([np.argwhere(indices >= 0)[:, :2], indices[indices >= 0]])
    np.testing.assert_array_equal(rows, standard_nms(boxes, scores, limit or 2**62, 0.5, score, center))
    np.testing.assert_array_equal(count, (indices >= 0).sum(2))


@pytest.mark.parametrize("channels_last", [0, 1])
def test_the_head_node_is_nms_on_the_head_s_parts(rng, channels_last):
    head = np.concatenate([corners(rng, 2, 200), rng.random((2, 200, 9))], 2).astype(np.float32)
    options = {"max_output_boxes": 150, "best_class_only": 1, "strict": 1, "max_per_class": 20}
    count, *rest = perceptops.nms(
        head[..., :4], head[..., 4:10], score_threshold=0.5, iou_threshold=0.7, box_format="center", **options
    )
    arrays = [head if channels_last else head.swapaxes(1, 2).copy(), np.float32([0.5, 0.7])]
    attributes = {**options, "num_classes": 6, "channels_last": channels_last}
    assert_same_bytes(
        run_node("PerceptopsHeadNMS", arrays, attributes, batched=False), [count[:, None], *rest]
    )


def test_the_batched_nodes_keep_the_best_of_each_class_s_survivors(rng):
    boxes, scores = corners(rng, 1, 200).astype(np.float32) / 80, rng.random((1, 200, 4), np.float32)
    by_class = scores.swapaxes(1, 2).copy()
    by_class[by_class < np.sort(by_class)[..., -30:-29]] = 0
    _, classes, anchors = standard_nms(boxes, by_class * np.float32([[1], [0], [1], [1]]), 200, 0.3, 0.1).T
    order = np.argsort(-scores[0, anchors, classes])
    classes, anchors, count = classes[order], anchors[order], len(order)
    dets = np.zeros((1, 90, 5), np.float32)
    dets[0, :count] = np.column_stack([boxes[0, anchors].clip(0, 1), scores[0, anchors, classes]])
    labels = np.int32([[*classes, *[-1] * (90 - count)]])

    arrays = [boxes[:, :, None], scores]
    nvidia = {"shareLocation": 1, "backgroundLabelId": 1, "numClasses": 4, "topK": 30, "keepTopK": 90}
    nvidia |= {"scoreThreshold": 0.1, "iouThreshold": 0.3, "scoreBits": 16}
    assert_same_bytes(
        run_node("BatchedNMSDynamic_TRT", arrays, nvidia, domain="Paddle"),
        [np.int32([[count]]), dets[..., :4], dets[..., 4], np.float32(labels)],
    )
    mmdeploy = {"background_label_id": 1, "num_classes": 4, "topk": 30, "keep_topk": 90}
    mmdeploy |= {"score_threshold": 0.1, "iou_threshold": 0.3, "is_normalized": 0}
    indices = np.int32([[*anchors, *[-1] * (90 - count)]])
    assert_same_bytes(
        run_node("TRTBatchedNMS", arrays, {**mmdeploy, "return_index": 1}), [dets, labels, indices]
    )
    model, feeds = one_node_model("TRTBatchedNMS", arrays, mmdeploy, domain="mmdeploy")
    del model.graph.node[0].output[2], model.graph.output[2]
    assert_same_bytes(run_model(model, feeds), [dets, labels])


@pytest.mark.parametrize(
    ("op_type", "name", "value"),
    [
        ("BatchedNMSDynamic_TRT", "numClasses", 4),
        ("BatchedNMSDynamic_TRT", "shareLocation", 0),
        ("BatchedNMS_TRT", "topK", 0),
        ("TRTBatchedNMS", "keep_topk", -1),
        ("TRTBatchedNMS", "num_classes", 2),
        ("TRTBatchedNMS", "return_index", 0),
        ("PerceptopsLabeledNMS", "max_per_class", -2),
        ("PerceptopsHeadNMS", "num_classes", 4),
    ],
)
def test_an_attribute_that_cannot_be_honoured_is_named(rng, op_type, name, value):
    arrays, attributes = node_sample(op_type, rng)
    with pytest.raises(Exception, match=f"{op_type}: .*{name}"):
        run_node(op_type, arrays, {**attributes, name: value})
