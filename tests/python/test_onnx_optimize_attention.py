"""GridSample attention becomes our node, with the results that ONNX Runtime gives for the original."""

import numpy as np
import pytest

import perceptops
from attention_graphs import CHANNELS, Layer, op_types
from onnx_models import helper, onnx, parsed, run_model

ir = pytest.importorskip("onnx_ir")

FUSED, PLAIN = "PerceptopsFusedDeformableAttention", "MultiscaleDeformableAttnPlugin_TRT"
UNEVEN = (2, 6, 4)
# Each with its node, and the count of Transpose nodes that it needs.
SPELLINGS = {
    "Deformable DETR's": (Layer(join="stack"), FUSED, 0),
    "D-FINE's": (Layer(value="moved first", reference="boxes", points=(3, 6, 3)), FUSED, 0),
    "another scale": (Layer(reference="boxes", stretch=0.7), FUSED, 0),
    "one level": (Layer(sizes=((4, 6),), points=(3,), reference="boxes", batch=2), FUSED, 0),
    "one point": (Layer(points=(1, 1, 1)), FUSED, 0),
    "any batch": (Layer(batch="n", points=UNEVEN), FUSED, 0),
    "any sizes": (Layer(batch="n", value="maps"), FUSED, 3),
    "weighed by level": (Layer(join="weigh first", points=UNEVEN), FUSED, 0),
    "levels innermost": (Layer(join="interleave"), FUSED, 1),
    "a product of matrices": (Layer(total="matmul", batch="n"), FUSED, 0),
    "an Einsum": (Layer(total="bdqt,bqt->bdq", batch="n"), FUSED, 0),
    "an Einsum with an ellipsis": (Layer(total="...dqt, ...qt -> ...dq", points=UNEVEN), FUSED, 0),
    "points and then levels": (Layer(total="two sums", join="stack", batch="n"), FUSED, 0),
    "float16": (Layer(dtype=np.float16, reference="boxes", points=(3, 6, 3)), FUSED, 0),
    "given locations": (Layer(reference="given", points=UNEVEN), PLAIN, 0),
    "offsets in other units": (Layer(stretch=1.001), PLAIN, 0),
    "a softmax over heads": (Layer(softmax_axis=2, batch="n", value="maps"), PLAIN, 3),
}


def assert_same_results(optimized, original, feeds):
    for got, wanted in zip(run_model(optimized, feeds), run_model(original, feeds), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, atol=4e-3 if got.dtype == np.float16 else 1e-5)


def first(model, op_type):
    return next(node for node in model.graph.node if node.op_type == op_type)


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling(name):
    layer, node, transposes = SPELLINGS[name]
    model = layer.model()
    optimized, report = perceptops.onnx.optimize(model)
    assert [note.text for note in report.rewritten] == [
        f"{node}, with {'+'.join(map(str, layer.points))} points"
    ]
    assert model == layer.model()
    assert (optimized.graph.input, optimized.graph.output) == (model.graph.input, model.graph.output)
    assert [op_types(optimized).count(one) for one in ("GridSample", "Transpose")] == [0, transposes]
    onnx.checker.check_model(optimized)
    assert_same_results(optimized, model, layer.feeds())
    if layer.batch == "n":
        sizes = ((2, 7), (5, 1), (3, 3)) if layer.value == "maps" else None
        assert_same_results(optimized, model, layer.feeds(3, sizes))


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (Layer(sampler=[("align_corners", 1)]), "its align_corners is 1"),
        (Layer(sampler=[("padding_mode", "border")]), "its padding_mode is border"),
        (Layer(sampler=[("mode", "nearest")]), "its mode is nearest"),
        (Layer(dtype=np.float64), "not known to be float32"),
        (Layer(total="bdqt,cqt->bdq"), "its shapes do not prove"),
    ],
)
def test_other_sampling_is_left(layer, reason):
    optimized, report = perceptops.onnx.optimize(layer.model())
    assert op_types(optimized) == op_types(layer.model())
    assert reason in report.left[0].text


def test_discrete_attention_is_reported():
    model = parsed("""g (float[1,40,4] value, float[6,3] at, float[6,3,1] w) => (float[1,6,4] y)
        <float half = {0.5}, int64[1] points = {2}, int64 last = {39}> {
            shifted = Add(at, half) nearest = Cast<to = 7>(shifted) inside = Min(nearest, last)
            samples = Gather<axis = 1>(value, inside) terms = Mul(samples, w)
            y = ReduceSum<keepdims = 0>(terms, points) }""")
    optimized, report = perceptops.onnx.optimize(model)
    assert op_types(optimized) == op_types(model)
    assert str(report).startswith("left Gather -> samples: it looks like discrete attention")


def test_samples_that_are_an_output_are_left():
    layer = Layer(sizes=((4, 6),), points=(3,))
    model = layer.model()
    model.graph.output.add(name=first(model, "GridSample").output[0])
    assert "not just weighted and summed" in str(perceptops.onnx.optimize(model)[1])


@pytest.mark.parametrize("axis", range(3))
def test_a_further_sum_over_something_else_keeps_its_result(axis):
    layer = Layer()
    model = layer.model()
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([axis]), "axis"))
    last = model.graph.node[-1]
    last.CopyFrom(helper.make_node("ReduceSum", [*last.input, "axis"], last.output))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    optimized, _ = perceptops.onnx.optimize(model)
    assert "GridSample" not in op_types(optimized)
    assert_same_results(optimized, model, layer.feeds())


def test_a_weight_for_each_channel_is_left():
    model = Layer().model()
    product = [node for node in model.graph.node if node.op_type == "Mul"][-1]
    product.input[1] = "by_channel"
    weights = np.arange(CHANNELS, dtype=np.float32).reshape(-1, 1, 1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "by_channel"))
    assert "one weight for all channels" in str(perceptops.onnx.optimize(model)[1])


def test_what_else_reads_the_weights_or_the_samples_shape_still_can():
    layer = Layer(batch="n")
    model = layer.model()
    model.graph.node.append(helper.make_node("Shape", first(model, "GridSample").output, ["extents"], end=-1))
    model.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in ("extents", *first(model, "Softmax").output)
    )
    optimized, _ = perceptops.onnx.optimize(model)
    assert "GridSample" not in op_types(optimized)
    assert_same_results(optimized, model, layer.feeds(3))


@pytest.mark.parametrize("place", ["branch", "function"])
def test_in_a_subgraph_or_a_function(place):
    layer = Layer(batch="n", value="maps")
    model = layer.model()
    graph, inner = model.graph, model.graph.output[0].name
    if place == "branch":
        body = helper.make_graph(graph.node, "body", [], graph.output)
        other = helper.make_graph(
            [helper.make_node("Neg", ["logits"], ["no"])], "other", [], [onnx.ValueInfoProto(name="no")]
        )
        node = helper.make_node("If", ["flag"], ["result"], then_branch=body, else_branch=other)
    else:
        names = [value.name for value in (*graph.input, *graph.initializer)]
        model.functions.append(
            helper.make_function("local", "Attend", names, [inner], graph.node, model.opset_import)
        )
        model.opset_import.add(domain="local", version=1)
        node = helper.make_node("Attend", names, ["result"], domain="local")
    del graph.node[:]
    graph.node.append(node)
    graph.input.append(helper.make_tensor_value_info("flag", onnx.TensorProto.BOOL, []))
    graph.output[0].CopyFrom(onnx.ValueInfoProto(name="result"))
    optimized, _ = perceptops.onnx.optimize(model)
    assert (op_types(optimized).count(FUSED), op_types(optimized).count("GridSample")) == (1, 0)
    assert_same_results(optimized, model, layer.feeds(3) | {"flag": np.array(True)})


def test_a_model_that_onnx_runtime_converted_to_float16_around_its_samplers():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    layer = Layer(reference="boxes")
    model = layer.model()
    for node in model.graph.node:
        node.name = node.output[0]  # The converter of 1.18 names its casts after their node.
    model = convert_float_to_float16(model, keep_io_types=True, op_block_list=["GridSample"])
    optimized, _ = perceptops.onnx.optimize(model)
    assert (op_types(optimized).count(FUSED), op_types(optimized).count("GridSample")) == (1, 0)
    onnx.checker.check_model(optimized)
    np.testing.assert_allclose(*(run_model(one, layer.feeds())[0] for one in (optimized, model)), atol=4e-3)


def test_the_order_of_the_nodes_does_not_matter():
    model = Layer().model()
    wanted = sorted(op_types(perceptops.onnx.optimize(model)[0]))
    model.graph.node.reverse()
    assert sorted(op_types(perceptops.onnx.optimize(model)[0])) == wanted
    optimized, _ = perceptops.onnx.optimize(ir.from_proto(model))
    assert sorted(node.op_type for node in optimized.graph) == wanted


def test_a_cycle_is_refused():
    model = Layer().model()
    first(model, "Softmax").input[0] = model.graph.output[0].name
    with pytest.raises(ValueError, match=r"not valid.*cycle"):
        perceptops.onnx.optimize(model)


def mutate(model, rng):
    """Changes a detail, as a model that only resembles attention would differ."""
    node = model.graph.node[rng.integers(len(model.graph.node))]
    constants = [tensor for tensor in model.graph.initializer if tensor.name in node.input]
    if node.op_type == "Transpose":
        node.attribute[0].ints[:] = rng.permutation(node.attribute[0].ints)
    elif constants and rng.random() < 0.7:
        tensor = constants[rng.integers(len(constants))]
        array = onnx.numpy_helper.to_array(tensor)
        changed = (
            rng.permutation(array)
            if array.size > 1 and array.dtype.kind == "i"
            else array + (rng.random(array.shape) < 0.5)
        )
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.array(changed, array.dtype), tensor.name))
    elif node.op_type in ("Add", "Sub", "Mul", "Div") and rng.random() < 0.5:
        node.op_type = rng.choice(["Add", "Sub", "Mul"])
    else:
        node.input[:] = rng.permutation(node.input)


@pytest.mark.parametrize("name", [name for name in SPELLINGS if name != "float16"])
def test_a_near_miss_is_never_given_another_result(name):
    layer, rng, compared = SPELLINGS[name][0], np.random.default_rng(0), 0
    for _ in range(25):
        model = layer.model()
        mutate(model, rng)
        optimized, report = perceptops.onnx.optimize(model)  # Even of a model that cannot run.
        try:
            (wanted,) = run_model(model, layer.feeds())
        except Exception:  # The runtime's errors have no narrower base.
            continue
        if report.rewritten and np.isfinite(wanted).all():
            np.testing.assert_allclose(run_model(optimized, layer.feeds())[0], wanted, atol=1e-4)
            compared += 1
    assert compared >= 5
