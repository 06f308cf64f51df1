"""`perceptops convert`: the namespace, top-k, and what happens to files."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from onnx_models import (
    assert_same_bytes,
    helper,
    make_model,
    nested_model,
    onnx,
    parsed,
    plugin_node,
    run_model,
)

X = np.random.default_rng(0).integers(0, 1000, (2, 4100)).astype(np.float32)  # With many ties.
K = 4000


@pytest.fixture
def convert(cli, tmp_path, monkeypatch):
    """Gives the converted model and what the command printed."""
    monkeypatch.chdir(tmp_path)

    def run(model, *flags):
        onnx.save(model, "in.onnx")
        result = cli("convert", "in.onnx", "out.onnx", *flags)
        assert result.returncode == 0, result.stderr
        return onnx.load("out.onnx"), result.stdout

    return run


def attributes_of(node):
    assert len({attribute.name for attribute in node.attribute}) == len(node.attribute)
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def nested_nodes(model):
    """Those of a nested_model, whose function has been inlined."""
    choice, *inlined = model.graph.node
    return [*(node for attribute in choice.attribute for node in attribute.g.node), *inlined]


def constant(name, array):
    return helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(array))


def test_namespace_is_set_on_served_nodes_alone(convert):
    attributes = {"k": 3, "is_largest": 1}
    nodes = [
        plugin_node("TopkLastDim", ["x"], attributes | {"plugin_namespace": ""}, name="ours"),
        plugin_node("TopkLastDim", ["x"], attributes | {"plugin_version": "9"}, name="newer"),
        helper.make_node("ProposalLayer_TRT", ["x"], ["rois"], "other"),
    ]
    converted, printed = convert(make_model(nodes, {"x": X}, ["rois"]), "--namespace")
    assert attributes_of(converted.graph.node[0]) == attributes | {"plugin_namespace": b"perceptops"}
    assert converted.graph.node[0].domain == "TRT"
    assert list(converted.graph.node[1:]) == nodes[1:]
    assert "left ProposalLayer_TRT other: perceptops has no node of this name" in printed
    assert convert(converted, "--namespace")[0] == converted


def test_namespace_reaches_subgraphs_and_functions_and_mends_an_unknown_domain(convert):
    def nodes(name):
        return [plugin_node("TopkLastDim", ["x"], {"k": 3, "is_largest": 1}, domain="acme", name=name)]

    converted, _ = convert(nested_model(nodes, X), "--namespace")
    assert [attributes_of(node)["plugin_namespace"] for node in nested_nodes(converted)] == [
        b"perceptops"
    ] * 3
    best = -np.sort(-X)[:, :3]
    assert_same_bytes(run_model(converted, {"x": X, "flag": np.array(False)}), [best, best])


def topk_model(x, source, **attributes):
    node = helper.make_node("TopK", ["x", "k"], ["values", "indices"], "select", **attributes)
    before, options = [], {}
    if source == "attribute":
        node = helper.make_node("TopK", ["x"], ["values", "indices"], "select", k=K, **attributes)
        options = {"opset": 9}
    elif source == "initializer":
        options = {"constants": {"k": np.int64([K])}}
    elif source == "constant":
        before = [helper.make_node("Constant", [], ["k"], value_ints=[K])]
    else:
        before = [constant("scalar", np.array(K, np.int64)), constant("one", np.int64([1]))]
        before.append(helper.make_node("Reshape", ["scalar", "one"], ["k"]))
    after = helper.make_node(
        "GatherElements", ["x", "indices"], ["gathered"], axis=attributes.get("axis", -1)
    )
    nodes = [*before, node] if source == "attribute" else [*before, node, after]
    model = make_model(
        nodes, {"x": x}, [*node.output, *nodes[-1].output[:1]][: len(nodes[-1].input) + 1], **options
    )
    return onnx.shape_inference.infer_shapes(model)


@pytest.mark.parametrize("source", ["attribute", "initializer", "constant", "reshaped scalar"])
def test_topk_is_swapped_and_gives_the_same_bytes(convert, source):
    model = topk_model(X, source)
    converted, printed = convert(model, "--topk")
    assert f"rewrote TopK select: TopkLastDim, with k = {K}" in printed
    onnx.checker.check_model(converted, full_check=True)
    swapped, widen = converted.graph.node[:2]
    assert (swapped.op_type, len(swapped.input), widen.op_type) == ("TopkLastDim", 1, "Cast")
    assert not converted.graph.initializer
    assert attributes_of(swapped) == {
        "k": K,
        "axis": -1,
        "is_largest": 1,
        "plugin_version": b"1",
        "plugin_namespace": b"perceptops",
    }
    assert_same_bytes(run_model(converted, {"x": X}), run_model(model, {"x": X}))


@pytest.mark.parametrize("dtype", [np.float16, np.int32])
def test_topk_keeps_type_axis_and_direction(convert, dtype):
    feeds = {"x": np.ascontiguousarray(X.T[None], dtype)}
    model = topk_model(feeds["x"], "initializer", axis=1, largest=0)
    converted, _ = convert(model, "--topk")
    assert converted.graph.node[0].op_type == "TopkLastDim"
    assert_same_bytes(run_model(converted, feeds), run_model(model, feeds))


def test_topk_in_subgraphs_and_functions(convert):
    def nodes(name):
        own = [constant("called_k", np.int64([K]))] if name == "called" else []
        k = "called_k" if own else "outer_k"
        return [
            *own,
            helper.make_node(
                "TopK", ["x", k], [f"{name}_values", f"{name}_indices"], largest=int(name == "then")
            ),
            helper.make_node("Neg", [f"{name}_indices"], [f"{name}_result"]),
        ]

    model = nested_model(nodes, X, constants={"outer_k": np.int64([K])})
    converted, _ = convert(model, "--topk")
    assert [node.op_type for node in nested_nodes(converted)] == ["TopkLastDim", "Cast", "Neg"] * 3
    for flag in (True, False):
        feeds = {"x": X, "flag": np.array(flag)}
        assert_same_bytes(run_model(converted, feeds), run_model(model, feeds))


def test_topk_with_k_and_direction_from_the_call_of_a_function(convert):
    node = helper.make_node("TopK", ["x", "k"], ["values", "indices"])
    node.attribute.add(name="largest", ref_attr_name="descending", type=onnx.AttributeProto.INT)
    calls = [
        helper.make_node("Best", ["x", "many"], ["low", "low_at"], domain="local"),
        helper.make_node("Best", ["x", "few"], ["high", "high_at"], domain="local", descending=1),
    ]
    model = make_model(
        calls, {"x": X}, ["low", "high"], constants={"many": np.int64([K]), "few": np.int64([3])}
    )
    function = helper.make_function("local", "Best", node.input, node.output, [node], model.opset_import[:1])
    function.attribute_proto.append(helper.make_attribute("descending", 0))
    model.functions.append(function)
    converted, _ = convert(model, "--topk")
    assert [node.op_type for node in converted.graph.node] == ["TopkLastDim", "TopK"]
    assert_same_bytes(run_model(converted, {"x": X}), [np.sort(X)[:, :K], -np.sort(-X)[:, :3]])


@pytest.mark.parametrize(
    ("dtype", "k", "note"),
    [
        (np.float32, 3840, "found nothing to rewrite"),
        (np.float32, None, "left TopK select: its k is the input k"),
        (np.int64, 3841, "left TopK select: perceptops has no top-k of int64 values"),
    ],
)
def test_topk_is_left(convert, dtype, k, note):
    node = helper.make_node("TopK", ["x", "k"], ["values", "indices"], "select")
    inputs = {"x": X.astype(dtype)} | ({} if k else {"k": np.int64([1])})
    model = make_model([node], inputs, node.output, constants={"k": np.int64([k])} if k else {})
    converted, printed = convert(model, "--topk")
    assert note in printed
    assert (converted.graph.node, converted.graph.input) == (model.graph.node, model.graph.input)


@pytest.mark.parametrize(("ir_version", "first"), [(3, "TopkLastDim"), (8, "TopK")])
def test_a_k_that_a_caller_can_override_stays(convert, ir_version, first):
    text = "g (float[5000] x, int64[1] k) => (float[m] v) <int64[1] k = {4000}> { v, i = TopK(x, k) }"
    converted, _ = convert(parsed(text, ir_version=ir_version), "--topk")
    assert [node.op_type for node in converted.graph.node] == [first]
    assert [value.name for value in converted.graph.input] == ["x", "k"]


@pytest.mark.parametrize(("length", "note"), [(4100, "with k = 4100"), ("n", "its k is not a constant")])
def test_a_sort_takes_its_k_from_a_shape(convert, length, note):
    model = parsed(f"""g (float[batch,{length}] x) => (float[batch,{length}] v, int64[batch,{length}] i)
        <int64[1] last = {{-1}}> {{ y = Neg(x) s = Shape(y) k = Gather(s, last) v, i = TopK(y, k) }}""")
    converted, printed = convert(model, "--topk")
    assert note in printed
    assert_same_bytes(run_model(converted, {"x": X}), run_model(model, {"x": X}))


def test_a_k_from_a_shape_that_was_split(convert):
    model = parsed("""g (float[batch,4100] x) => (float[batch,4100] v)
        { s = Shape(x) n, k = Split(s) v, i = TopK(x, k) }""")
    assert "with k = 4100" in convert(model, "--topk")[1]


def test_sparse_weights_are_kept(convert):
    model = parsed("g (float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    values, at = (
        onnx.numpy_helper.from_array(np.float32([7]), "w"),
        onnx.numpy_helper.from_array(np.int64([4])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, at, [2, 3]))
    converted, _ = convert(model, "--topk")
    assert run_model(converted, {"x": np.ones((2, 3), np.float32)})[0].tolist() == [[1, 1, 1], [1, 8, 1]]


@pytest.fixture(params=[True, False], ids=["one file", "a file each"])
def external(request, tmp_path, monkeypatch):
    """A model in source/ whose every tensor is external, k and a constant in a subgraph included."""
    monkeypatch.chdir(tmp_path)

    def nodes(name):
        shift = constant(f"{name}_shift", np.arange(X.shape[1], dtype=np.float32) * len(name))
        shift.attribute[0].t.name = f"{name}_tensor"
        return [shift, helper.make_node("Add", ["x", f"{name}_shift"], [f"{name}_sum"])]

    model = nested_model(nodes, X, constants={"k": np.int64([K]), "scale": np.float32([3])})
    model.graph.node.append(helper.make_node("Mul", ["chosen", "scale"], ["scaled"]))
    model.graph.node.append(helper.make_node("TopK", ["scaled", "k"], ["values", "indices"]))
    model.graph.output.add(name="values")
    expected = run_model(model, {"x": X, "flag": np.array(True)})
    Path("source").mkdir()
    where = {"all_tensors_to_one_file": request.param, "location": "weights.data"}
    onnx.save(
        model, "source/in.onnx", save_as_external_data=True, size_threshold=0, convert_attribute=True, **where
    )
    return expected


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_external_weights_are_kept(cli, external):
    before = contents("source")
    assert "rewrote" in cli("convert", "source/in.onnx", "new/out.onnx", "--topk").stdout
    assert contents("source") == before
    shutil.rmtree("source")
    assert sorted(path.name for path in Path("new").iterdir()) == ["out.onnx", "out.onnx.data"]
    assert Path("new/out.onnx").stat().st_size < 2000
    assert_same_bytes(run_model("new/out.onnx", {"x": X, "flag": np.array(True)}), external)


def test_no_input_is_overwritten(cli, external):
    weights = next(path for path in contents("source") if path.name != "in.onnx")
    Path("link.onnx").symlink_to("source/in.onnx")
    Path("other.data").symlink_to(weights)
    before = contents(".")
    for output in (
        "source/in.onnx",
        "source/../source/in.onnx",
        "new/../source/in.onnx",
        "link.onnx",
        weights,
        "other",
    ):
        result = cli("convert", "source/in.onnx", output, "--namespace")
        assert result.returncode == 1
        assert "would overwrite the input" in result.stderr
    for output in (weights, "other.data", "link.onnx"):
        assert "would overwrite the input" in cli("run", "source/in.onnx", "-o", output).stderr
    assert contents(".") == before


@pytest.mark.parametrize("command", [["convert", "--topk"], ["optimize"]])
@pytest.mark.parametrize("keep", [shutil.move, shutil.copy])
@pytest.mark.parametrize("name", ["best.onnx", "Best.ONNX"])
def test_another_models_weights_are_never_overwritten(cli, external, command, keep, name):
    for _ in range(2):  # An earlier result's own weights are replaced with it.
        assert cli(*command, "source/in.onnx", "out.onnx").returncode == 0
    keep("out.onnx", name)
    before = contents(".")
    result = cli(*command, "source/in.onnx", "out.onnx")
    assert f"would overwrite out.onnx.data, which holds the weights of {name}" in result.stderr
    assert contents(".") == before


def test_a_weights_file_of_unknown_use_is_kept(cli, external):
    Path("out.onnx.data").write_bytes(b"of a model in another folder")
    assert "may hold another model's weights" in cli("optimize", "source/in.onnx", "out.onnx").stderr


@pytest.mark.parametrize(
    ("fault", "cause"), [("gone", "is missing"), ("short", "is cut off"), ("away", "outside the model's")]
)
def test_bad_weights_leave_an_earlier_result_alone(cli, external, fault, cause):
    model = onnx.load("source/in.onnx", load_external_data=False)
    location = next(entry for entry in model.graph.initializer[1].external_data if entry.key == "location")
    weights = Path("source", location.value)
    if fault == "gone":
        weights.unlink()
    elif fault == "short":
        weights.write_bytes(b"1")
    else:
        shutil.copy(weights, "private")
        location.value = "../private"
        Path("source/in.onnx").write_bytes(model.SerializeToString())
    Path("out.onnx").write_bytes(b"earlier")
    before = contents(".")
    result = cli("convert", "source/in.onnx", "out.onnx", "--namespace")
    assert result.returncode == 1
    assert cause in result.stderr
    assert contents(".") == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [([], "say what to change"), (["--topk", "--iou-threshold", "0.5"], "--iou-threshold needs --nms")],
)
def test_wrong_usage(cli, flags, cause):
    result = cli("convert", "in.onnx", "out.onnx", *flags)
    assert result.returncode == 2
    assert cause in result.stderr
