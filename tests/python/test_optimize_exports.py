"""`optimize` on each family of detectors, from both of torch's exporters and through onnxslim."""

import numpy as np
import pytest

import perceptops
from attention_graphs import op_types
from exported_detectors import FAMILIES, export, picture
from onnx_models import CPU, helper, onnx, ort, run_model

pytest.importorskip("onnxscript")
onnxslim = pytest.importorskip("onnxslim")

# Both exporters write the traced levels' sizes into these models' arithmetic. In a dynamic file that is not
# what the fused node computes.
FIXED_NORMALIZER = ("deformable_detr", "grounding_dino", "mask2former")


def with_float_grids(model):
    """ONNX Runtime has no GridSample for the float64 grids that TorchScript's exporter can write."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for position, node in reversed(list(enumerate(copy.graph.node))):
        if node.op_type == "GridSample":
            grid, node.input[1] = node.input[1], f"{node.output[0]}_grid"
            cast = helper.make_node("Cast", [grid], [node.input[1]], to=onnx.TensorProto.FLOAT)
            copy.graph.node.insert(position, cast)
    return copy


def as_onnx_runtime_saves_it(model, path):
    """With nodes of its own, such as FusedConv."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(model.SerializeToString(), options, [CPU])
    return onnx.load(path)


def assert_sampling_matters(model):
    """With some random weights the results hardly depend on attention, and any rewrite would pass."""
    model, feeds = with_float_grids(model), {"pixels": picture()}
    before = run_model(model, feeds)
    for node in model.graph.node:
        for attribute in node.attribute:
            if (node.op_type, attribute.name) == ("GridSample", "align_corners"):
                attribute.i = 1
    assert max(np.abs(a - b).max() for a, b in zip(before, run_model(model, feeds), strict=True)) > 1e-2


def check(model, pictures, *, fused):
    assert {"GridSample", "NonMaxSuppression"} & set(op_types(model))
    optimized, report = perceptops.onnx.optimize(model)
    assert not {"GridSample", "NonMaxSuppression"} & set(op_types(optimized)), report
    if fused and "GridSample" in op_types(model):
        assert "PerceptopsFusedDeformableAttention" in op_types(optimized)
    assert (optimized.graph.input, optimized.graph.output) == (model.graph.input, model.graph.output)
    for pixels in pictures:
        expected = run_model(with_float_grids(model), {"pixels": pixels})
        for got, wanted in zip(run_model(optimized, {"pixels": pixels}), expected, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_dynamic_file_from_torchscript(family, tmp_path):
    model = export(FAMILIES[family](), picture(), dynamo=False, dynamic=True)
    pictures = [picture(), picture(1 if family == "grounding_dino" else 2, 192, 256)]  # It has one prompt.
    check(model, pictures, fused=family not in FIXED_NORMALIZER)
    if family == "rt_detr":
        check(as_onnx_runtime_saves_it(model, tmp_path / "fused.onnx"), pictures, fused=True)
    if family != "torchvision":
        assert_sampling_matters(model)
    if family in ("lw_detr", "torchvision"):  # On the others, onnxslim takes long.
        check(onnxslim.slim(model), pictures, fused=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_static_file_and_its_slimmed_copy(family):
    # The newer exporter has no translation for the cummax of Grounding DINO's text masks.
    model = export(FAMILIES[family](), picture(), dynamo=family != "grounding_dino", dynamic=False)
    check(model, [picture()], fused=True)
    check(onnxslim.slim(model), [picture()], fused=True)
