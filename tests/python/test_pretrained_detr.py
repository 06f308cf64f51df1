"""`detect` and `optimize` on a trained DETR and real pictures."""

import json
import os

import numpy as np
import pytest
from PIL import Image

import perceptops
from exported_detectors import export, torchvision, transformers
from onnx_models import assert_same_bytes, run_model
from torch_support import torch

pytestmark = pytest.mark.skipif(
    not os.environ.get("PERCEPTOPS_DOWNLOADS"), reason="downloads 160 MB: set PERCEPTOPS_DOWNLOADS=1"
)

CHECKPOINT = "facebook/detr-resnet-50"


@pytest.fixture(scope="module")
def model():
    pytest.importorskip("timm", reason="this model's backbone needs timm")
    return transformers.AutoModelForObjectDetection.from_pretrained(CHECKPOINT).eval()


@pytest.fixture(scope="module")
def processor():
    return transformers.AutoImageProcessor.from_pretrained(CHECKPOINT)


def test_detect_gives_transformers_detections(cli, data, model, processor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    processor.save_pretrained(".")
    model.config.save_pretrained(".")
    picture = Image.open(data / "images/coffee.png")
    pixels = processor(picture, return_tensors="pt")["pixel_values"]
    with torch.no_grad():
        (expected,) = processor.post_process_object_detection(
            model(pixels), target_sizes=[picture.size[::-1]]
        )
        torch.onnx.export(model, (pixels,), "m.onnx", dynamo=False, output_names=["logits", "pred_boxes"])
    assert cli("detect", "m.onnx", data / "images/coffee.png").returncode == 0
    found = json.loads((tmp_path / "perceptops-results/coffee.png.detections.json").read_text())
    assert [each["label"] for each in found] == ["cup", "dining table", "spoon"]
    order = expected["scores"].argsort(descending=True)
    np.testing.assert_allclose([each["box"] for each in found], expected["boxes"][order], atol=0.5)


class WithSelection(torch.nn.Module):
    """Keeps the best pairs of a query and a class, and then suppresses within each class."""

    def __init__(self, detector):
        super().__init__()
        self.detector = detector

    def forward(self, pixels):
        head = self.detector(pixels)
        probabilities = head.logits[0].softmax(-1)[:, :-1]
        scores, pairs = probabilities.flatten().topk(300)
        queries, labels = pairs // probabilities.shape[1], pairs % probabilities.shape[1]
        boxes = torchvision.ops.box_convert(head.pred_boxes[0], "cxcywh", "xyxy")[queries]
        keep = torchvision.ops.batched_nms(boxes, scores, labels, 0.5)
        return boxes[keep], scores[keep], labels[keep]


@pytest.mark.parametrize(("name", "best"), [("coffee", "cup"), ("astronaut", "person")])
def test_optimize_keeps_every_detection(data, model, processor, name, best):
    picture = Image.open(data / f"images/{name}.png").convert("RGB")
    pixels = processor(picture, return_tensors="pt")["pixel_values"].numpy()
    original = export(WithSelection(model), pixels, dynamo=False, dynamic=False)
    optimized, report = perceptops.onnx.optimize(original)
    assert [note.text for note in report.rewritten] == ["TopkLastDim, with k = 300", "PerceptopsOnnxNMS"]
    expected = run_model(original, {"pixels": pixels})
    labels = expected[2]
    assert model.config.id2label[labels[0]] == best
    assert len(labels) < 300, "nothing was suppressed"
    assert_same_bytes(run_model(optimized, {"pixels": pixels}), expected)
