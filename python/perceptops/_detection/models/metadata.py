"""What Ultralytics, YOLOv5 and RF-DETR write into a model's file."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import onnx_ir as ir

from perceptops._detection.head import MOST_FINISHED, BoxFormat, BoxUnit, Layout, Output, Size, Stated, Task
from perceptops._detection.heads.describe import row_roles
from perceptops._detection.heads.rows import are_anchors
from perceptops._detection.limits import Limits
from perceptops._detection.preparation import PRESETS, RF_DETR, Fit, Preparation, Preprocess, Resample
from perceptops._io.errors import Unsettled

_SOURCE = "the model's metadata"
_LABELLED_WIDTH = 6
_MASK_COEFFICIENTS = 32
_YOLOV5_SIZE = (640, 640)


class Notes(NamedTuple):
    """What a model's makers wrote down."""

    stated: Stated = Stated()
    names: Mapping[int, str] = {}
    preparation: Preparation | None = None
    limits: Limits | None = None
    batches: bool = True  # An input of any batch size means what it says.


@contextmanager
def understanding(source: object) -> Iterator[None]:
    try:
        yield
    except Unsettled:
        raise
    except (ValueError, TypeError, SyntaxError, LookupError, AttributeError) as error:
        raise ValueError(f"{source} cannot be understood ({type(error).__name__}: {error})") from error


def names_by_number(names: Any) -> dict[int, str]:
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {int(number): str(name) for number, name in pairs}


def _entry(model: ir.Model, key: str, default: Any = None) -> Any:
    return ast.literal_eval(model.metadata_props[key]) if key in model.metadata_props else default


def _is_rt_detr(model: ir.Model, rows: Output | None, classes: int) -> bool:
    if head := model.metadata_props.get("head"):
        return head == "RTDETRDecoder"
    if rows and (rows.extent(1) == 4 + classes or rows.extent(2) not in (None, _LABELLED_WIDTH, 4 + classes)):
        return False
    # Before 8.4 there is only the model's name, which the data set's path follows, and the graph.
    named = re.match(r"Ultralytics (.*?) model", model.metadata_props.get("description", ""))
    name = named[1].lower().replace("-", "") if named else ""
    samples = any(re.search("GridSample|Deformable", node.op_type) for node in model.graph)
    return "rtdetr" in name or ("yolo" not in name and samples)


def _ultralytics_rows(model: ir.Model, rows: Output, stated: Stated, size: Size | None) -> Stated:
    count, width, classes = rows.extent(1), rows.extent(2), stated.num_classes or 0
    is_finished = _entry(model, "end2end") or _entry(model, "args", {}).get("nms")
    if stated.box_unit is BoxUnit.FRACTIONS:
        # Since 8.4 RT-DETR chooses each query's class itself. With two classes both forms have six columns.
        chooses = "head" in model.metadata_props or len(rows.spans_along(2)) > 2
        if width is not None and classes != 2:
            chooses = width == _LABELLED_WIDTH
        return replace(
            stated, layout=Layout.FINISHED if chooses else Layout.DETR, box_format=BoxFormat.CENTER
        )
    if is_finished:
        return replace(stated, layout=Layout.FINISHED)
    if width == _LABELLED_WIDTH and (count or 0) <= MOST_FINISHED and not are_anchors(count, size):
        return replace(stated, layout=Layout.FINISHED)  # YOLOv10, from before `end2end` was written.
    if width == _LABELLED_WIDTH:
        return stated  # Another program has changed the head.
    lies_last = width is not None and are_anchors(count, size) and not are_anchors(width, size)
    return replace(stated, layout=Layout.YOLOV8, channels_first=not lies_last)


def _of_ultralytics(model: ir.Model, outputs: Mapping[str, Output], fixed: Size | None) -> Notes:
    names, sides, keypoints = (
        names_by_number(_entry(model, "names", {})),
        _entry(model, "imgsz"),
        _entry(model, "kpt_shape"),
    )
    size = (sides, sides) if isinstance(sides, int) else (int(sides[-1]), int(sides[0])) if sides else None
    rows = outputs[roles["rows"]] if (roles := row_roles(outputs)) else None
    is_rt_detr = _is_rt_detr(model, rows, len(names))
    stated = Stated(
        task=Task(model.metadata_props["task"]),
        num_classes=len(names) or None,
        keypoint_shape=(int(keypoints[0]), int(keypoints[1])) if keypoints else None,
        box_unit=BoxUnit.FRACTIONS if is_rt_detr else BoxUnit.PIXELS,
        exporter="Ultralytics",
    )
    if rows:
        stated = _ultralytics_rows(model, rows, stated, fixed or size)
    how = replace(PRESETS[Preprocess.ULTRALYTICS], source=_SOURCE, size=size, stride=_entry(model, "stride"))
    how = replace(how, fit=Fit.STRETCH, stride=None, clips=False) if is_rt_detr else how
    # With nms=True the loop over the batch is unrolled, whatever the input declares.
    batches = not _entry(model, "args", {}).get("nms")
    return Notes(stated, names, how, Limits(0.25, 0.7, 300, best_class_only=True), batches)


def _of_yolov5(model: ir.Model, outputs: Mapping[str, Output]) -> Notes:
    names = names_by_number(_entry(model, "names"))
    stated = Stated(num_classes=len(names) or None, box_unit=BoxUnit.PIXELS, exporter="YOLOv5")
    if roles := row_roles(outputs):
        # YOLOv9 writes the same two entries, and the head of YOLOv8.
        rows = outputs[roles["rows"]]
        is_first = rows.extent(1) in (4 + len(names), 4 + len(names) + _MASK_COEFFICIENTS)
        stated = replace(stated, layout=Layout.YOLOV8 if is_first else Layout.YOLOV5, channels_first=is_first)
    how = replace(
        PRESETS[Preprocess.ULTRALYTICS], source=_SOURCE, size=_YOLOV5_SIZE, stride=_entry(model, "stride")
    )
    return Notes(stated, names, how, Limits(0.25, 0.45, 1000, best_class_only=True))


def _of_rf_detr(notes: Mapping[str, Any], outputs: Mapping[str, Output]) -> Notes:
    stated = Stated(box_unit=BoxUnit.FRACTIONS, exporter="RF-DETR")
    if (roles := notes["outputs"])["pred_boxes"] in outputs:
        stated = replace(stated, layout=Layout.DETR, boxes=roles["pred_boxes"], scores=roles["pred_logits"])
    scale = float(notes.get("pixel_scale", 1 / 255))
    how = replace(
        RF_DETR,
        source=_SOURCE,
        size=(int(notes["input_shape"][3]), int(notes["input_shape"][2])),
        mean=tuple(float(mean) / scale for mean in notes["means"]),
        std=tuple(float(std) / scale for std in notes["stds"]),
        swap_channels=notes.get("channel_order") == "BGR",
        resample=Resample.PILLOW if notes.get("resize_antialias") else Resample.OPENCV,
    )
    names = names_by_number(notes.get("class_id_to_name") or notes.get("class_names", {}))
    return Notes(stated, names, how, Limits(0.5, max_output_boxes=notes.get("num_select") or None))


def notes_in(model: ir.Model, outputs: Mapping[str, Output], fixed: Size | None) -> Notes | None:
    """`fixed` is the size of the model's input, unless it takes any."""
    metadata = model.metadata_props
    task = metadata.get("task")
    if task and task not in {known.value for known in Task} and metadata.keys() >= {"names", "imgsz"}:
        raise ValueError(f"the model's task is {task}, which gives no boxes")
    with understanding(_SOURCE):
        if "rfdetr_inference" in metadata:
            return _of_rf_detr(json.loads(metadata["rfdetr_inference"]), outputs)
        if task in {known.value for known in Task}:
            return _of_ultralytics(model, outputs, fixed)
        return _of_yolov5(model, outputs) if metadata.keys() >= {"names", "stride"} else None
