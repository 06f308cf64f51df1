"""Whole detectors, from pictures to results by the clock, before and after `accelerate`."""

import copy
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import perceptops

from .checks import WrongResultError
from .results import OURS, Row, Settings
from .timing import in_turns
from .workload import Array

Detect = Callable[[Any], list[Any]]
"""Gives each picture's boxes."""

_FRAME, _INPUT, _PICTURE = (1080, 1920), (384, 640), (800, 1333)
_SECONDS = {"cpu": 4, "cuda": 1.5}


def frame(height: int, width: int, seed: int = 0) -> Array:
    """Noisy patches of colour, uint8 [H,W,3]."""
    rng, side = np.random.default_rng(seed), max(height // 32, 8)
    patches = rng.integers(0, 200, (height // side + 1, width // side + 1, 3), np.uint8)
    noise = rng.integers(0, 56, (height, width, 3), np.uint8)
    noise += patches.repeat(side, 0).repeat(side, 1)[:height, :width]
    return noise


def _settle(network: Any, *inputs: Any) -> None:
    """Gives the batch norms real statistics, without which seeded weights answer the same for every place."""
    import torch

    for layer in network.eval().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum, layer.eps = 1.0, 0.1  # with less, other pictures saturate the scores
            layer.train()
    with torch.no_grad():
        network(*inputs)
    network.eval()


def seeded_yolo(name: str, frames: list[Array], size: tuple[int, int], share: float) -> Any:
    """In these frames, at this input size, about this share of the anchors passes the default threshold."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    import torch
    from ultralytics import YOLO

    def calibrate(layer: Any, _: Any, logits: Any) -> None:
        best = (logits - layer.bias[:, None, None]).amax(1)
        layer.weight /= best.std()
        layer.bias.fill_(-1.1 - best.quantile(1 - share) / best.std())

    torch.manual_seed(0)
    model = YOLO(f"{name}.yaml")
    head = model.model.model[-1]
    if hasattr(head, "kpt_shape"):  # in some releases only training sets it
        model.model.kpt_shape = head.kpt_shape
    scoring = [branch[-1] for key in ("cv3", "one2one_cv3") for branch in getattr(head, key, None) or ()]
    hooks = [layer.register_forward_hook(calibrate) for layer in scoring]
    _settle(
        model.model,
        torch.from_numpy(perceptops.letterbox(frames, size, fit="stretch", swap_channels=True).pixels),
    )
    for hook in hooks:
        hook.remove()
    return model


def _yolo(name: str, batch: int, settings: Settings, *, onnx: bool = False, **options: Any) -> Row:
    frames = [frame(*_FRAME, seed) for seed in range(batch)]
    model = seeded_yolo(name, frames[:2], _INPUT, 0.05)
    options = {"device": settings.device, "max_det": 30, "verbose": False} | options
    if settings.device == "cuda" and not onnx:
        options["quantize"] = 16

    def detect(each: Any) -> list[Any]:
        return [(x.obb if x.boxes is None else x.boxes).xyxy for x in each.predict(frames, **options)]

    with tempfile.TemporaryDirectory() as folder:
        if onnx:
            model.model.pt_path = str(Path(folder) / "model.pt")  # the export lies beside it
            model = type(model)(model.export(format="onnx", imgsz=_INPUT, simplify=False), task=model.task)
        return _compared(model, detect, settings)


def _torchvision(name: str, settings: Settings, **options: Any) -> Row:
    import torch
    from torchvision.models import detection

    torch.manual_seed(0)
    model = getattr(detection, name)(weights=None, weights_backbone=None, **options).to(settings.device)
    pictures = [torch.from_numpy(frame(*_PICTURE)).to(settings.device).permute(2, 0, 1) / 255]
    _settle(model, pictures)
    with torch.inference_mode():
        return _compared(model, lambda each: [found["boxes"] for found in each(pictures)], settings)


def _compared(original: Any, detect: Detect, settings: Settings) -> Row:
    import torch

    from perceptops.torch import accelerate

    models = {"PyTorch": original, OURS: copy.deepcopy(original)}
    if not accelerate(models[OURS]):
        raise WrongResultError("nothing was swapped")
    warm_ups = 3 if settings.device == "cuda" else 1  # a compiled network captures its graph in the third
    for _ in range(warm_ups):
        before, after = (detect(each) for each in models.values())
    # Seeded weights give equal scores, which may be taken in another order.
    twins = sum(int((torch.cdist(a, b, p=1) < 0.1).any(1).sum()) for a, b in zip(before, after, strict=True))
    if not twins > 0.9 * (found := sum(map(len, before))):
        raise WrongResultError(f"only {twins} of {found} detections are the same")

    calls = {name: partial(detect, model) for name, model in models.items()}
    times = in_turns(calls, settings.device, _SECONDS[settings.device])
    return {"us": times, "notes": [f"{found / len(before):.0f} detections a picture"]}


def rows(device: str) -> dict[str, Callable[[Settings], Row]]:
    suite: dict[str, Callable[[Settings], Row]] = {
        "yolo11n-b1": partial(_yolo, "yolo11n", 1),
        "yolo11n-b1-onnx": partial(_yolo, "yolo11n", 1, onnx=True),
    }
    if device == "cpu":
        suite["yolo11n-seg-b1"] = partial(_yolo, "yolo11n-seg", 1, max_det=50)
        suite["yolo11n-seg-b1-onnx"] = partial(_yolo, "yolo11n-seg", 1, onnx=True, max_det=50)
    else:
        suite["yolo11n-b1-compiled"] = partial(_yolo, "yolo11n", 1, compile="reduce-overhead")
        suite |= {f"{x}-b16": partial(_yolo, x, 16) for x in ("yolo11n", "yolo11n-seg", "yolo11n-obb")}
    suite["mask-rcnn"] = partial(_torchvision, "maskrcnn_resnet50_fpn", box_score_thresh=0.0)
    suite["retinanet"] = partial(_torchvision, "retinanet_resnet50_fpn", score_thresh=0.0105)
    suite["ssd"] = partial(_torchvision, "ssd300_vgg16")
    return {f"detector/{name}": row for name, row in suite.items()}
