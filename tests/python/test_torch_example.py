"""The example that takes a Hugging Face model to ONNX."""

import runpy

import numpy as np
import pytest
from PIL import Image

from manual import ROOT
from small_detectors import CHECKPOINT, deformable_detr, rt_detr, seeded, transformers
from torch_support import needs_onnxruntime


@pytest.mark.parametrize(
    ("build", "processor", "layers", "flags"),
    [
        (rt_detr, "RTDetrImageProcessor", 2, []),
        (rt_detr, "RTDetrImageProcessor", 2, ["--torchscript"]),
        (deformable_detr, "DeformableDetrImageProcessor", 3, ["--torchscript"]),
    ],
)
def test_example_exports_the_same_detections(
    build, processor, layers, flags, manual_block, tmp_path, monkeypatch, capsys
):
    needs_onnxruntime()
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("torchvision")
    monkeypatch.chdir(tmp_path)
    seeded(build).save_pretrained(CHECKPOINT)
    getattr(transformers, processor)(size={"height": 96, "width": 128}).save_pretrained(CHECKPOINT)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)).save("picture.jpg")
    ((_, script, *words),) = manual_block.commands()

    status = runpy.run_path(str(ROOT / script))["main"]([*words, *flags])

    assert status == 0, capsys.readouterr().out
    types = [node.op_type for node in onnx.load("detector.onnx").graph.node]
    assert [
        types.count(name) for name in ("MultiscaleDeformableAttnPlugin_TRT", "TopkLastDim", "GridSample")
    ] == [layers, 1, 0]
