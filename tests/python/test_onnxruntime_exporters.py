"""Nodes as exporters really write them load as they are, and give the references' results."""

import numpy as np
import pytest

import sample_calls as samples
from onnx_models import (
    MICROSOFT,
    NODES,
    assert_outputs,
    expected_of,
    helper,
    make_model,
    onnx,
    open_session,
    plugin_node,
    value_like,
)
from operators.nms import corners
from sample_calls import NMS

EFFICIENT = "EfficientNMS_TRT"
ATTENTION = "MultiscaleDeformableAttnPlugin_TRT"
VERSION = {"plugin_version": "1"}
TAO = {"name": "MultiscaleDeformableAttnPlugin_TRT", "version": "1", "namespace": ""}

both_types = pytest.mark.parametrize("dtype", [np.float32, np.float16])


def centres(rng, *shape):
    return np.concatenate([rng.uniform(0, 60, (*shape, 2)), rng.uniform(8, 40, (*shape, 2))], -1)


def check_form(op_type, domain, attributes, make_arrays, *, constant=(), edit=None, **options):
    """Runs one session on three batch sizes. The inputs at the positions in `constant` are weights."""
    first = make_arrays(1)
    names = [f"input_{i}" for i in range(len(first))]
    node = plugin_node(op_type, names, attributes, domain=domain)
    inputs = {name: first[i] for i, name in enumerate(names) if i not in constant}
    model = make_model(
        [node], inputs, node.output, constants={names[i]: first[i] for i in constant}, **options
    )
    if edit:
        edit(model)
    session = open_session(model, settings=MICROSOFT if domain == "com.microsoft" else None)
    for batch in (1, 3, 2):
        arrays = [first[i] if i in constant else array for i, array in enumerate(make_arrays(batch))]
        actual = session.run(None, {name: arrays[i] for i, name in enumerate(names) if i not in constant})
        assert_outputs(actual, expected_of(op_type, arrays, attributes))
        types = [
            port.types[0] if port.like is None else arrays[port.like].dtype for port in NODES[op_type].outputs
        ]
        assert [array.dtype for array in actual] == types
        assert all(array.any() for array in actual)


@pytest.fixture
def rng():
    return np.random.default_rng(4)


@both_types
@pytest.mark.parametrize(
    ("domain", "changes", "boxes", "imports_domain"),
    [
        pytest.param("TRT", {"background_class": [-1], "box_coding": [1]}, (90,), True, id="yolov7-end2end"),
        pytest.param(
            "TRT", {"background_class": [-1], "box_coding": [1]}, (90,), False, id="no-opset-import"
        ),
        pytest.param("", {"score_activation": False}, (90,), True, id="yolov7-include-nms"),
        pytest.param(
            "", {"score_activation": False, "class_agnostic": True}, (90,), True, id="super-gradients"
        ),
        pytest.param("ai.onnx", {}, (90,), True, id="long-standard-domain"),
        pytest.param("TRT", {}, (90, 1), True, id="mmyolo"),
        pytest.param(
            "", {"iou_threshold": 1, "max_output_boxes": 20.0}, (90,), True, id="swapped-number-types"
        ),
    ],
)
def test_nms(rng, dtype, domain, changes, boxes, imports_domain):
    draw = centres if changes.get("box_coding") else corners

    def arrays(batch):
        return [draw(rng, batch, *boxes).astype(dtype), rng.random((batch, 90, 4)).astype(dtype)]

    check_form(
        EFFICIENT, domain, NMS | VERSION | changes, arrays, opset=12, domains=None if imports_domain else []
    )


@both_types
def test_mmyolo_computes_on_the_padding(rng, dtype):
    feeds = {"boxes": corners(rng, 2, 6, 1).astype(dtype), "scores": rng.random((2, 6, 2)).astype(dtype)}
    node = plugin_node(EFFICIENT, list(feeds), NMS | VERSION)
    total = helper.make_node("Add", ["plugin_boxes", "plugin_boxes"], ["doubled"])
    session = open_session(make_model([node, total], feeds, ["plugin_count", "doubled"]))
    session.run(None, feeds | {"scores": np.ones_like(feeds["scores"])})
    count, doubled = session.run(None, feeds)
    assert 0 < count.max() < NMS["max_output_boxes"]
    assert_outputs([doubled], [2 * expected_of(EFFICIENT, list(feeds.values()), NMS)[1]])


@both_types
def test_efficientdet_sample(rng, dtype):
    def arrays(batch):
        deltas, logits = rng.normal(0, 0.2, (batch, 90, 4)), rng.normal(-1, 1, (batch, 90, 5))
        return [array.astype(dtype) for array in (deltas, logits, centres(rng, 1, 90))]

    attributes = NMS | VERSION | {"score_activation": True, "box_coding": 1}
    check_form(EFFICIENT, "", attributes, arrays, constant=[2], opset=11)


@both_types
def test_detectron2_sample_feeds_one_nms_to_the_next(rng, dtype):
    proposing = NMS | VERSION | {"score_activation": 1, "score_threshold": 0.85, "box_coding": 1}
    refining = NMS | VERSION | {"background_class": 3, "box_coding": 1, "max_output_boxes": 10}
    anchors = centres(rng, 1, 60).astype(dtype)
    nodes = [
        plugin_node(EFFICIENT, ["deltas", "logits", "anchors"], proposing, domain="", name="rpn"),
        plugin_node(EFFICIENT, ["boxes", "scores", "rpn_boxes"], refining, domain="", name="head"),
    ]
    shapes = {"deltas": (60, 4), "logits": (60, 1), "boxes": (20, 4, 4), "scores": (20, 4)}

    def draw(batch):
        scales = {"deltas": 0.2, "boxes": 0.2}
        return {
            name: rng.normal(0, scales.get(name, 1.5), (batch, *shape)).astype(dtype)
            for name, shape in shapes.items()
        }

    outputs = [*nodes[0].output, *nodes[1].output]
    session = open_session(make_model(nodes, draw(1), outputs, constants={"anchors": anchors}, opset=11))
    for batch in (1, 3):
        feeds = draw(batch)
        actual = session.run(None, feeds)
        assert 0 < actual[0].min() < 20, "the second node must see padding"
        assert_outputs(
            actual[:4], expected_of(EFFICIENT, [feeds["deltas"], feeds["logits"], anchors], proposing)
        )
        assert_outputs(
            actual[4:], expected_of(EFFICIENT, [feeds["boxes"], feeds["scores"], actual[1]], refining)
        )


@both_types
@pytest.mark.parametrize("op_type", ["EfficientIdxNMS_TRT", "EfficientNMSX_TRT", "YOLO_NMS_TRT"])
def test_forks_with_an_index_output(rng, dtype, op_type):
    check_form(
        op_type, "TRT", NMS | VERSION, lambda batch: samples.FILES["nms"].sample(rng, batch, 90, dtype)[0]
    )


@both_types
def test_thresholds_from_a_tensor(rng, dtype):
    boxes, scores = samples.FILES["nms"].sample(rng, 2, 90, dtype)[0]
    attributes = {"max_output_boxes": 200}
    node = plugin_node("PerceptopsNMS", ["boxes", "scores", "thresholds"], attributes, domain="perceptops")
    inputs = [value_like("boxes", boxes), value_like("scores", scores)]
    inputs.append(value_like("thresholds", np.float32([0, 0]), batch=None))
    session = open_session(make_model([node], inputs, node.output))
    counts = set()
    for thresholds in np.float32([[0.1, 0.7], [0.9, 0.7], [0.1, 0.1]]):
        actual = session.run(None, {"boxes": boxes, "scores": scores, "thresholds": thresholds})
        assert_outputs(actual, expected_of("PerceptopsNMS", [boxes, scores, thresholds], attributes))
        counts.add(actual[0].sum())
    assert len(counts) == 3


@both_types
@pytest.mark.parametrize("levels", [1, 3, 4])
def test_tao_attention(rng, dtype, levels):
    def arrays(batch):
        return samples.FILES["deformable_attention"].sample(rng, batch, 11, dtype, levels, np.int64)[0]

    check_form(ATTENTION, "nvidia", TAO, arrays, constant=[1, 2], opset=16)


@both_types
@pytest.mark.parametrize("declared", [["batch", 11, 32], ["batch", 153, 2, 16]])
def test_tao_attention_with_a_wrong_declared_shape(rng, dtype, declared):
    def arrays(batch):
        return samples.FILES["deformable_attention"].sample(rng, batch, 11, dtype, index=np.int64)[0]

    def misdeclare(model):
        element_type = model.graph.input[0].type.tensor_type.elem_type
        model.graph.value_info.append(helper.make_tensor_value_info("plugin_output", element_type, declared))
        # A runtime that trusted the declaration would fold this Shape into a wrong constant.
        model.graph.node.append(helper.make_node("Shape", ["plugin_output"], ["shape"]))
        model.graph.node.append(helper.make_node("Reshape", ["plugin_output", "shape"], ["result"]))
        model.graph.output[0].name = "result"

    check_form(ATTENTION, "nvidia", TAO, arrays, constant=[1, 2], edit=misdeclare, opset=16)


@both_types
@pytest.mark.parametrize(
    ("op_type", "domain", "attributes"),
    [
        *((ATTENTION, domain, {}) for domain in ("TRT", "trt", "trt.plugins", "com.microsoft", "mmdeploy")),
        (ATTENTION, "TRT", {"plugin_version": "2"}),
        ("MMCVMultiScaleDeformableAttention", "mmdeploy", {"im2col_step": 64}),
    ],
)
def test_other_attention_exporters(rng, dtype, op_type, domain, attributes):
    def arrays(batch):
        return samples.FILES["deformable_attention"].sample(rng, batch, 11, dtype)[0]

    check_form(op_type, domain, attributes, arrays, constant=[1, 2])


def test_half_values_with_float_locations_as_autocast_leaves_them(rng):
    def arrays(batch):
        value, *rest = samples.FILES["deformable_attention"].sample(rng, batch, 11, np.float32)[0]
        return [value.astype(np.float16), *rest]

    check_form(ATTENTION, "TRT", {}, arrays, constant=[1, 2])


@both_types
@pytest.mark.parametrize("op_type", ["VoxelGeneratorPlugin", "PillarScatterPlugin", "DecodeBbox3DPlugin"])
def test_tao_pointpillars(rng, dtype, op_type):
    attributes = samples.node_sample(op_type, rng)[1]
    if "voxel_size" in attributes:
        attributes["voxel_size"] = [1, 1, 4]
    check_form(
        op_type,
        "",
        attributes,
        lambda batch: samples.node_sample(op_type, rng, batch=batch, dtype=dtype)[0],
        opset=11,
    )


@pytest.mark.parametrize(("dtype", "type_id"), [(np.float32, 0), (np.float16, 1), (np.int32, 3)])
def test_topk(rng, dtype, type_id):
    attributes = {"k": 5, "is_largest": 0, "type_id": type_id}
    check_form("TopkLastDim", "", attributes, lambda batch: [rng.normal(0, 9, (batch, 40)).astype(dtype)])


@both_types
@pytest.mark.parametrize("attributes", [{"axis": 1, "ignoreBatch": 0}, {"axis": 3, "ignoreBatch": 1}])
def test_flatten_concat(rng, dtype, attributes):
    check_form(
        "FlattenConcat_TRT",
        "",
        attributes,
        lambda batch: samples.FILES["flatten_concat"].sample(rng, batch, 4, dtype)[0],
    )


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
def test_an_attribute_may_be_a_tensor(rng, dtype):
    def as_tensor(model):
        tensor = onnx.numpy_helper.from_array(np.array([7, 8], dtype))
        model.graph.node[0].attribute[0].CopyFrom(helper.make_attribute("dense_shape", tensor))

    def arrays(batch):
        return samples.FILES["pillar_scatter"].sample(rng, batch, 9, np.float32)[0]

    check_form("PillarScatterPlugin", "", {"dense_shape": [7, 8]}, arrays, edit=as_tensor)


@both_types
def test_an_optional_input_may_be_left_out_by_an_empty_name(rng, dtype):
    def add_empty_name(model):
        model.graph.node[0].input.append("")

    check_form(
        EFFICIENT,
        "TRT",
        NMS,
        lambda batch: samples.FILES["nms"].sample(rng, batch, 30, dtype)[0],
        edit=add_empty_name,
    )
