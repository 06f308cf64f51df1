"""`perceptops inspect` and `perceptops run`."""

import pickle

import numpy as np
import pytest

from onnx_models import (
    assert_outputs,
    expected_of,
    helper,
    library_or_skip,
    make_model,
    nested_model,
    one_node_model,
    onnx,
    ort,
    plugin_node,
)
from sample_calls import NMS, node_sample

X = {"x": np.zeros((1, 5000), np.float32)}
TOPK = {"k": 3, "is_largest": 1}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_inspect_lists_plugin_nodes_and_whether_they_are_served(cli):
    nodes = [
        helper.make_node("Relu", ["x"], ["y"], "standard"),
        plugin_node("TopkLastDim", ["y"], TOPK, domain="", name="plain"),
        plugin_node("TopkLastDim", ["y"], TOPK | {"plugin_version": "9"}, name="newer"),
        plugin_node("TopkLastDim", ["y"], TOPK | {"plugin_namespace": "acme"}, domain="acme", name="foreign"),
        helper.make_node("ProposalLayer_TRT", ["y"], ["rois"]),
        helper.make_node("TopK", ["y", "k"], ["values", "indices"], "large"),
    ]
    onnx.save(make_model(nodes, X, ["rois"], constants={"k": np.int64([4000])}), "model.onnx")
    assert cli("inspect", "model.onnx").stdout.splitlines() == [
        "input: x float32 [batch,5000]",
        "output: rois",
        "4 plugin nodes, 2 served",
        "  TopkLastDim plain",
        '    domain "", version "1", namespace ""',
        "    served",
        "  TopkLastDim newer",
        '    domain "TRT", version "9", namespace ""',
        "    not served: perceptops has version 1",
        "  TopkLastDim foreign",
        '    domain "acme", version "1", namespace "acme"',
        "    served; ONNX Runtime needs its domain in the setting perceptops.extra_domains; "
        "TensorRT needs `perceptops convert --namespace`",
        "  ProposalLayer_TRT -> rois",
        '    domain "", version "1", namespace ""',
        "    not served: perceptops has no node of this name",
        "TopK large has a k past TensorRT's limit of 3840: see `perceptops convert --topk`",
        "`perceptops optimize` would rewrite TopK large: TopkLastDim, with k = 4000",
    ]


def test_inspect_looks_into_subgraphs_and_functions(cli):
    model = nested_model(lambda name: [plugin_node("TopkLastDim", ["x"], TOPK, name=name)], X["x"])
    onnx.save(model, "model.onnx")
    printed = cli("inspect", "model.onnx").stdout
    assert "3 plugin nodes, 3 served" in printed
    assert "TopkLastDim then (in choice.then_branch)" in printed
    assert "TopkLastDim called (in function Select)" in printed


def test_inspect_a_model_without_plugins(cli, data):
    result = cli("inspect", data / "models/version-RFB-320.onnx")
    assert result.stdout.splitlines() == [
        "input: input float32 [1,3,240,320]",
        "output: scores float32 [1,4420,2]",
        "output: boxes float32 [1,4420,4]",
        "no plugin nodes",
    ]


@pytest.mark.parametrize("command", [["inspect"], ["run"], ["convert", "out.onnx", "--namespace"]])
@pytest.mark.parametrize("content", [None, b"", b"no model", b"\x08\x08\x3a\xff\x01cut off"])
def test_a_file_that_is_no_model(cli, tmp_path, command, content):
    library_or_skip()
    if content is not None:
        (tmp_path / "bad.onnx").write_bytes(content)
    result = cli(command[0], "bad.onnx", *command[1:])
    assert result.returncode == 1
    assert result.stderr.startswith("perceptops: error: ")
    assert "bad.onnx" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} <= {"bad.onnx"}


@pytest.fixture
def detector():
    """Writes an NMS model and its inputs in several forms, and gives the right outputs."""
    library_or_skip()
    (boxes, scores), _ = node_sample("EfficientNMS_TRT", np.random.default_rng(0))
    onnx.save(one_node_model("EfficientNMS_TRT", [boxes, scores], NMS)[0], "model.onnx")
    np.savez("both.npz", input_1=scores, input_0=boxes)
    np.save("boxes.npy", boxes)
    np.save("a=b.npy", np.asfortranarray(boxes).astype(">f8"))
    np.save("scores.npy", scores)
    np.save("input_1.npy", scores)
    return expected_of("EfficientNMS_TRT", [boxes, scores], NMS)


@pytest.mark.parametrize(
    "inputs",
    [
        ["both.npz"],
        ["boxes.npy", "scores.npy"],
        ["input_1=scores.npy", "boxes.npy"],
        ["input_1.npy", "boxes.npy"],
        ["input_0=both.npz", "scores.npy"],
        ["a=b.npy", "scores.npy"],
    ],
)
def test_run(cli, detector, inputs):
    result = cli("run", "model.onnx", *inputs)
    assert result.returncode == 0, result.stderr
    assert "plugin_count int32 [2,1]: 20 20\n" in result.stdout
    with np.load("perceptops-results/model.onnx.outputs.npz") as saved:
        assert_outputs(
            [saved[f"plugin_{name}"] for name in ("count", "boxes", "scores", "classes")], detector
        )


@pytest.mark.parametrize("domain", ["TRT", "com.microsoft", "acme"])
def test_run_serves_any_domain_in_subgraphs_and_functions(cli, domain):
    def nodes(name):
        shifted = helper.make_node("Add", ["x", "x"] if name == "called" else ["x", "shift"], [f"{name}_x"])
        return [shifted, plugin_node("TopkLastDim", shifted.output, TOPK, domain=domain, name=name)]

    library_or_skip()
    x = np.float32([[1, 5, 2, 4, 3]])
    model = nested_model(nodes, x, constants={"shift": np.full(5, 10, np.float32)})
    onnx.save(model, "model.onnx", save_as_external_data=True, size_threshold=0)
    np.savez("inputs.npz", x=x, flag=True)
    result = cli("run", "model.onnx", "inputs.npz")
    assert result.stdout.splitlines()[:2] == [
        "chosen float32 [1,3]: 15 14 13",
        "result float32 [1,3]: 10 8 6",
    ], result


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no array is given for input_0, input_1: the model takes input_0 float32 [batch,50,4]; input_1"),
        (["both.npz", "boxes.npy"], "more arrays than inputs"),
        (["both.npz", "input_1.npy"], "input_1 is given twice"),
        (["image=boxes.npy"], "no input is named image"),
        (["absent.npy"], "absent.npy: No such file"),
        (["scores.npy", "boxes.npy"], "Got invalid dimensions for input"),
        (["huge.npy", "scores.npy"], "input_0 float32 [batch,50,4] cannot hold the float64 values"),
        (["objects.npy"], "objects.npy: holds pickled Python objects"),
        (["objects.npz"], "objects.npz: holds pickled Python objects"),
        (["pickle.npy"], "pickle.npy: not a NumPy"),
        (["both.npz", "-o", "both.npz"], "would overwrite the input both.npz"),
        (["both.npz", "-o", "model.onnx"], "would overwrite the input model.onnx"),
    ],
)
def test_run_refuses(cli, detector, tmp_path, arguments, cause):
    np.save("huge.npy", np.full((2, 50, 4), 1e300))
    np.save("objects.npy", np.array([Trap()]))
    np.savez("objects.npz", input_0=np.array([Trap()]))
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(Trap()))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli("run", "model.onnx", *arguments)
    assert result.returncode == 1
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("values", "fits"), [([3, 2], True), ([3.0, 2.0], True), ([2**31], False), ([0.5], False)]
)
def test_run_converts_integers_only_without_loss(cli, values, fits):
    library_or_skip()
    onnx.save(
        make_model([helper.make_node("Neg", ["x"], ["file"])], {"x": np.int32([0])}, ["file"]), "model.onnx"
    )
    np.save("x.npy", values)
    result = cli("run", "model.onnx", "x.npy", "--output", "out.npz", "--device", "cpu")
    if fits:
        with np.load("out.npz") as saved:
            assert saved["file"].tolist() == [-3, -2]
    else:
        assert "cannot hold" in result.stderr


def test_run_names_a_bad_node(cli):
    library_or_skip()
    onnx.save(one_node_model("TopkLastDim", [X["x"]], TOPK | {"k": 0})[0], "model.onnx")
    result = cli("run", "model.onnx")
    assert result.returncode == 1
    assert "node 'plugin': TopkLastDim: k: expected 1 to" in result.stderr


def test_run_does_not_pass_the_cpu_off_as_cuda(cli, detector):
    if "CUDAExecutionProvider" in ort.get_available_providers():
        pytest.skip("needs an ONNX Runtime without the CUDA provider")
    assert "onnxruntime-gpu" in cli("run", "model.onnx", "both.npz", "--device", "cuda").stderr
