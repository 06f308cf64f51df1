"""`perceptops convert --nms` on each kind of raw detector."""

import numpy as np
import pytest

import reference
from onnx_models import assert_outputs, helper, make_model, onnx, run_model, value_like
from operators.nms import corners

PICTURE = np.zeros((1, 3, 64, 96), np.float32)
CELLS = np.float32([(x, y, step) for step in (8, 16, 32) for y, x in np.ndindex(64 // step, 96 // step)])


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture
def convert(cli, tmp_path):
    """Converts a model that takes a picture and hands the given arrays on as its outputs."""

    def run(outputs, *flags, edit=None, opset=13):
        feeds = {"picture": PICTURE} | {f"given_{name}": array for name, array in outputs.items()}
        nodes = [helper.make_node("Identity", [f"given_{name}"], [name]) for name in outputs]
        model = make_model(
            nodes, feeds, [value_like(name, array) for name, array in outputs.items()], opset=opset
        )
        if edit:
            edit(model)
        onnx.save(model, tmp_path / "in.onnx")
        result = cli("convert", tmp_path / "in.onnx", tmp_path / "out.onnx", "--nms", *flags)
        if result.returncode:
            assert not (tmp_path / "out.onnx").exists()
            return result.stderr
        converted = onnx.load(tmp_path / "out.onnx")
        onnx.checker.check_model(converted, full_check=True)
        actual = run_model(converted, feeds)
        for value, array in zip(converted.graph.output, actual, strict=True):
            assert value.type == value_like(value.name, array).type
        return actual

    return run


def assert_detections(actual, expected, count=4):
    assert expected[0].all()
    assert_outputs(actual, [expected[0][:, None], *expected[1:count]])


def head(rng, anchors, columns, dtype=np.float32):
    rows = rng.random((2, anchors, columns))
    rows[..., :4] = 10 + 40 * rows[..., :4]
    return rows.astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("opset", [9, 18])
def test_yolov5(convert, rng, dtype, opset):
    rows = head(rng, 3 * len(CELLS), 8, dtype)
    if dtype == np.float16:
        rows[..., 4] = 0.5  # The CPU provider multiplies halves as floats: keep the product exact.
    expected = reference.nms(rows[..., :4], rows[..., 4:5] * rows[..., 5:], box_format="center")
    assert_detections(convert({"head": rows}, opset=opset), expected)


def test_a_head_beside_its_raw_grids(convert, rng):
    rows, grid = head(rng, 3 * len(CELLS), 8), rng.random((2, 3, 8, 12, 8), np.float32)
    *actual, kept = convert({"grid": grid, "head": rows})
    assert_detections(
        actual, reference.nms(rows[..., :4], rows[..., 4:5] * rows[..., 5:], box_format="center")
    )
    np.testing.assert_array_equal(kept, grid)


@pytest.mark.parametrize("dynamic", [False, True])
def test_yolov8(convert, rng, dynamic):
    def any_size(model):
        for value, axes in (
            (model.graph.input[0], (2, 3)),
            (model.graph.input[1], [2]),
            (model.graph.output[0], [2]),
        ):
            for axis in axes:
                value.type.tensor_type.shape.dim[axis].dim_param = f"{value.name[-4:]}{axis}"

    rows = head(rng, len(CELLS), 7)
    actual = convert(
        {"head": rows.transpose(0, 2, 1).copy()}, "--indices", edit=any_size if dynamic else None
    )
    assert_detections(actual, reference.nms(rows[..., :4], rows[..., 4:], box_format="center"), 5)


@pytest.mark.parametrize("layout", ["yolox", "yolox-decoded"])
def test_yolox_on_a_picture_that_is_not_square(convert, rng, layout):
    rows = rng.random((2, len(CELLS), 8), np.float32)
    boxes = np.concatenate([rows[..., :2] + CELLS[:, :2], np.exp(rows[..., 2:4])], -1) * CELLS[:, 2:]
    expected = reference.nms(boxes, rows[..., 4:5] * rows[..., 5:], box_format="center")
    if layout == "yolox-decoded":
        rows[..., :4] = boxes
    assert_detections(convert({"head": rows}, "--layout", layout), expected)


def test_boxes_and_scores_with_every_option(convert, rng):
    boxes, logits = head(rng, 50, 4), rng.normal(size=(2, 50, 3)).astype(np.float32)
    options = {"score_threshold": 0.6, "iou_threshold": 0.2, "max_output_boxes": 7, "background_class": 1}
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    actual = convert(
        {"a": logits, "b": boxes}, *flags, "--sigmoid", "--class-agnostic", "--box-format", "center"
    )
    assert_detections(
        actual,
        reference.nms(boxes, logits, sigmoid=True, class_agnostic=True, box_format="center", **options),
    )


def test_scores_by_class_first_and_other_outputs_are_kept(convert, rng):
    boxes, scores = corners(rng, 2, 50).astype(np.float32), rng.random((2, 50, 3), np.float32)
    masks = rng.random((2, 50, 32), np.float32)
    *actual, kept = convert({"det_boxes": boxes, "scores": scores.transpose(0, 2, 1).copy(), "masks": masks})
    assert_detections(actual, reference.nms(boxes, scores))
    np.testing.assert_array_equal(kept, masks)


def test_scores_by_class_first_with_anchors_that_vary(convert, rng):
    def any_count(model):
        for values in (model.graph.input[1:], model.graph.output):
            values[0].type.tensor_type.shape.dim[1].dim_param = "boxes"
            values[1].type.tensor_type.shape.dim[2].dim_param = "scores"

    boxes, scores = corners(rng, 2, 50).astype(np.float32), rng.random((2, 50, 3), np.float32)
    actual = convert({"boxes": boxes, "scores": scores.transpose(0, 2, 1).copy()}, edit=any_count)
    assert_detections(actual, reference.nms(boxes, scores))


def test_four_classes_need_names_that_tell_boxes_from_scores(convert, rng):
    boxes, scores = corners(rng, 2, 50).astype(np.float32), rng.random((2, 50, 4), np.float32)
    assert "pass --boxes NAME, of a [batch,50,4]; b" in convert({"a": scores, "b": boxes})
    assert_detections(convert({"a": scores, "b": boxes}, "--boxes", "b"), reference.nms(boxes, scores))
    assert_detections(convert({"a": scores, "pred_boxes": boxes}), reference.nms(boxes, scores))


@pytest.mark.parametrize(
    ("shapes", "flags", "cause"),
    [
        ({"head": (len(CELLS), 85)}, [], "pass --layout with one of yolox, yolox-decoded, yolov5, yolov8"),
        ({"head": (300, 6)}, [], "already gives finished detections"),
        ({"head": (3 * len(CELLS), 6)}, [], "a class's score or its number"),
        ({"head": (56, len(CELLS))}, [], "pass --task"),
        ({"logits": (50, 9), "pred_boxes": (50, 4)}, [], "--layout detr-softmax"),
        ({"head": (100, 85)}, ["--layout", "yolox"], "has 126 anchors, not 100"),
        ({"head": (100, 5)}, ["--layout", "yolov5"], "has no class"),
        ({"head": (1000,)}, [], "expected one YOLO head"),
        ({"head": (84, len(CELLS))}, ["--task", "obb", "--num-classes", 80], "does not fit a yolov8 head"),
        ({"boxes": (50, 4), "scores": (60, 3)}, [], "boxes: expected shape [B,A,4]"),
        (
            {"boxes": (50, 4), "scores": (50, 3)},
            ["--scores", "logits"],
            "no output is called logits: --scores takes one of",
        ),
        (
            {"boxes": (50, 4), "scores": (50, 3)},
            ["--max-output-boxes", 2**25],
            "max_output_boxes: expected 1 to",
        ),
    ],
)
def test_refusals(convert, shapes, flags, cause):
    assert cause in convert(
        {name: np.zeros((1, *shape), np.float32) for name, shape in shapes.items()}, *flags
    )


def test_the_namespace_covers_the_new_node_and_nms_is_appended_once(cli, convert, rng, tmp_path):
    convert({"head": head(rng, 3 * len(CELLS), 8)}, "--namespace")
    node = onnx.load(tmp_path / "out.onnx").graph.node[-1]
    assert helper.get_node_attr_value(node, "plugin_namespace") == b"perceptops"
    assert (
        "already ends in an NMS node"
        in cli("convert", tmp_path / "out.onnx", tmp_path / "twice.onnx", "--nms").stderr
    )
