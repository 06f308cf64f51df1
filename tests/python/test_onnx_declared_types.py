"""Plugin models that take a node's outputs for other types than its kernel gives."""

import numpy as np
import pytest

from onnx_models import library_or_skip, onnx, run_model

NODE = """n, b, s, c = TRT.EfficientNMS_TRT<score_threshold = 0.25, iou_threshold = 0.5, max_output_boxes = 2,
    background_class = -1, score_activation = 0, box_coding = 0>(boxes, scores)"""
FEEDS = {
    "boxes": np.float16([[[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30]]]),
    "scores": np.float16([[[0.875, 0], [0.75, 0], [0, 0.5]]]),
}
KEPT = [[[0, 0, 10, 10], [20, 20, 30, 30]]]
MODELS = {
    "outputs": (
        f"(int64[1,1] n, float[1,2,4] b, float[1,2] s, float[1,2] c) {{ {NODE} }}",
        {
            "n": np.int64([[2]]),
            "b": np.float32(KEPT),
            "s": np.float32([[0.875, 0.5]]),
            "c": np.float32([[0, 1]]),
        },
    ),
    "later nodes": (
        f"""(float[1,2,4] scaled, int64[1,1] more, float[1,2] same) <float half = {{0.5}}, int64 one = {{1}}>
        {{ {NODE} scaled = Mul(b, half) more = Add(n, one) same = Identity(s) }}""",
        {"scaled": np.float32(KEPT) / 2, "more": np.int64([[3]]), "same": np.float32([[0.875, 0.5]])},
    ),
    "a branch": (
        f"""(float[1,2,4] chosen) <bool flag = {{1}}> {{ chosen = If(flag) <
            then_branch = yes () => (float[1,2,4] b) {{ {NODE} }},
            else_branch = no () => (float[1,3,4] all) {{ all = Cast<to = 1>(boxes) }}> }}""",
        {"chosen": np.float32(KEPT)},
    ),
}


def save(text):
    inputs = "g (float16[1,3,4] boxes, float16[1,3,2] scores) =>"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13, "TRT": 1]> {inputs} {text}')
    onnx.save(model, "in.onnx")
    return model


def assert_same(actual, expected):
    for got, wanted in zip(actual, expected.values(), strict=True):
        assert (got.dtype, got.tolist()) == (wanted.dtype, wanted.tolist())


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    library_or_skip()
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", MODELS)
def test_run_gives_the_declared_types(cli, name):
    text, expected = MODELS[name]
    with pytest.raises(Exception, match=r"Type ?Error|type"):
        run_model(save(text), FEEDS)
    np.savez("in.npz", **FEEDS)
    result = cli("run", "in.onnx", "in.npz", "-o", "out.npz")
    assert result.returncode == 0, result.stderr
    with np.load("out.npz") as saved:
        assert_same([saved[output] for output in expected], expected)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("command", [["convert", "--namespace"], ["optimize"]])
def test_a_copy_is_mended_once(cli, name, command):
    text, expected = MODELS[name]
    model = save(text)
    assert "ONNX Runtime refuses that" in cli("inspect", "in.onnx").stdout
    assert "mended " in cli(*command, "in.onnx", "out.onnx").stdout
    assert onnx.load("out.onnx").graph.output == model.graph.output
    assert_same(run_model("out.onnx", FEEDS), expected)
    assert "refuses" not in cli("inspect", "out.onnx").stdout


def test_inspect_names_the_output_and_both_types(cli):
    save(MODELS["outputs"][0])
    assert "its output b is declared float32, but is float16" in cli("inspect", "in.onnx").stdout
