"""Other projects' nodes for rotated boxes and pillars, as their exporters write them, in ONNX Runtime."""

import numpy as np
import pytest

import reference
from lidar_reference import cars, kept_rows
from onnx_models import assert_outputs, one_node_model, run_model

pytest.importorskip("shapely")


def run_node(op_type, arrays, attributes, domain):
    return run_model(*one_node_model(op_type, arrays, attributes, domain=domain))


def padded(rows, length, value=0):
    return np.pad(rows, [(0, length - len(rows)), *[(0, 0)] * (rows.ndim - 1)], constant_values=value)[None]


@pytest.mark.parametrize("box_coding", [0, 1])
def test_tensorrt_yolos_node_gives_unrotated_corners(box_coding):
    rng = np.random.default_rng(0)
    boxes, scores = cars(rng, 80), rng.random((80, 3), np.float32)
    boxes[:2] = [50, 50, 8, 1, 0], [50, 50, 8, 1, np.pi / 2]  # crossed bars, which the fork takes for one
    scores[:2] = 1
    corners = np.column_stack(
        [boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2, boxes[:, 4]]
    )
    options = {"score_threshold": 0.3, "iou_threshold": 0.45, "max_output_boxes": 150}
    attributes = {**options, "background_class": [-1], "score_activation": 0, "box_coding": [box_coding]}
    outputs = run_node(
        "EfficientRotatedNMS_TRT", [(boxes if box_coding else corners)[None], scores[None]], attributes, "TRT"
    )

    anchors, classes = kept_rows(boxes, scores, overlap="probiou", **options)
    assert anchors[:6].tolist() == [0, 0, 0, 1, 1, 1]
    kept = corners[anchors], scores[anchors, classes], classes
    assert_outputs(outputs, [np.int32([[len(anchors)]]), *(padded(x, 150) for x in kept)])


@pytest.mark.parametrize(("boxes_per_anchor", "topk"), [(1, -1), (3, 10)])
def test_mmdeploys_node_goes_class_by_class(boxes_per_anchor, topk):
    rng = np.random.default_rng(1)
    boxes = cars(rng, 60 * boxes_per_anchor).reshape(60, boxes_per_anchor, 5)
    scores = rng.random((60, 3), np.float32)
    attributes = {
        "num_classes": 3,
        "background_label_id": 0,
        "topk": topk,
        "keep_topk": 70,
        "score_threshold": 0.2,
        "iou_threshold": 0.1,
        "is_normalized": 0,
        "clip_boxes": 0,
    }
    outputs = run_node("TRTBatchedRotatedNMS", [boxes[None], scores[None]], attributes, "mmdeploy")

    rows = []
    for label in (1, 2):
        own = boxes[:, label % boxes_per_anchor]
        anchors, _ = kept_rows(
            own,
            scores[:, [label]],
            score_threshold=0.2,
            iou_threshold=0.1,
            max_candidates=topk if topk > 0 else None,
            strict=True,
        )
        rows += [[*own[anchor], scores[anchor, label], label] for anchor in anchors]
    rows = np.float32(sorted(rows, key=lambda row: -row[5]))
    assert_outputs(outputs, [padded(rows[:, :6], 70), padded(np.int32(rows[:, 6]), 70, -1)])


def test_cuda_pointpillars_node_has_no_batch_axis():
    rng = np.random.default_rng(2)
    features, coords, count = (
        rng.random((40, 64), np.float32),
        rng.integers(0, 7, (40, 4), np.int32),
        np.int32([25]),
    )
    outputs = run_node("PPScatterPlugin", [features, coords, count], {"dense_shape": [6, 7]}, "")
    assert_outputs(
        outputs, [reference.pillar_scatter(features[None], coords[None], count, dense_shape=(6, 7))]
    )
