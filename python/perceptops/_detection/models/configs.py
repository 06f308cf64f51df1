"""What transformers, PaddleDetection and mmdeploy write beside a model's file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from PIL import Image

from perceptops._detection.head import BoxUnit, Layout, Output, Stated
from perceptops._detection.limits import Limits
from perceptops._detection.models.metadata import Notes, names_by_number, understanding
from perceptops._detection.preparation import IMAGENET_MEAN, IMAGENET_STD, Fit, Preparation, Resample
from perceptops._io.errors import Unsettled
from perceptops._io.text import read_text

# By transformers' model type: the layout, and how many detections it keeps, if not one for each query.
_TYPES: dict[str, tuple[Layout, int | None]] = {
    **dict.fromkeys(("detr", "table-transformer", "yolos"), (Layout.DETR_SOFTMAX, None)),
    **dict.fromkeys(
        ("conditional_detr", "dab-detr", "deformable_detr", "deta", "lw_detr"), (Layout.DETR, 100)
    ),
    **dict.fromkeys(("d_fine", "deimv2", "rf_detr", "rt_detr", "rt_detr_v2"), (Layout.DETR, None)),
}
_NO_LIMIT = 2**31
_YOLOS_PATCH = 16
_OPENCV_LINEAR = (1, "bilinear")
# These steps of a pipeline change no pixel.
_PLUMBING = (
    "LoadImageFromFile",
    "LoadAnnotations",
    "DefaultFormatBundle",
    "ImageToTensor",
    "Collect",
    "Permute",
)


def _beside(model: Path, name: str) -> Path | None:
    """A hub's repository keeps its models in onnx/, below its configs."""
    folders = [model.parent, *([model.absolute().parent.parent] * (model.absolute().parent.name == "onnx"))]
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def _load(path: Path) -> Any:
    if path.suffix == ".json":
        return json.loads(read_text(path), parse_constant=int)  # That refuses NaN and Infinity.
    try:
        return yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise ValueError(error) from error


def notes_beside(model: Path, outputs: Mapping[str, Output], inputs: Mapping[str, str]) -> Notes:
    if "scale_factor" in inputs and (path := _beside(model, "infer_cfg.yml")):
        with understanding(path):
            config = _load(path)
            limits = Limits(float(config.get("draw_threshold", 0.5)), max_output_boxes=None)
            return Notes(names=names_by_number(config.get("label_list", [])), limits=limits)
    if not (path := _beside(model, "config.json")):
        return Notes()
    with understanding(path):
        config = _load(path)
        if not isinstance(config, dict) or "model_type" not in config:
            return Notes()  # It is another program's.
        notes = Notes(names=names_by_number(config.get("id2label", {})))
        is_raw = outputs.keys() >= {"logits", "pred_boxes"}
        if config["model_type"] not in _TYPES or not (is_raw or "det_boxes" in outputs):
            return notes
        layout, most = _TYPES[config["model_type"]]
        stated = Stated(layout if is_raw else None, box_unit=BoxUnit.FRACTIONS, exporter="transformers")
        return notes._replace(
            stated=stated, limits=Limits(0.5, max_output_boxes=most or config.get("num_queries"))
        )


def _of_processor(path: Path, config: Mapping[str, Any]) -> Preparation:
    if config.get("do_center_crop") or not config.get("do_resize", True):
        raise Unsettled(f"{path} crops pictures or leaves their size, which is not served", "pass `preset`")
    kind = str(config.get("image_processor_type") or config.get("feature_extractor_type"))
    scale = float(config.get("rescale_factor", 1 / 255)) if config.get("do_rescale", True) else 1.0
    mean, std = (0.0,), (1 / scale,)
    how = Preparation(str(path), Fit.STRETCH, fill=None, mean=mean, std=std)
    if config.get("do_normalize", not kind.startswith("RTDetr")):
        how = replace(
            how,
            mean=tuple(float(value) / scale for value in config.get("image_mean") or ()) or IMAGENET_MEAN,
            std=tuple(float(value) / scale for value in config.get("image_std") or ()) or IMAGENET_STD,
        )
    if (resample := Image.Resampling(int(config.get("resample", 2)))) is not Image.Resampling.BILINEAR:
        how = replace(how, resample=resample)
    elif not kind.startswith("RfDetr"):  # That one does not smooth, which is OpenCV's way.
        how = replace(how, resample=Resample.PILLOW)
    size = config["size"]
    if not isinstance(size, dict):
        size = {"shortest_edge": size, "longest_edge": config.get("max_size")}
    if size.get("shortest_edge"):
        edges = int(size["shortest_edge"]), int(size.get("longest_edge") or _NO_LIMIT)
        return replace(how, edges=edges, multiple=_YOLOS_PATCH if kind.startswith("Yolos") else 1)
    if size.get("max_height"):
        return replace(how, fit=Fit.CORNER, size=(int(size["max_width"]), int(size["max_height"])))
    return replace(how, size=(int(size["width"]), int(size["height"])))


def _resized(how: Preparation, step: Mapping[str, Any]) -> Preparation:
    sides = step.get("size") or step.get("scale") or step["target_size"]
    height, width = map(int, (sides, sides) if isinstance(sides, int) else sides)
    if step.get("interp", step.get("interpolation", 1)) not in _OPENCV_LINEAR:
        how = replace(how, source=f"{how.source}, but bilinearly where that names another filter")
    if step["type"] == "LetterResize":
        return replace(how, fit=Fit.CENTER, size=(width, height), edges=None, fill=114)
    if step.get("keep_ratio"):
        return replace(how, fit=Fit.CORNER, edges=(min(height, width), max(height, width)), rounds=True)
    return replace(how, size=(width, height))


def _padded(how: Preparation, step: Mapping[str, Any], is_normalized: bool) -> Preparation:
    fill = step.get("pad_val", step.get("fill_value", 0))
    fill = fill.get("img", 0) if isinstance(fill, dict) else fill
    if how.fit is not Fit.CENTER:
        how = replace(how, fill=None if is_normalized else int(fill[0] if isinstance(fill, list) else fill))
    if sides := step.get("size") or (step.get("pad_to_square") and how.edges and [how.edges[1]] * 2):
        return how.with_size((int(sides[1]), int(sides[0])))
    stride = int(step.get("size_divisor") or step.get("stride") or 1)
    return replace(how, stride=stride) if how.edges else how


def _of_steps(path: Path, steps: Sequence[Mapping[str, Any]], *, reads_bgr: bool) -> Preparation:
    """A pipeline of PaddleDetection, or of mmdeploy, which reads BGR."""
    how, is_normalized = (
        Preparation(str(path), Fit.STRETCH, fill=None, swap_channels=reads_bgr, std=(1.0,)),
        False,
    )
    for step in steps:
        if step["type"] in ("Resize", "LetterResize"):
            how = _resized(how, step)
        elif step["type"] in ("Pad", "PadStride"):
            how = _padded(how, step, is_normalized)
        elif step["type"] in ("Normalize", "NormalizeImage"):
            scale = 255.0 if step.get("is_scale", not reads_bgr) else 1.0
            mean, std = (step["mean"], step["std"]) if step.get("norm_type") != "none" else ([0], [1])
            mean, std = (tuple(float(value) * scale for value in values) for values in (mean, std))
            how = replace(how, mean=mean, std=std, swap_channels=reads_bgr and not step.get("to_rgb", True))
            is_normalized = True
        elif step["type"] not in _PLUMBING:
            raise Unsettled(
                f"{path} has the step {step['type']}, which is not served", "pass `fit`, `mean` and `std`"
            )
    return how


def preparation_beside(model: Path, exporter: str | None) -> Preparation | None:
    names = {"PaddleDetection": "infer_cfg.yml", "mmdeploy": "pipeline.json"}
    if not (path := _beside(model, names.get(exporter or "", "preprocessor_config.json"))):
        return None
    with understanding(path):
        config = _load(path)
        if exporter == "PaddleDetection":
            return _of_steps(path, config["Preprocess"], reads_bgr=False)
        if exporter == "mmdeploy":
            return _of_steps(path, config["pipeline"]["tasks"][0]["transforms"], reads_bgr=True)
        return _of_processor(path, config)
