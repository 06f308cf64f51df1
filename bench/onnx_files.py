"""Full-size ONNX files with random weights, in ONNX Runtime before and after `perceptops.onnx.optimize`."""

import os
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest import mock

import numpy as np

from perceptops._io.atomic import atomic_path
from perceptops.onnxruntime import library_path

from .checks import expect_close
from .models import MODELS, Build
from .results import OURS, Row, Settings
from .timing import medians_in_turns

Export = Callable[[Path], None]

_FEWEST_RUNS = 5
_SECONDS = 2.0
# Rounding grows through a dozen layers with random weights. A wrong rewrite is off by about 1.
_TOLERANCE = 1e-2


def _seeded(build: Callable[[], Any]) -> Any:
    """The libraries start offsets at zero, and leave the proposals' scores all but tied."""
    import torch

    torch.manual_seed(0)
    model = build().eval()
    for parameter in model.parameters():
        if parameter.ndim > 1:
            torch.nn.init.normal_(parameter, std=parameter[0].numel() ** -0.5)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # RT-DETR starts at 0.01, and its features then vanish.
            torch.nn.init.ones_(layer.weight)
    return model


def _export_detr(build: Build, picture: tuple[int, int], path: Path) -> None:
    import torch
    import transformers

    model = _seeded(lambda: build(transformers))
    model.register_forward_hook(lambda _model, _inputs, outputs: (outputs.logits, outputs.pred_boxes))
    # The exporter has no translation for the library's assertions.
    with mock.patch.dict(os.environ, TRANSFORMERS_DISABLE_TORCH_CHECK="1"), torch.no_grad():
        torch.onnx.export(model, (torch.zeros(1, 3, *picture),), path, external_data=False, verbose=False)


def _export_faster_rcnn(path: Path) -> None:
    import torch
    from torchvision.models import detection

    # With random weights every class of every proposal is a candidate, so two classes give 2,000.
    model = _seeded(lambda: detection.fasterrcnn_mobilenet_v3_large_fpn(weights_backbone=None, num_classes=3))
    torch.onnx.export(model, (torch.rand(1, 3, 800, 800),), path, dynamo=False, opset_version=17)


def _save_text(graph: str, path: Path) -> None:
    import onnx

    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), path)


# Inputs are uniform in 0..1, so about 670 scores pass the threshold.
_YOLO_NMS = """g (float[1,8400,4] boxes, float[1,80,8400] scores) => (int64[n,3] rows)
    <int64[1] most = {100}, float[1] iou = {0.45}, float[1] score = {0.999}>
    { rows = NonMaxSuppression(boxes, scores, most, iou, score) }"""
_YOLO_TOPK = """g (float[1,672000] scores) => (float[1,300] best) <int64[1] k = {300}>
    { best, at = TopK(scores, k) }"""

FILES: dict[str, Export] = {
    "onnx/deformable-detr": partial(_export_detr, *MODELS["model/deformable-detr"]),
    "onnx/rt-detr": partial(_export_detr, *MODELS["model/rt-detr"]),
    "onnx/d-fine": partial(_export_detr, lambda t: t.DFineForObjectDetection(t.DFineConfig()), (640, 640)),
    "onnx/faster-rcnn": _export_faster_rcnn,
    "onnx/yolo-nms": partial(_save_text, _YOLO_NMS),
    "onnx/yolo-topk": partial(_save_text, _YOLO_TOPK),
}


class _Session:
    """Its inputs and outputs stay on the device."""

    def __init__(self, model: Any, settings: Settings) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = settings.threads
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Two sessions take turns.
        options.register_custom_ops_library(library_path())
        provider = f"{settings.device.upper()}ExecutionProvider"
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, [provider])
        if provider not in self._session.get_providers():
            raise ModuleNotFoundError(name="onnxruntime-gpu")
        self._device = settings.device
        self._binding = self._session.io_binding()
        rng = np.random.default_rng(0)
        for port in self._session.get_inputs():
            value = onnxruntime.OrtValue.ortvalue_from_numpy(rng.random(port.shape, np.float32), self._device)
            self._binding.bind_ortvalue_input(port.name, value)

    def run(self) -> float:
        """Gives the seconds that it took."""
        for port in self._session.get_outputs():
            self._binding.bind_output(port.name, self._device)
        start = perf_counter()
        self._session.run_with_iobinding(self._binding)
        return perf_counter() - start

    def results(self) -> Any:
        self.run()
        return self._binding.copy_outputs_to_cpu()


def measure(export: Export, path: Path, settings: Settings) -> Row:
    """An export takes minutes, so a file from an earlier run is used again."""
    import onnx

    from perceptops.onnx import optimize

    if not path.exists():
        with atomic_path(path) as scratch:
            export(scratch)
    original = onnx.load(path)
    optimized, report = optimize(original, device="cuda" if settings.device == "cuda" else "cpu")
    before, after = _Session(original, settings), _Session(optimized, settings)
    for wanted, got in zip(before.results(), after.results(), strict=True):
        expect_close("an output", got, wanted, _TOLERANCE)
    theirs, ours = medians_in_turns([before.run, after.run], _SECONDS, _FEWEST_RUNS)
    kinds = Counter(note.node.split()[0].replace("GridSample", "attention") for note in report.rewritten)
    rewritten = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    return {"us": {OURS: ours, "ONNX Runtime": theirs}, "notes": [rewritten]}
