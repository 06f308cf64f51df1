"""Runs recorded nodes in ONNX Runtime, to see what they give. A tensor is its type and its shape."""

import itertools
import math

import pytest

import perceptops.onnxruntime

ONNX_TYPES = {"float32": 1, "uint8": 2, "int32": 6, "int64": 7, "bool": 9, "float16": 10, "bfloat16": 16}


def _model(calls):
    """Every input is a constant of zeros, since NumPy can feed no bfloat16."""
    helper = pytest.importorskip("onnx").helper
    nodes, constants = [], []
    for number, (entry, domain) in enumerate(calls):
        inputs = [f"{number} in {i}" for i in range(len(entry["inputs"]))]
        outputs = [f"{number} out {i}" for i in range(len(entry["outputs"]))]
        for name, (dtype, shape) in zip(inputs, entry["inputs"], strict=True):
            zeros = bytes(math.prod(shape) * (1 if dtype == "uint8" else int(dtype[-2:]) // 8))
            constants.append(helper.make_tensor(name, ONNX_TYPES[dtype], shape, zeros, raw=True))
        nodes.append(helper.make_node(entry["name"], inputs, outputs, domain=domain, **entry["attributes"]))
    results = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output]
    imports = [helper.make_opsetid(domain, 1 if domain else 13) for domain in {"", *(d for _, d in calls)}]
    graph = helper.make_graph(nodes, "released", [], results, constants)
    return helper.make_model(graph, opset_imports=imports, ir_version=8)


def outputs_of(calls):
    """For each pair of an entry and a domain. One session runs them all."""
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        options.register_custom_ops_library(perceptops.onnxruntime.library_path())
    except FileNotFoundError as error:
        pytest.skip(str(error))
    model = _model(calls)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = {number: dtype for dtype, number in ONNX_TYPES.items()}
    results = iter(session.run_with_ort_values(None, {}))
    return [
        [[names[x.element_type()], x.shape()] for x in itertools.islice(results, len(node.output))]
        for node in model.graph.node
    ]
