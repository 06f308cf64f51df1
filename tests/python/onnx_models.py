"""Builds small ONNX models, runs them with our library, and says what their plugin nodes should give."""

import numpy as np
import pytest

import perceptops
import reference
from perceptops._call import call
from perceptops._operators import OPERATORS

onnx = pytest.importorskip("onnx", reason="needs the onnx extra")
ort = pytest.importorskip("onnxruntime", reason="needs the onnx extra")
helper = onnx.helper

CPU = "CPUExecutionProvider"
MICROSOFT = {"perceptops.extra_domains": "com.microsoft"}
NODES = {node.name: node for node in perceptops._native.nodes()}


def value_like(name, array, *, batch="batch"):
    shape = [batch, *array.shape[1:]] if batch and array.ndim else array.shape
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def make_model(nodes, inputs, outputs, *, constants=None, opset=13, domains=None, **graph_fields):
    """`inputs` are declarations, or arrays by name with a dynamic batch. An output may be a bare name."""
    if isinstance(inputs, dict):
        inputs = [value_like(name, array) for name, array in inputs.items()]
    outputs = [onnx.ValueInfoProto(name=output) if isinstance(output, str) else output for output in outputs]
    weights = [onnx.numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights, **graph_fields)
    domains = {node.domain for node in nodes} - {"", "ai.onnx"} if domains is None else domains
    imports = [helper.make_opsetid("", opset), *(helper.make_opsetid(name, 1) for name in sorted(domains))]
    return helper.make_model(graph, opset_imports=imports, ir_version=8)


def parsed(text, *domains, opset=17, ir_version=8):
    imports = ", ".join([f'"": {opset}', *(f'"{domain}": 1' for domain in domains)])
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]> {text}")


def plugin_node(op_type, inputs, attributes, *, domain="TRT", name="plugin"):
    outputs = [f"{name}_{port.name}" for port in NODES[op_type].outputs]
    node = helper.make_node(op_type, inputs, outputs, name, domain=domain)
    for key, value in attributes.items():
        kind = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
        node.attribute.append(helper.make_attribute(key, value, attr_type=kind))
    return node


def one_node_model(op_type, arrays, attributes, *, domain="TRT", batched=True, **options):
    """Gives the model and its feeds. Without `batched` no extent is declared, so no check precedes ours."""
    feeds = {f"input_{i}": array for i, array in enumerate(arrays)}
    inputs = [value_like(name, array, batch=None) for name, array in feeds.items()]
    for value, array in zip(inputs, arrays, strict=True):
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if not batched:
                dim.Clear()
            elif axis == 0 and array.shape[:1] == arrays[0].shape[:1]:
                dim.dim_param = "batch"
    node = plugin_node(op_type, list(feeds), attributes, domain=domain)
    return make_model([node], inputs, node.output, **options), feeds


def nested_model(make_nodes, x, **options):
    """Has `make_nodes(name)`, which read x, in both branches of an If and in a function.

    The outputs, chosen and result, are the first output of the last of those nodes.
    """
    branches = {}
    for name in ("then", "else"):
        nodes = make_nodes(name)
        output = onnx.ValueInfoProto(name=nodes[-1].output[0])
        branches[f"{name}_branch"] = helper.make_graph(nodes, name, [], [output])
    body = make_nodes("called")
    domains = {node.domain for node in body} - {""}
    nodes = [
        helper.make_node("If", ["flag"], ["chosen"], "choice", **branches),
        helper.make_node("Select", ["x"], ["result"], domain="local"),
    ]
    inputs = {"x": x, "flag": np.array(True)}
    model = make_model(nodes, inputs, ["chosen", "result"], domains=domains | {"local"}, **options)
    imports = [entry for entry in model.opset_import if entry.domain != "local"]
    model.functions.append(helper.make_function("local", "Select", ["x"], body[-1].output[:1], body, imports))
    return model


def library_or_skip():
    try:
        return perceptops.onnxruntime.library_path()
    except FileNotFoundError as error:
        pytest.skip(str(error))


def open_session(model, *, threads=2, provider=CPU, settings=None):
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    for key, value in {"session.intra_op.allow_spinning": "0", **(settings or {})}.items():
        options.add_session_config_entry(key, value)
    options.register_custom_ops_library(library_or_skip())
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return ort.InferenceSession(source, options, [provider])


def run_model(model, feeds, **options):
    return open_session(model, **options).run(None, feeds)


def expected_of(op_type, arrays, attributes, operators=reference):
    """A node's outputs, from the NumPy references or anything else with the Python API's signatures."""
    node = NODES[op_type]
    fields = {
        spec.field: np.ravel(attributes[spec.name]).tolist()
        for spec in node.attributes
        if spec.field and spec.name in attributes
    }
    for spec in (spec for spec in node.attributes if spec.field in fields):
        kinds = {"int": int, "float": float, "bool": bool, "str": spec.choices.__getitem__}
        values = [kinds[spec.kind](one) for one in fields[spec.field]]
        fields[spec.field] = values[0] if spec.length == 1 else values
    if node.operator.endswith("_nms"):  # no function: test_nms_nodes.py has their outside checks
        return call(node.operator, list(arrays), {**node.defaults, **fields})[: len(node.outputs)]
    if node.operator == "nms":
        return _expected_detections(node, arrays, fields, operators)
    if node.operator == "flatten_concat":
        joined = operators.flatten_concat(arrays, axis=fields["axis"])
        return [np.repeat(joined[:1], len(joined), 0) if fields["ignore_batch"] else joined]
    if node.operator == "nms_rotated":  # the function spells "no limit" otherwise, and reshapes the count
        return call(node.operator, list(arrays), fields)
    if node.operator in ("letterbox_of_one_tensor", "instance_masks"):  # test_masks.py and test_letterbox.py
        named = {port.name: x for port, x in zip(node.inputs, arrays, strict=False)}
        return call(node.operator, [named.get(port.name) for port in OPERATORS[node.operator].inputs], fields)
    if op_type == "PPScatterPlugin":
        return [operators.pillar_scatter(arrays[0][None], arrays[1][None], arrays[2], **fields)]
    result = getattr(operators, node.operator)(*arrays, **fields)
    if op_type == "MMCVMultiScaleDeformableAttention":
        return [result.reshape(*result.shape[:2], result.shape[2] * result.shape[3])]
    return list(result[: len(node.outputs)]) if isinstance(result, tuple) else [result]


def _expected_detections(node, arrays, fields, operators):
    inputs = {port.name: array for port, array in zip(node.inputs, arrays, strict=False)}
    if "thresholds" in inputs:
        fields["score_threshold"], fields["iou_threshold"] = inputs.pop("thresholds").tolist()
    else:
        fields.setdefault("max_candidates", 5000)
    fields["max_candidates"] = fields.get("max_candidates") or None
    if not fields.get("max_per_class"):
        fields.pop("max_per_class", None)
    fields["background_class"] = (
        None if fields.get("background_class", -1) < 0 else fields["background_class"]
    )
    fields["box_format"] = "center" if fields.get("box_format") else "corners"
    count, *rest = operators.nms(**inputs, **fields)
    return [count[:, None], *rest][: len(node.outputs)]


def assert_outputs(actual, expected):
    """Integers are equal, and floats as close as their type allows."""
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        assert got.shape == wanted.shape
        if got.dtype.kind == "i":
            np.testing.assert_array_equal(got, wanted)
        else:
            tolerance = 2e-3 if got.dtype == np.float16 else 5e-5
            np.testing.assert_allclose(got.astype(float), wanted, rtol=tolerance, atol=tolerance)


def assert_same_bytes(actual, expected):
    assert [(a.dtype, a.shape, a.tobytes()) for a in actual] == [
        (e.dtype, e.shape, e.tobytes()) for e in expected
    ]
