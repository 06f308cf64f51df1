"""An optimized file goes through the tools that its original goes through."""

import numpy as np
import pytest

import perceptops
from attention_graphs import Layer, op_types
from onnx_models import CPU, helper, onnx, ort, parsed, run_model

RNG = np.random.default_rng(0)
# These are all in the list of TensorRT's parser. Compress, for one, is not.
WRITTEN = {
    *("Add", "Cast", "Concat", "Constant", "Div", "Equal", "Expand", "Gather", "GatherND", "Greater", "Mul"),
    *("NonZero", "Reshape", "Scatter", "ScatterElements", "Shape", "Slice", "Transpose", "Where"),
}
SHAPE_INPUTS = {"Reshape": [1], "Expand": [1], "Slice": [1, 2, 3, 4]}


def followed(model, width):
    """By a node that the converter keeps in float32, and by layers that the quantisers change."""
    output = model.graph.output[0].name
    model.graph.node.extend(
        [
            helper.make_node("Max", [output, output], ["same"]),
            helper.make_node("MatMul", ["same", "weight"], ["hidden"]),
            helper.make_node("Relu", ["hidden"], ["active"]),
            helper.make_node("MatMul", ["active", "weight"], ["result"]),
        ]
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(width, dtype=np.float32), "weight"))
    model.graph.output[0].name = "result"
    return model


def topk():
    model = parsed("""g (float[n,9000] x) => (float[n,30] v) <int64[1] k = {30}>
        { s = Sigmoid(x) v, i = TopK(s, k) }""")
    return followed(model, 30), {"x": RNG.normal(size=(2, 9000)).astype(np.float32)}


def suppression(*, fed, limit=20, opset=17):
    inputs, constants = ", float iou, float[1] least", ", float iou = {0.5}, float[1] least = {0.3}"
    model = parsed(
        f"""g (float[1,a,4] x, float[1,2,a] s {inputs * fed}) => (float[n,3] y)
        <int64[1] k = {{{limit}}} {constants * (not fed)}>
        {{ rows = NonMaxSuppression(x, s, k, iou, least) y = Cast<to = 1>(rows) }}""",
        opset=opset,
    )
    feeds = {
        "x": np.float32(RNG.integers(0, 9, (1, 40, 4))),
        "s": np.float32(RNG.integers(0, 8, (1, 2, 40)) / 8),
    }
    return model, feeds | ({"iou": np.array(0.5, np.float32), "least": np.float32([0.25])} if fed else {})


def attention(layer):
    return followed(layer.model(), 6), layer.feeds()


MODELS = {
    "top-k": topk,
    "NMS": lambda: suppression(fed=False),
    "NMS with fed thresholds": lambda: suppression(fed=True),
    "NMS without a limit": lambda: suppression(fed=False, limit=2**62),
    "fused attention": lambda: attention(Layer(batch="n", value="maps")),
    "plain attention": lambda: attention(Layer(reference="given", points=(2, 6, 4))),
}


def to_float16(model, feeds, folder):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    return convert_float_to_float16(model, keep_io_types=True)


def quantised(kind):
    def quantise(model, feeds, folder):
        from onnxruntime import quantization

        onnx.save(model, source := folder / "float.onnx")
        if kind == "dynamic":
            quantization.quantize_dynamic(source, folder / "integer.onnx")
            return onnx.load(folder / "integer.onnx")

        class Samples(quantization.CalibrationDataReader):
            left = iter([feeds])

            def get_next(self):
                return next(self.left, None)

        with perceptops.onnxruntime.registered():
            quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
            quantization.quantize_static(
                source, folder / "integer.onnx", Samples(), quantization.QuantFormat[kind]
            )
        return onnx.load(folder / "integer.onnx")

    return quantise


TOOLS = {"float16": to_float16} | {kind: quantised(kind) for kind in ("dynamic", "QDQ", "QOperator")}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("name", MODELS)
def test_a_tool_takes_the_copy(name, tool, tmp_path):
    model, feeds = MODELS[name]()
    for node in model.graph.node:
        node.name = node.output[0]  # The converter of 1.18 names its casts after their node.
    optimized, report = perceptops.onnx.optimize(model, device="cuda")
    assert report.rewritten
    (wanted,) = run_model(model, feeds)
    (got,) = run_model(TOOLS[tool](optimized, feeds, tmp_path), feeds)
    np.testing.assert_allclose(got, wanted, atol=5e-3 if tool == "float16" else 0.1)


@pytest.mark.parametrize(
    "build",
    [*MODELS.values(), lambda: suppression(fed=True, limit=20000, opset=10)],
    ids=[*MODELS, "opset 10"],
)
def test_new_nodes_suit_tensorrt(build):
    model, _ = build()
    optimized, _ = perceptops.onnx.optimize(model, device="cuda")
    standard = {node.op_type for node in optimized.graph.node if not node.domain}
    assert standard - set(op_types(model)) <= WRITTEN
    from_plugins = set()
    for node in optimized.graph.node:
        shapes = [node.input[at] for at in SHAPE_INPUTS.get(node.op_type, []) if at < len(node.input)]
        assert not from_plugins.intersection(shapes)
        if node.domain or (node.op_type != "Shape" and from_plugins.intersection(node.input)):
            from_plugins.update(node.output)


def test_the_library_is_registered_only_within_the_block():
    model, feeds = topk()
    optimized = perceptops.onnx.optimize(model)[0].SerializeToString()
    with perceptops.onnxruntime.registered(), perceptops.onnxruntime.registered():
        ort.InferenceSession(optimized, ort.SessionOptions(), [CPU])
        assert run_model(onnx.load_from_string(optimized), feeds)[0].shape == (
            2,
            30,
        )  # It registers it again.
    with pytest.raises(Exception, match="not a registered"):
        ort.InferenceSession(optimized, ort.SessionOptions(), [CPU])
