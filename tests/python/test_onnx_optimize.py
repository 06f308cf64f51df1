"""`optimize` on NonMaxSuppression and TopK, and the command."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import perceptops
from attention_graphs import Layer, op_types
from onnx_models import (
    assert_outputs,
    assert_same_bytes,
    helper,
    library_or_skip,
    make_model,
    nested_model,
    onnx,
    ort,
    parsed,
    run_model,
)

ANCHORS = 300


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    library_or_skip()
    monkeypatch.chdir(tmp_path)


def candidates(batch=2, classes=3, anchors=ANCHORS):
    """Whole numbers and few scores, so that many pairs tie or lie right at a threshold."""
    rng = np.random.default_rng(0)
    boxes = rng.integers(0, 7, (batch, anchors, 4)).astype(np.float32)
    return {"boxes": boxes, "scores": rng.integers(-2, 5, (batch, classes, anchors)).astype(np.float32) / 4}


def suppression(limit=7, iou=0.5, score=0.25, *, fed=(), anchors=ANCHORS, opset=13, **attributes):
    """Gives the model, and the feeds of those settings that are inputs."""
    settings = {"limit": (limit, np.int64), "iou": (iou, np.float32), "score": (score, np.float32)}
    arrays = {name: np.array([value], kind) for name, (value, kind) in settings.items() if value is not None}
    names = [name if name in arrays else "" for name in settings]
    while names and not names[-1]:
        names.pop()
    feeds = {name: arrays.pop(name) for name in fed}
    inputs = [
        helper.make_tensor_value_info("boxes", onnx.TensorProto.FLOAT, ["batch", anchors, 4]),
        helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["batch", 3, anchors]),
        *(
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(feeds[n].dtype), [1])
            for n in fed
        ),
    ]
    if attributes.pop("fixed_batch", False):
        for value in inputs[:2]:
            value.type.tensor_type.shape.dim[0].dim_value = 2
    node = helper.make_node("NonMaxSuppression", ["boxes", "scores", *names], ["rows"], "nms", **attributes)
    return make_model([node], inputs, ["rows"], constants=arrays, opset=opset), feeds


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fixed_batch": True},
        {"center_point_box": 1},
        {"opset": 10},
        {"limit": 2**63 - 1, "score": None},
        {"limit": 2**63 - 1, "score": None, "anchors": "any"},
        {"limit": 20000, "score": -0.25, "anchors": "any"},
        {"limit": 1000, "iou": 1, "anchors": "any"},
        {"iou": None, "score": None},
        {"iou": 0, "score": 0},
        {"score": 1},
        {"score": 1, "opset": 10, "fixed_batch": True},
        {"fed": ["iou", "score"], "score": -0.25},
        {"fed": ["iou"], "score": None, "limit": 300},
        {"fed": ["score"], "opset": 10, "anchors": "any"},
    ],
    ids=str,
)
def test_suppression_keeps_onnx_runtimes_rows(settings):
    model, feeds = suppression(**settings)
    optimized, report = perceptops.onnx.optimize(model, device="cuda")
    assert report.rewritten == [("NonMaxSuppression nms", "PerceptopsOnnxNMS")]
    assert "NonMaxSuppression" not in op_types(optimized)
    for anchors in (ANCHORS, 1, 0) if "anchors" in settings else (ANCHORS,):
        feeds |= candidates(anchors=anchors)
        assert_same_bytes(run_model(optimized, feeds), run_model(model, feeds))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"fed": ["limit"]}, "its limit of boxes is not a constant"),
        ({"limit": None, "iou": None, "score": None}, "so it keeps none"),
        ({"iou": 1.5}, "is not from 0 to 1"),
        ({"score": -np.inf}, "its score threshold is -inf"),
    ],
)
def test_suppression_is_left(settings, reason):
    optimized, report = perceptops.onnx.optimize(suppression(**settings)[0])
    assert op_types(optimized) == ["NonMaxSuppression"]
    assert reason in report.left[0].text


@pytest.mark.parametrize(
    ("classes", "anchors", "limit", "has_threshold", "gains"),
    [
        (80, 8400, 300, True, True),
        (1, 25200, 100, True, False),
        (80, 8400, 2**62, True, False),
        (80, 300, 10000, True, False),
        (80, "a", 100, True, False),
        (1, "a", 2**62, False, True),
        (1, "a", 300, False, True),
        (80, "a", 10000, False, False),
        (1, 1000, 10000, False, True),
        (1, 50, 10000, False, False),
    ],
)
def test_suppression_that_could_be_slower_on_a_cpu_is_rewritten_only_for_a_gpu(
    classes, anchors, limit, has_threshold, gains
):
    model = parsed(f"""g (float[n,{anchors},4] x, float[n,{classes},{anchors}] s) => (int64[?,3] y)
        <int64[1] k = {{{limit}}}, float[1] t = {{0.5}}>
        {{ y = NonMaxSuppression(x, s, k, t{", t" * has_threshold}) }}""")
    report = perceptops.onnx.optimize(model)[1]
    assert (bool(report.rewritten), "slower on a CPU" in str(report)) == (gains, not gains)
    assert perceptops.onnx.optimize(model, device="cuda")[1].rewritten


def tied(shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)


def topk(x, k, **attributes):
    node = helper.make_node("TopK", ["x", "k"], ["values", "indices"], "best", **attributes)
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    inputs = [helper.make_tensor_value_info("x", kind, x.shape)]
    return make_model([node], inputs, node.output, constants={"k": np.int64([k])})


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@pytest.mark.parametrize("attributes", [{}, {"axis": 0, "largest": 0}], ids=str)
def test_topk_keeps_the_order_of_ties(dtype, attributes):
    x = tied((40, 500), dtype)
    optimized, _ = perceptops.onnx.optimize(model := topk(x, 30, **attributes))
    assert op_types(optimized) == ["TopkLastDim", "Cast"]
    assert_same_bytes(run_model(optimized, {"x": x}), run_model(model, {"x": x}))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (topk(tied((2, 50)), 3), "so small that ours would be no faster"),
        (topk(tied((2, 9000)), 0), "its k is 0"),
        (topk(tied((2, 9000)), 3, sorted=0), "its results are unsorted"),
        (topk(tied((2, 9000), np.float64), 3), "no top-k of float64"),
    ],
    ids=["small", "none", "unsorted", "float64"],
)
def test_topk_is_left(model, reason):
    optimized, report = perceptops.onnx.optimize(model)
    assert op_types(optimized) == ["TopK"]
    assert reason in str(report)


def test_topk_in_branches_and_functions():
    def nodes(name):
        k = helper.make_node("Constant", [], [f"{name}_k"], value=onnx.numpy_helper.from_array(np.int64([9])))
        return [k, helper.make_node("TopK", ["x", f"{name}_k"], [f"{name}_values", f"{name}_indices"])]

    feeds = {"x": tied((2, 9000)), "flag": np.array(False)}
    optimized, report = perceptops.onnx.optimize(model := nested_model(nodes, feeds["x"]))
    assert (len(report.rewritten), op_types(optimized).count("TopK")) == (3, 0)
    assert_same_bytes(run_model(optimized, feeds), run_model(model, feeds))


@pytest.mark.gpu
def test_a_copy_gives_the_cpus_results_on_the_cuda_provider():
    provider = "CUDAExecutionProvider"
    if provider not in ort.get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    layers = [
        Layer(batch="n", value="maps"),
        Layer(reference="given"),
        Layer(reference="boxes", points=(3, 6, 3)),
    ]
    cases = [(layer.model(), layer.feeds()) for layer in layers]
    cases.append((topk(tied((40, 500)), 30), {"x": tied((40, 500))}))
    for settings in (
        {"fixed_batch": True},
        {"limit": 2**63 - 1, "anchors": "any"},
        {"score": 1},
        {"fed": ["iou"]},
    ):
        model, feeds = suppression(**settings)
        cases.append((model, feeds | candidates()))
    for model, feeds in cases:
        optimized, _ = perceptops.onnx.optimize(model, device="cuda")
        assert_outputs(run_model(optimized, feeds, provider=provider), run_model(model, feeds))


def test_a_path_or_an_ir_model_gives_the_same_and_is_not_changed():
    import onnx_ir as ir

    onnx.save(model := Layer().model(), "in.onnx")
    wanted, report = perceptops.onnx.optimize(model)
    assert perceptops.onnx.optimize(Path("in.onnx")) == (wanted, report)
    given = ir.load("in.onnx")
    before = ir.to_proto(given)
    assert ir.to_proto(perceptops.onnx.optimize(given)[0]).graph.node == wanted.graph.node
    assert ir.to_proto(given) == before
    assert str(perceptops.onnx.optimize(wanted)[1]) == "found nothing to rewrite"
    with pytest.raises(TypeError, match="or a path, got bytes"):
        perceptops.onnx.optimize(model.SerializeToString())
    with pytest.raises(ValueError, match='expected "cpu" or "cuda"'):
        perceptops.onnx.optimize(model, device="gpu")


def test_convert_and_inspect_leave_their_model_alone():
    model = topk(tied((2, 9000)), 4000)
    converted, report = perceptops.onnx.convert(model, topk=True)
    assert report.rewritten == [("TopK best", "TopkLastDim, with k = 4000")]
    assert "1 plugin node, 1 served" in perceptops.onnx.inspect(converted)
    assert "would rewrite TopK best" in perceptops.onnx.inspect(model)
    assert op_types(model) == ["TopK"]


@pytest.fixture
def saved():
    """With every constant in an external file."""
    onnx.save(Layer().model(), "in.onnx", save_as_external_data=True, location="in.data", size_threshold=0)
    np.savez("in.npz", **Layer().feeds())


def test_the_command_compares_both_files(cli):
    model, _ = suppression(score=None)
    onnx.save(model, "in.onnx")
    np.savez("in.npz", **candidates())
    assert "would rewrite NonMaxSuppression nms: PerceptopsOnnxNMS" in cli("inspect", "in.onnx").stdout
    lines = cli("optimize", "in.onnx", "out.onnx", "in.npz", "--device", "cpu").stdout.splitlines()
    assert lines[:2] == ["rewrote NonMaxSuppression nms: PerceptopsOnnxNMS", "rows: equal"]
    assert re.fullmatch(
        r"[\d.]+ ms before, [\d.]+ ms after \([\d.]+x\), on the CPUExecutionProvider", lines[2]
    )


def test_the_copy_needs_no_weights_of_the_original(cli, saved):
    assert "PerceptopsFusedDeformableAttention" in cli("optimize", "in.onnx", "new/out.onnx").stdout
    Path("in.data").unlink()
    feeds = Layer().feeds()
    np.testing.assert_allclose(run_model("new/out.onnx", feeds), run_model(Layer().model(), feeds), atol=1e-5)


@pytest.mark.parametrize("output", ["in.onnx", "in.data", "in", "in.npz"])
def test_the_command_overwrites_no_input(cli, saved, output):
    result = cli("optimize", "in.onnx", output, "in.npz")
    assert (result.returncode, "would overwrite the input" in result.stderr) == (1, True)


def test_wrong_sample_inputs_leave_no_file(cli, saved):
    np.save("wrong.npy", np.zeros(3))
    assert "no array is given for reference" in cli("optimize", "in.onnx", "out.onnx", "wrong.npy").stderr
    assert not list(Path().glob("out*"))


def differences(before, after):
    from perceptops._runtime.differences import describe_differences

    return describe_differences(
        *({name: np.array(one) for name, one in side.items()} for side in (before, after))
    )


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ([np.nan, np.inf], [np.nan, np.inf], "equal"),
        ([1.0, -8.0], [1.001, -8.0], "differs by at most 0.001, among values of up to 8"),
        (
            [1.0, -8.0],
            [1.5, -8.0],
            "differs by at most 0.5, among values of up to 8; 1 of 2 values differ by more than rounding",
        ),
        ([1.0], [np.nan], "differs by at most nan, among values of up to 1"),
        ([1, 2, 3], [1, 4, 5], "2 of 3 values differ"),
        ([1, 2], [1], "the shape [2] became [1]"),
    ],
)
def test_a_difference_is_described(before, after, said):
    assert differences({"y": before}, {"y": after}) == [f"y: {said}"]


@pytest.mark.parametrize("batch", [(), (1,), (3,)])
def test_rows_that_changed_places_are_matched_across_outputs(batch):
    rng = np.random.default_rng(0)
    before = {
        "labels": rng.integers(0, 80, (*batch, 30)),
        "boxes": rng.uniform(0, 750, (*batch, 30, 4)),
        "scores": np.full((*batch, 30), 0.5),
    }
    order = [0, 2, 1, *range(3, 30)]
    after = {name: np.take(one, order, len(batch)) for name, one in before.items()}
    images = int(np.prod(batch))
    moved, *rest = differences(before, after)
    assert moved.startswith(f"{2 * images} of {30 * images} rows of labels, boxes, scores changed places")
    assert rest == ["labels: equal", "boxes: equal", "scores: equal"]
    # Boxes that move without their labels are a real difference.
    assert "more than rounding" in differences(before, before | {"boxes": after["boxes"]})[1]


@pytest.mark.parametrize(("name", "best"), [("coffee", 41), ("astronaut", 0)])  # A cup and a person.
def test_a_trained_deimv2_keeps_its_detections(data, name, best):
    model = onnx.load(data / "models/deimv2_hgnetv2_atto_coco.onnx")
    optimized, report = perceptops.onnx.optimize(model)
    assert op_types(optimized).count("PerceptopsFusedDeformableAttention") == 3, report
    picture = Image.open(data / f"images/{name}.png").convert("RGB")
    pixels = np.asarray(picture.resize((320, 320)), np.float32).transpose(2, 0, 1)[None] / 255
    feeds = {"images": pixels, "orig_target_sizes": np.int64([picture.size])}
    (labels, boxes, scores), found = run_model(model, feeds), run_model(optimized, feeds)
    sure = scores > 0.3
    assert best in labels[sure]
    np.testing.assert_array_equal(found[0][sure], labels[sure])
    np.testing.assert_allclose(found[1][sure], boxes[sure], atol=0.01)
    np.testing.assert_allclose(found[2], scores, atol=1e-4)
