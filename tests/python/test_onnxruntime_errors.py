"""A bad node gives an error that names it and the cause, and the process goes on."""

import numpy as np
import pytest

from onnx_models import assert_outputs, expected_of, one_node_model, onnx, open_session, run_model
from sample_calls import node_sample

NMS = "EfficientNMS_TRT"
ATTENTION = "MultiscaleDeformableAttnPlugin_TRT"


def message_of(action):
    with pytest.raises(Exception, match="ONNXRuntimeError") as caught:
        action()
    return str(caught.value)


@pytest.mark.parametrize(
    ("op_type", "name", "value", "cause"),
    [
        (NMS, "max_output_boxes", 0, "expected 1 to 16777216, got 0"),
        (NMS, "max_output_boxes", 2**40, "expected a 32-bit integer"),
        (NMS, "max_output_boxes", 2.5, "expected a 32-bit integer, got 2.5"),
        (NMS, "iou_threshold", -0.5, "expected at least 0, got -0.5"),
        (NMS, "score_threshold", float("nan"), "expected at least 0, got nan"),
        (NMS, "score_threshold", None, "expected this attribute, got none"),
        (NMS, "box_coding", 2, "expected 0 or 1, got 2"),
        (NMS, "background_class", [0, 1], "expected 1 value, got 2"),
        (NMS, "class_agnostic", "yes", 'expected a number, got "yes"'),
        (NMS, "class_agnostic", [], "expected 1 value, got 0"),
        (
            NMS,
            "class_agnostic",
            onnx.numpy_helper.from_array(np.uint8([1])),
            "expected float32, float64, int32",
        ),
        (NMS, "plugin_version", "7", "expected one of [1], got 7"),
        ("TopkLastDim", "k", 0, "expected 1 to"),
        ("TopkLastDim", "type_id", 9, "expected 0 (float32), 1 (float16)"),
        ("VoxelGeneratorPlugin", "voxel_size", [1.0, 0.0, 1.0], "expected positive sizes, got [1,0,1]"),
        ("VoxelGeneratorPlugin", "point_cloud_range", [0, 1], "expected 6 values, got 2"),
        ("FlattenConcat_TRT", "axis", 4, "expected 1 to 3, got 4"),
        ("PillarScatterPlugin", "dense_shape", [0, 3], "expected a positive height and width"),
        ("DecodeBbox3DPlugin", "anchors", [1.0], "expected 16 values"),
    ],
)
def test_a_bad_attribute_fails_the_load(op_type, name, value, cause):
    arrays, attributes = node_sample(op_type, np.random.default_rng(0))
    attributes = {key: one for key, one in (attributes | {name: value}).items() if one is not None}
    model, _ = one_node_model(op_type, arrays, attributes)
    assert f"node 'plugin': {op_type}: {name}: {cause}" in message_of(lambda: open_session(model))


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize(
    ("op_type", "position", "spoil", "cause"),
    [
        (NMS, 0, lambda a: a[..., :3], "boxes: expected shape [B,A,4] = [2,50,4], got [2,50,3]"),
        (NMS, 1, lambda a: a[:, :, 0], "scores: expected shape [B,A,C] or [B,A,C,1], got [2,50]"),
        (
            NMS,
            0,
            lambda a: a.astype(np.float16),
            "boxes: expected float32 or the type of scores (float32), got float16",
        ),
        (NMS, 0, lambda a: a.astype(np.float64), "'tensor(double)' of input parameter (input_0)"),
        ("PerceptopsNMS", 2, lambda a: a[:1], "thresholds: expected shape [score, IoU] = [2], got [1]"),
        ("TopkLastDim", 0, lambda a: a[:, :3], "k: expected at most the axis's length, 3, got 4"),
        (
            "TopkLastDim",
            0,
            lambda a: a.reshape(*a.shape, *[1] * 6),
            "x: expected at most 8 dimensions, got 9",
        ),
        (
            ATTENTION,
            1,
            lambda a: a.astype(np.float32),
            "spatial_shapes: expected int32 or int64, got float32",
        ),
        (ATTENTION, 2, lambda a: a.astype(np.uint8), "level_start_index: expected int32 or int64, got uint8"),
        (ATTENTION, 4, lambda a: a[:, 1:], "attention_weights: expected shape [N,Q,M,L,P]"),
        (ATTENTION, 2, lambda a: a + 1000, "level"),
        ("VoxelGeneratorPlugin", 0, lambda a: a.astype(np.float16), "points: expected float32, got float16"),
        (
            "VoxelGeneratorPlugin",
            1,
            lambda a: a.astype(str).astype(object),
            "num_points: expected int32, got string",
        ),
        ("FlattenConcat_TRT", 1, lambda a: a[:1], "inputs[1]: expected shape [2,...], got [1,1,50,3]"),
        ("FlattenConcat_TRT", 1, lambda a: a.astype(np.float16), "different types"),
        ("PillarScatterPlugin", 1, lambda a: a.astype(np.int64), "coords: expected int32, got int64"),
        ("DecodeBbox3DPlugin", 1, lambda a: a[..., 1:], "deltas: expected shape [N,H,W,A*7]"),
    ],
)
def test_a_bad_tensor(op_type, position, spoil, cause, batched):
    arrays, attributes = node_sample(op_type, np.random.default_rng(0))
    arrays[position] = np.ascontiguousarray(spoil(arrays[position]))
    model, feeds = one_node_model(op_type, arrays, attributes, batched=batched)
    message = message_of(lambda: run_model(model, feeds))
    assert cause in message
    assert op_type in message
    assert "'plugin'" in message or "(plugin)" in message


@pytest.mark.parametrize("op_type", [NMS, ATTENTION, "FlattenConcat_TRT", "VoxelGeneratorPlugin"])
@pytest.mark.parametrize("fault", ["an input without a name", "no inputs", "an output too many"])
def test_a_wrong_list_of_tensors(op_type, fault):
    model, feeds = one_node_model(op_type, *node_sample(op_type, np.random.default_rng(0)))
    node = model.graph.node[0]
    if fault == "an input without a name":
        node.input[1] = ""
    elif fault == "no inputs":
        del node.input[:]
    else:
        node.output.append("extra")
    assert "plugin" in message_of(lambda: run_model(model, feeds))


def test_a_session_works_on_after_an_error():
    arrays, attributes = node_sample(NMS, np.random.default_rng(0))
    model, feeds = one_node_model(NMS, arrays, attributes, batched=False)
    session = open_session(model)
    assert "boxes: expected" in message_of(lambda: session.run(None, feeds | {"input_0": arrays[0][:1]}))
    assert_outputs(session.run(None, feeds), expected_of(NMS, arrays, attributes))
