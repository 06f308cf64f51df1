"""What a model's makers wrote down: Ultralytics' metadata in it, and transformers' configs beside it."""

import ast
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from perceptops._detection.head import Layout, Size, Stated, Task
from perceptops._detection.preparation import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    PRESETS,
    Fit,
    Preparation,
    Preprocess,
)
from perceptops._io.errors import Unsettled
from perceptops._io.text import read_text

_SOFTMAX_TYPES = ("detr", "table-transformer", "yolos")
_NO_LIMIT = 2**31


class Notes(NamedTuple):
    stated: Stated = Stated()
    names: Mapping[int, str] = {}
    preparation: Preparation | None = None
    is_ultralytics: bool = False


@contextmanager
def _reading(source: object) -> Iterator[None]:
    try:
        yield
    except Unsettled:
        raise
    except (ValueError, TypeError, SyntaxError, LookupError, AttributeError) as error:
        raise ValueError(f"{source} cannot be understood ({type(error).__name__}: {error})") from error


def _names(names: Any) -> dict[int, str]:
    return {
        int(index): str(name)
        for index, name in (names.items() if isinstance(names, dict) else enumerate(names))
    }


def _of_metadata(metadata: Mapping[str, str]) -> Notes:
    """YOLOv5 writes only `stride` and `names`; its successors write a `task` too."""

    def entry(key: str, default: Any = None) -> Any:
        return ast.literal_eval(metadata[key]) if key in metadata else default

    names, task = _names(entry("names", {})), metadata.get("task")
    if task and task not in {known.value for known in Task}:
        raise Unsettled(f"the model's task is {task}, which gives no boxes", "pass a detector")
    is_rt_detr = "rtdetr" in (metadata.get("head", "") + metadata.get("description", "")).lower().replace(
        "-", ""
    )
    finished = entry("end2end") or entry("args", {}).get("nms")
    sides = entry("imgsz")
    size = (sides, sides) if isinstance(sides, int) else (int(sides[-1]), int(sides[0])) if sides else None
    keypoints = entry("kpt_shape")
    stated = Stated(
        layout=Layout.FINISHED if finished else None,
        task=Task(task) if task else None,
        keypoint_shape=(int(keypoints[0]), int(keypoints[1])) if keypoints else None,
        centered=is_rt_detr,
        named_classes=len(names) or None,
    )
    preparation = replace(
        PRESETS[Preprocess.ULTRALYTICS], source="the model's metadata", size=size, stride=entry("stride")
    )
    if is_rt_detr:
        preparation = replace(preparation, fit=Fit.STRETCH, clips=False)
    return Notes(stated, names, preparation, is_ultralytics=True)


def _beside(model: Path, name: str) -> Path | None:
    """A hub's repository keeps its models in onnx/, below its configs."""
    folders = [model.parent, *([model.absolute().parent.parent] * (model.absolute().parent.name == "onnx"))]
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def notes_of(metadata: Mapping[str, str], model: Path | None) -> Notes:
    has_task = metadata.get("task") in {known.value for known in Task}
    if has_task or ("names" in metadata and metadata.keys() & {"stride", "task", "imgsz"}):
        with _reading("the model's metadata"):
            return _of_metadata(metadata)
    if not (path := model and _beside(model, "config.json")):
        return Notes()
    with _reading(path):
        config = json.loads(read_text(path))
        if not isinstance(config, dict) or "model_type" not in config:
            return Notes()  # Another program's.
        layout = Layout.DETR_SOFTMAX if config["model_type"] in _SOFTMAX_TYPES else Layout.DETR
        return Notes(Stated(detr_layout=layout), _names(config.get("id2label", {})))


def _fit(config: dict[str, Any]) -> tuple[Fit, Size]:
    size = config["size"]
    if not isinstance(size, dict):
        return Fit.EDGES, (int(size), int(config.get("max_size") or _NO_LIMIT))
    if size.get("shortest_edge"):
        return Fit.EDGES, (int(size["shortest_edge"]), int(size.get("longest_edge") or _NO_LIMIT))
    if size.get("max_height"):
        return Fit.CORNER, (int(size["max_width"]), int(size["max_height"]))
    return Fit.STRETCH, (int(size["width"]), int(size["height"]))


def preparation_beside(model: Path) -> Preparation | None:
    """From a preprocessor_config.json of transformers."""
    if not (path := _beside(model, "preprocessor_config.json")):
        return None
    with _reading(path):
        config = json.loads(read_text(path), parse_constant=int)  # That refuses NaN and Infinity.
        if config.get("do_center_crop") or not config.get("do_resize", True):
            raise Unsettled(
                f"{path} crops pictures or leaves their size, which is not served", "pass `preset`"
            )
        normalizes = config.get("do_normalize", True)
        return Preparation(
            str(path),
            *_fit(config),
            padding=None,
            scale=float(config.get("rescale_factor", 1 / 255)) if config.get("do_rescale", True) else 1.0,
            mean=tuple(map(float, config.get("image_mean") or IMAGENET_MEAN)) if normalizes else (0.0,),
            std=tuple(map(float, config.get("image_std") or IMAGENET_STD)) if normalizes else (1.0,),
            resample=Image.Resampling(int(config.get("resample", Image.Resampling.BILINEAR))),
        )
