"""The library as a citizen of a session: domains, types, shapes, threads and devices."""

import ctypes
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import perceptops
from onnx_models import (
    MICROSOFT,
    NODES,
    assert_outputs,
    assert_same_bytes,
    expected_of,
    helper,
    library_or_skip,
    make_model,
    one_node_model,
    onnx,
    open_session,
    ort,
    plugin_node,
    run_model,
    value_like,
)
from sample_calls import node_sample

DOMAINS = ["", "TRT", "trt", "trt.plugins", "nvidia", "mmdeploy", "perceptops"]
RUNTIME = tuple(int(part) for part in ort.__version__.split(".")[:2])
FLOAT = onnx.TensorProto.FLOAT

every_node = pytest.mark.parametrize("op_type", NODES)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def model_of_every_node(rng, domain, size):
    nodes, feeds, expected = [], {}, []
    for op_type in NODES:
        arrays, attributes = node_sample(op_type, rng, size=size)
        named = {f"{op_type}_input_{i}": array for i, array in enumerate(arrays)}
        nodes.append(plugin_node(op_type, list(named), attributes, domain=domain, name=op_type))
        feeds |= named
        expected += expected_of(op_type, arrays, attributes, perceptops)
    inputs = [value_like(name, array, batch=None) for name, array in feeds.items()]
    return make_model(nodes, inputs, [name for node in nodes for name in node.output]), feeds, expected


@pytest.mark.parametrize("domain", DOMAINS)
def test_every_node_is_served_in(rng, domain):
    model, feeds, expected = model_of_every_node(rng, domain, 20)
    assert_same_bytes(run_model(model, feeds), expected)


@pytest.mark.parametrize("domain", ["com.microsoft", "acme"])
def test_a_session_may_ask_for_more_domains(rng, domain):
    model, feeds, expected = model_of_every_node(rng, domain, 20)
    settings = {"perceptops.extra_domains": "TRT,com.microsoft, acme"}
    assert_same_bytes(run_model(model, feeds, settings=settings), expected)
    with pytest.raises(Exception, match="not a registered function/op"):
        open_session(model)


def test_eight_threads_that_share_a_session_get_the_single_threaded_bytes(rng):
    model, *_ = model_of_every_node(rng, "TRT", 4000)
    batches = [model_of_every_node(rng, "TRT", 4000)[1] for _ in range(2)]
    alone = open_session(model, threads=1)
    expected = [alone.run(None, feeds) for feeds in batches]
    shared = open_session(model, threads=4)

    def check(turn):
        assert_same_bytes(shared.run(None, batches[turn % 2]), expected[turn % 2])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(32)))


def test_kernels_start_no_threads_of_their_own(rng, tmp_path):
    model, feeds, _ = model_of_every_node(rng, "TRT", 4000)
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "feeds.npz", **feeds)
    script = f"""
import os, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 3
options.register_custom_ops_library({library_or_skip()!r})
session = onnxruntime.InferenceSession("model.onnx", options, ["CPUExecutionProvider"])
before = set(os.listdir("/proc/self/task"))
session.run(None, dict(numpy.load("feeds.npz")))
assert set(os.listdir("/proc/self/task")) <= before
"""
    environment = os.environ | {"PERCEPTOPS_NUM_THREADS": "4"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


@every_node
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_shapes_are_inferred_with_the_batch_by_name(rng, op_type, dtype):
    if RUNTIME < (1, 24) and any(port.optional for port in NODES[op_type].inputs):
        pytest.skip(
            "before 1.24 the runtime can crash in the shape inference of a node with an optional input"
        )
    model, feeds = one_node_model(op_type, *node_sample(op_type, rng, batch=5, dtype=dtype))
    session = open_session(model)
    shapes = [["batch", *array.shape[1:]] for array in session.run(None, feeds)]
    if op_type == "PPScatterPlugin":  # its one map has no batch to follow
        shapes[0][0] = 1
    assert [output.shape for output in session.get_outputs()] == shapes


def test_unknown_extents_are_not_taken_for_one_another(rng):
    attributes = {"axis": 1, "ignoreBatch": 0}
    nodes = [plugin_node("FlattenConcat_TRT", [name], attributes, name=f"join_{name}") for name in "ab"]
    nodes += [helper.make_node("Neg", [f"join_{name}_output"], [f"minus_{name}"]) for name in "ab"]
    inputs = [helper.make_tensor_value_info(name, FLOAT, [2, name, 3]) for name in "ab"]
    session = open_session(make_model(nodes, inputs, ["minus_a", "minus_b"]))
    first, second = (output.shape[1] for output in session.get_outputs())
    assert first != second
    feeds = {"a": rng.random((2, 4, 3), np.float32), "b": rng.random((2, 9, 3), np.float32)}
    assert_outputs(session.run(None, feeds), [-array.reshape(2, -1, 1, 1) for array in feeds.values()])


@every_node
@pytest.mark.parametrize("unknown", ["rank", "extents", "minus one"])
def test_inputs_need_no_declared_shape(rng, op_type, unknown):
    arrays, attributes = node_sample(op_type, rng, dtype=np.float16)
    model, feeds = one_node_model(op_type, arrays, attributes, batched=False)
    for tensor in (value.type.tensor_type for value in model.graph.input):
        for dim in tensor.shape.dim if unknown == "minus one" else ():
            dim.dim_value = -1
        if unknown == "rank":
            tensor.ClearField("shape")
    assert_same_bytes(run_model(model, feeds), expected_of(op_type, arrays, attributes, perceptops))


@every_node
@pytest.mark.parametrize(("batch", "size"), [(0, 5), (2, 0)])
def test_empty_inputs(rng, op_type, batch, size):
    arrays, attributes = node_sample(op_type, rng, batch=batch, size=size)
    model, feeds = one_node_model(op_type, arrays, attributes, batched=False)
    assert_same_bytes(run_model(model, feeds), expected_of(op_type, arrays, attributes, perceptops))


@pytest.mark.parametrize(
    "op_type", [name for name, node in NODES.items() if any(p.like == 0 for p in node.outputs)]
)
def test_bfloat16(rng, op_type):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    arrays, attributes = node_sample(op_type, rng, dtype=bfloat16)
    expected = expected_of(op_type, arrays, attributes, perceptops)
    # NumPy arrays of this type do not pass the runtime's boundary, so the graph casts.
    feeds, nodes = {}, []
    for i, array in enumerate(arrays):
        feeds[f"wide_{i}"] = array.astype(np.float32) if array.dtype == bfloat16 else array
        to = (
            onnx.TensorProto.BFLOAT16
            if array.dtype == bfloat16
            else helper.np_dtype_to_tensor_dtype(array.dtype)
        )
        nodes.append(helper.make_node("Cast", [f"wide_{i}"], [f"input_{i}"], to=to))
    node = plugin_node(op_type, [f"input_{i}" for i in range(len(arrays))], attributes)
    nodes += [node, *(helper.make_node("Cast", [name], [f"wide_{name}"], to=FLOAT) for name in node.output)]
    inputs = [value_like(name, array, batch=None) for name, array in feeds.items()]
    actual = run_model(make_model(nodes, inputs, [f"wide_{name}" for name in node.output]), feeds)
    assert_same_bytes(actual, [array.astype(np.float32) for array in expected])


def test_a_half_node_between_float_ones_stays_half():
    """The runtime widens lone float16 nodes of its own. Ours would then round the threshold differently."""
    score = np.float16(0.1)
    assert float(score) < 0.1
    attributes = node_sample("EfficientNMS_TRT", np.random.default_rng(0))[1] | {"score_threshold": 0.1}
    feeds = {"boxes": np.float16([[[0, 0, 1, 1]]]), "scores": np.float16([[[score]]])}
    nodes = [helper.make_node("Relu", [name], [f"{name}_in"]) for name in feeds]
    nodes.append(plugin_node("EfficientNMS_TRT", ["boxes_in", "scores_in"], attributes))
    nodes.append(helper.make_node("Sqrt", ["plugin_scores"], ["root"]))
    assert run_model(make_model(nodes, feeds, ["plugin_count", "root"]), feeds)[0].item() == 1


@pytest.mark.parametrize(("domain", "settings"), [("", None), ("TRT", None), ("com.microsoft", MICROSOFT)])
def test_the_runtime_can_still_fuse_its_own_operators(rng, domain, settings):
    """It turns the first two nodes into a FusedGemm of com.microsoft, imported or not."""
    x, weights = rng.normal(size=(2, 2, 9)).astype(np.float32)
    nodes = [
        helper.make_node("Gemm", ["x", "weights"], ["product"], transB=1),
        helper.make_node("Tanh", ["product"], ["y"]),
        plugin_node("TopkLastDim", ["y"], {"k": 2, "is_largest": 0}, domain=domain),
    ]
    model = make_model(nodes, {"x": x}, ["plugin_values"], constants={"weights": weights})
    assert_outputs(run_model(model, {"x": x}, settings=settings), [np.sort(np.tanh(x @ weights.T))])


@every_node
@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_cuda_provider(rng, op_type, dtype):
    provider = "CUDAExecutionProvider"
    if provider not in ort.get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    arrays, attributes = node_sample(op_type, rng, dtype=dtype)
    model, feeds = one_node_model(op_type, arrays, attributes, batched=False)
    session = open_session(model, provider=provider, settings={"session.disable_cpu_ep_fallback": "1"})
    assert_outputs(session.run(None, feeds), expected_of(op_type, arrays, attributes, perceptops))


def test_the_library_exports_one_symbol_and_needs_no_runtime():
    library = library_or_skip()
    if not shutil.which("readelf"):
        pytest.skip("needs readelf")
    symbols = subprocess.check_output(["readelf", "--wide", "--dyn-syms", library], text=True).splitlines()[
        3:
    ]
    assert [line.split()[-1] for line in symbols if " UND" not in line and " LOCAL " not in line] == [
        "RegisterCustomOps"
    ]
    assert "[libonnxruntime" not in subprocess.check_output(["readelf", "--dynamic", library], text=True)
    assert ctypes.CDLL(library).RegisterCustomOps


def test_a_build_without_the_library_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setattr(perceptops._native, "__file__", str(tmp_path / "_native.so"))
    with pytest.raises(FileNotFoundError, match="Install conda-forge's onnxruntime-cpp"):
        perceptops.onnxruntime.library_path()
