"""A tiny detector that really looks: it finds the red patch in a picture."""

import pytest
from PIL import Image

parser = pytest.importorskip("onnx.parser")
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

MODEL = """<ir_version: 8, opset_import: ["": 17]>
finder (float[1,3,64,64] images) => (float[1,4] boxes, int64[1] labels, float[1] scores)
<float half = {0.5}, float[4] past = {0, 0, 1, 1}, int64[2] row = {1, 4}, int64[1] one = {1}> {
    r, g, b = Split<axis = 1>(images)
    lead = Sub(r, b)
    is_red = Greater(lead, half)
    red = Cast<to = 1>(is_red)
    columns = ReduceMax<axes = [0, 1, 2], keepdims = 0>(red)
    lines = ReduceMax<axes = [0, 1, 3], keepdims = 0>(red)
    left = ArgMax(columns)
    top = ArgMax(lines)
    right = ArgMax<select_last_index = 1>(columns)
    bottom = ArgMax<select_last_index = 1>(lines)
    ends = Concat<axis = 0>(left, top, right, bottom)
    real = Cast<to = 1>(ends)
    corners = Add(real, past)
    boxes = Reshape(corners, row)
    scores = ReduceMax(columns)
    labels = Identity(one)
}"""


def patch_finder(path):
    """Its one detection has the class 1. It takes the preset rt-detr."""
    onnx.save(parser.parse_model(MODEL), path)


def scene(patch, size=(64, 64)):
    picture = Image.new("RGB", size, (90, 90, 90))
    picture.paste((255, 0, 0), patch)
    return picture
