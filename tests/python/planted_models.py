"""Tiny detectors whose results are known."""

import numpy as np
import pytest

import planted_heads as planted
from onnx_models import helper, onnx

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
ULTRALYTICS = {"task": "detect", "names": "{0: 'cat', 1: 'dog'}", "imgsz": "[96, 128]", "stride": "32"}


def skip_without_provider(device):
    providers = pytest.importorskip("onnxruntime").get_available_providers()
    if device == "cuda" and "CUDAExecutionProvider" not in providers:
        pytest.skip("needs onnxruntime-gpu")


def _declared(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def save_graph(nodes, constants, inputs, outputs, metadata=None, opset=13):
    """Inputs and outputs are (name, type, shape)."""
    weights = [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()]
    ports = [[_declared(*port) for port in ports] for ports in (inputs, outputs)]
    model = helper.make_model(
        helper.make_graph(nodes, "g", *ports, weights),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=8,
    )
    helper.set_model_props(model, metadata or {})
    onnx.save(model, "m.onnx")
    return "m.onnx"


def save_constant(
    outputs, picture=(1, 3, 96, 128), dtype="float32", *, expects=None, within=1e-5, others=(), metadata=None
):
    """A model with these outputs. Where an input is not what it `expects`, all its floats are -9."""
    constants = {f"{name}/": array for name, array in outputs.items()} | {"none": np.float32(-9)}
    nodes, constants["fits"], fits = [], True, "fits"
    for name, wanted in (expects or {}).items():
        constants |= {f"{name}/wanted": np.float32(wanted), "within": np.float32(within)}
        nodes += [
            helper.make_node("Cast", [name], [f"{name}/float"], to=onnx.TensorProto.FLOAT),
            helper.make_node("Sub", [f"{name}/float", f"{name}/wanted"], [f"{name}/off"]),
            helper.make_node("Abs", [f"{name}/off"], [f"{name}/far"]),
            helper.make_node("ReduceMax", [f"{name}/far"], [f"{name}/most"], keepdims=0),
            helper.make_node("Less", [f"{name}/most", "within"], [f"{name}/near"]),
            helper.make_node("And", [f"{name}/near", fits], [fits := f"{name}/fits"]),
        ]
    for name, array in outputs.items():
        is_checked = expects and array.dtype == np.float32
        inputs = [fits, f"{name}/", "none"] if is_checked else [f"{name}/"]
        nodes.append(helper.make_node("Where" if is_checked else "Identity", inputs, [name]))
    declared = [(name, array.dtype, array.shape) for name, array in outputs.items()]
    return save_graph(nodes, constants, [("images", dtype, picture), *others], declared, metadata)


def save_yolo(task="detect", *, batch=1, noted=True, dtype="float32", opset=13, unrolled=False):
    """Gives the planted head for a picture whose centre is red, and nothing for one whose centre is not.

    An `unrolled` one takes only one picture, whatever its input says.
    """
    boxes, scores, extras = np.split(planted.head(task), [4, 6], axis=1)
    logits = np.log(np.float64(scores) + 1e-12) - np.log1p(-np.float64(scores))
    kernel = np.zeros((1, 3, 96, 128))
    kernel[0, 0, 48, 64] = 40
    constants = {"kernel": kernel, "bias": [-40], "logits": logits, "b": boxes, "zero": 0}
    constants |= {"e": extras} if extras.size else {}
    constants |= {"p": planted.prototypes()} if task == "segment" else {}
    parts = ["boxes", "scores", "extras"][: 2 + ("e" in constants)]
    nodes = [
        helper.make_node("Conv", ["images", "kernel", "bias"], ["lack"]),
        helper.make_node("Reshape", ["lack", "shape"], ["shift"]),
        helper.make_node("Mul", ["shift", "zero"], ["each"]),
        helper.make_node("Add", ["logits", "shift"], ["shifted"]),
        helper.make_node("Sigmoid", ["shifted"], ["scores"]),
        *(helper.make_node("Add", [part[0], "each"], [part]) for part in parts if part != "scores"),
        helper.make_node("Concat", parts, ["output0"], axis=1),
    ]
    outputs = [("output0", dtype, [batch, *planted.head(task).shape[1:]])]
    if task == "segment":
        nodes += [
            helper.make_node("Mul", ["lack", "zero"], ["all"]),
            helper.make_node("Add", ["p", "all"], ["output1"]),
        ]
        outputs.append(("output1", dtype, [batch, 32, 24, 32]))
    constants = {name: np.asarray(array, dtype) for name, array in constants.items()}
    constants["shape"] = np.int64([1 if unrolled else -1, 1, 1])
    metadata = ULTRALYTICS | {"task": task} | ({"kpt_shape": "[5, 3]"} if task == "pose" else {})
    inputs = [("images", dtype, [batch, 3, 96, 128])]
    return save_graph(nodes, constants, inputs, outputs, metadata if noted else None, opset)


def records_of(found):
    """As `planted_heads.assert_planted` takes them."""
    extras = {"box": found.boxes, "rotated_box": found.rotated_boxes, "keypoints": found.keypoints}
    records = []
    for row in range(len(found)):
        record = {"class": found.classes[row], "score": round(float(found.scores[row]), 3)}
        record |= {name: values[row] for name, values in extras.items() if values is not None}
        if found.runs is not None:
            record["mask"] = {"size": found.size, "counts": found.runs[row]}
        records.append(record)
    return records
