"""Whole Hugging Face models, at their default sizes with random weights, before and after `accelerate`."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from .checks import WrongResultError, expect_close
from .results import OURS, Row, Settings
from .timing import in_turns
from .training import peak_megabytes
from .workload import to_numpy

Build = Callable[[Any], Any]

# "[CLS] a cat . a dog . [SEP]" in BERT's vocabulary.
_PROMPT = [101, 1037, 4937, 1012, 1037, 3899, 1012, 102]
_CPU_PICTURE = (320, 320)
_WARM_UPS = 3


def _default(name: str, transformers: Any) -> Any:
    kind = getattr(transformers, name)
    return kind(kind.config_class())


def _deformable_detr(transformers: Any) -> Any:
    """The default backbone is timm's ResNet-50. This is the same network, without that dependency."""
    backbone = transformers.ResNetConfig(out_features=["stage2", "stage3", "stage4"])
    return transformers.DeformableDetrForObjectDetection(
        transformers.DeformableDetrConfig(backbone_config=backbone)
    )


# Each with the picture that it is evaluated on.
MODELS: dict[str, tuple[Build, tuple[int, int]]] = {
    "model/deformable-detr": (_deformable_detr, (800, 1333)),
    "model/grounding-dino": (partial(_default, "GroundingDinoForObjectDetection"), (800, 1333)),
    "model/mask2former": (partial(_default, "Mask2FormerForUniversalSegmentation"), (1024, 1024)),
    "model/rt-detr": (partial(_default, "RTDetrForObjectDetection"), (640, 640)),
    "model/d-fine": (partial(_default, "DFineForObjectDetection"), (640, 640)),
}
# One picture would leave most of a GPU idle in the last two.
_SERVED_BATCHES = {"model/deformable-detr": (1, 4), "model/rt-detr": (8,), "model/d-fine": (8,)}
_TRAINED_BATCH = {"deformable-detr": 2, "d-fine": 8}


def _build(build: Build, device: str) -> Any:
    import torch
    import transformers

    torch.manual_seed(0)
    with torch.device(device):
        model = build(transformers).eval().to(device)
    for layer in _attentions(model):  # they start at zero, where every query samples alike
        torch.nn.init.normal_(layer.sampling_offsets.weight, std=0.02)
        torch.nn.init.normal_(layer.attention_weights.weight, std=0.02)
    return model


def _attentions(model: Any) -> list[Any]:
    return [layer for layer in model.modules() if hasattr(layer, "sampling_offsets")]


def _run_with(hooks: list[Any], model: Any, inputs: dict[str, Any]) -> None:
    import torch

    with torch.no_grad():
        model(**inputs)
    for hook in hooks:
        hook.remove()


def _calibrate(model: Any, inputs: dict[str, Any]) -> None:
    """Gives each batch norm its input's statistics. Without them a random model overflows float16."""

    def adopt(norm: Any, arguments: Any) -> None:
        norm.running_mean.copy_(arguments[0].mean((0, 2, 3)))
        norm.running_var.copy_(arguments[0].var((0, 2, 3)))

    norms = [layer for layer in model.modules() if hasattr(layer, "running_var")]
    _run_with([norm.register_forward_pre_hook(adopt) for norm in norms], model, inputs)


def _attention_outputs(model: Any, inputs: dict[str, Any]) -> list[Any]:
    outputs: list[Any] = []
    hooks = [x.register_forward_hook(lambda _x, _in, out: outputs.append(out[0])) for x in _attentions(model)]
    _run_with(hooks, model, inputs)
    if not all(output.isfinite().all() for output in outputs):  # a sample at a NaN costs nothing
        raise WrongResultError("the model overflows")
    return outputs


def _prepare(
    build: Build, picture: tuple[int, int], batch: int, device: str
) -> tuple[dict[str, Any], dict[str, Any], str]:
    """Both contenders, their inputs, and a note."""
    import torch

    from perceptops.torch import accelerate

    original = _build(build, device)
    inputs = {"pixel_values": torch.randn(batch, 3, *picture, device=device)}
    if hasattr(original.config, "text_config"):
        inputs["input_ids"] = torch.tensor([_PROMPT] * batch, device=device)
    _calibrate(original, inputs)
    swapped = copy.deepcopy(original)
    if (count := accelerate(swapped)) != len(_attentions(original)):
        raise WrongResultError(f"{count} of {len(_attentions(original))} layers were swapped")
    # With random weights a model's top-k of proposals is all but tied, so one attention is compared.
    ours, theirs = (to_numpy(_attention_outputs(each, inputs)[0]) for each in (swapped, original))
    expect_close("the first attention", ours, theirs, 1e-3)
    note = "{} of {}x{}, {} layers".format(batch, *picture, count)
    return {OURS: swapped, "PyTorch": original}, inputs, note


def _in_float32(build: Build, settings: Settings) -> Row:
    import torch

    models, inputs, note = _prepare(build, _CPU_PICTURE, 1, settings.device)
    with torch.inference_mode():
        calls = {name: partial(each, **inputs) for name, each in models.items()}
        return _timed(calls, settings, note)


def _in_float16(
    build: Build, picture: tuple[int, int], batch: int, compiled: bool, settings: Settings
) -> Row:
    import torch

    models, inputs, note = _prepare(build, picture, batch, settings.device)
    inputs["pixel_values"] = inputs["pixel_values"].half()
    for each in models.values():
        _attention_outputs(each.half(), inputs)
    if compiled:
        torch.compiler.reset()  # An earlier row's shapes would make these dynamic.
        models = {name: torch.compile(each) for name, each in models.items()}
    with torch.no_grad():
        calls = {name: partial(each, **inputs) for name, each in models.items()}
        for name, call in calls.items():
            if any(x.isnan().any() for x in call().values() if torch.is_tensor(x)):
                raise WrongResultError(f"an output of {name}'s model holds a NaN")
        return _timed(calls, settings, note)


def _training(build: Build, picture: tuple[int, int], batch: int, settings: Settings) -> Row:
    import torch

    def step(detector: Any, optimizer: Any) -> None:
        with torch.autocast(settings.device, torch.bfloat16):
            outputs = detector(**inputs)
        (outputs.logits.float().square().mean() + outputs.pred_boxes.float().square().mean()).backward()
        optimizer.step()
        optimizer.zero_grad()

    models, inputs, note = _prepare(build, picture, batch, settings.device)
    calls = {
        name: partial(step, each.train(), torch.optim.AdamW(each.parameters(), 1e-6, fused=True))
        for name, each in models.items()
    }
    row = _timed(calls, settings, note)
    row["megabytes"] = {name: peak_megabytes(call) for name, call in calls.items()}
    return row


def _timed(calls: dict[str, Any], settings: Settings, note: str) -> Row:
    for call in [*calls.values()] * _WARM_UPS:
        call()
    return {"us": in_turns(calls, settings.device, 4 * settings.seconds), "notes": [note]}


def rows(device: str) -> dict[str, Callable[[Settings], Row]]:
    if device == "cpu":
        return {name: partial(_in_float32, build) for name, (build, _) in MODELS.items()}
    served = {
        f"{name}-b{batch}{suffix}": partial(_in_float16, *model, batch, bool(suffix))
        for name, model in MODELS.items()
        for batch in _SERVED_BATCHES.get(name, (1,))
        for suffix in ("", "-compiled")
    }
    return served | {
        f"train/{name}-bf16": partial(_training, *MODELS[f"model/{name}"], batch)
        for name, batch in _TRAINED_BATCH.items()
    }
