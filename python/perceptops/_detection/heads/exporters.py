"""The exporters that are known by the whole signature of their outputs."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from perceptops._detection.head import BoxUnit, Columns, Head, Layout, Output, Role, Stated, Task
from perceptops._detection.preparation import PRESETS, RF_DETR, TENSORFLOW, Preparation, Preprocess
from perceptops._io.errors import Unsettled

_ANY = ".*"
_: None = None  # An extent of any length.


class Port(NamedTuple):
    name: str  # A regular expression.
    shape: Sequence[int | None]
    is_integer: bool | None = False  # None: either.

    def fits(self, name: str, output: Output) -> bool:
        return (
            re.fullmatch(f"({self.name})(:0)?", name) is not None
            and self.is_integer in (None, output.is_integer)
            and len(output.shape) == len(self.shape)
            and all(
                None in (wanted, output.extent(axis)) or wanted == output.extent(axis)
                for axis, wanted in enumerate(self.shape)
            )
        )


class Exporter(NamedTuple):
    name: str
    ports: Mapping[Role, Port]
    score_threshold: float
    preparation: Preparation | None = None  # None where it differs between the exporter's models.
    optional: Mapping[Role, Port] = {}
    inputs: Sequence[str] = ()  # Beside the picture.
    layout: Layout = Layout.FINISHED
    box_unit: BoxUnit = BoxUnit.PIXELS
    columns: Columns = Columns()
    counts_from_one: bool = False  # Class 0 is the background.


EXPORTERS = (
    Exporter(
        "RT-DETR, D-FINE or DEIM",
        {
            "classes": Port("labels", [_, _], None),
            "boxes": Port("boxes", [_, _, 4]),
            "scores": Port("scores", [_, _]),
        },
        0.5,
        PRESETS[Preprocess.RT_DETR],
        inputs=["orig_target_sizes"],
    ),
    Exporter(
        "RF-DETR",
        {"boxes": Port("dets", [_, _, 4]), "scores": Port("labels", [_, _, _])},
        0.5,
        RF_DETR,
        optional={"masks": Port("masks", [_, _, _, _])},
        layout=Layout.DETR,
        box_unit=BoxUnit.FRACTIONS,
    ),
    Exporter(
        "mmdeploy",
        {"rows": Port("dets", [_, _, 5]), "classes": Port("labels", [_, _], True)},
        0.3,
        columns=Columns(number=None),
    ),
    Exporter(
        "TensorFlow",
        {
            "boxes": Port("detection_boxes", [_, _, 4]),
            "scores": Port("detection_scores", [_, _]),
            "classes": Port("detection_classes", [_, _], None),
        },
        0.5,
        TENSORFLOW,
        optional={"count": Port("num_detections", [_], None)},
        layout=Layout.TENSORFLOW,
        box_unit=BoxUnit.FRACTIONS,
        counts_from_one=True,
    ),
    Exporter(
        "PaddleDetection",
        {"rows": Port(_ANY, [_, 6]), "count": Port(_ANY, [_], True)},
        0.5,
        inputs=["scale_factor"],
        columns=Columns(number=0, score=1, box=2),
    ),
    Exporter(
        "YOLOv7",
        {"rows": Port("output", [_, 7])},
        0.25,
        PRESETS[Preprocess.ULTRALYTICS],
        columns=Columns(image=0, box=1, number=5, score=6),
    ),
    Exporter(
        "torchvision",  # Its outputs often have each other's names.
        {"boxes": Port(_ANY, [_, 4]), "classes": Port(_ANY, [_], True), "scores": Port(_ANY, [_])},
        0.25,
        PRESETS[Preprocess.TORCHVISION],
        optional={"mask_probabilities": Port(_ANY, [_, 1, _, _]), "extras": Port(_ANY, [_, _, 3])},
        counts_from_one=True,
    ),
)


def exporter_named(name: str | None) -> Exporter | None:
    return next((exporter for exporter in EXPORTERS if exporter.name == name), None)


def _roles(exporter: Exporter, outputs: Mapping[str, Output]) -> dict[Role, str] | None:
    roles: dict[Role, str] = {}
    for role, port in {**exporter.ports, **exporter.optional}.items():
        fitting = [name for name, output in outputs.items() if port.fits(name, output)]
        if role == "boxes" and port.name == _ANY:
            fitting = fitting[:1]  # The keypoints' scores come later, and may have the same shape.
        if len(fitting) == 1:
            roles[role] = fitting[0]
        elif role in exporter.ports:
            return None
    return roles


def _head(
    exporter: Exporter, roles: Mapping[Role, str], outputs: Mapping[str, Output], stated: Stated
) -> Head:
    is_detr, has_masks = exporter.layout.is_detr, roles.keys() & {"masks", "mask_probabilities"}
    return Head(
        exporter.layout,
        roles,
        classes=(outputs[roles["scores"]].extent(2) if is_detr else None) or stated.num_classes,
        task=Task.SEGMENT if has_masks else Task.POSE if "extras" in roles else Task.DETECT,
        centered=is_detr or stated.box_format == "center",
        sigmoid=is_detr or stated.sigmoid,
        box_unit=stated.box_unit or exporter.box_unit,
        input_size=stated.input_size,
        columns=exporter.columns,
        exporter=exporter.name,
    )


def known_head(
    outputs: Mapping[str, Output], inputs: Mapping[str, str] | None, stated: Stated
) -> Head | None:
    """By the table, unless the caller says otherwise. `inputs` holds a model's types by name."""
    for exporter in EXPORTERS:
        roles = _roles(exporter, outputs)
        if roles is None or (inputs is not None and not inputs.keys() >= set(exporter.inputs)):
            continue
        head = _head(exporter, roles, outputs, stated)
        if stated.boxes not in (None, head.main) or stated.scores not in (
            None,
            roles.get("scores", head.main),
        ):
            continue
        # Only TensorFlow's own files take bytes. Others borrow its names, and put x first.
        may_borrow = head.layout is Layout.TENSORFLOW and inputs and "uint8" not in inputs.values()
        if may_borrow and not stated.layout:
            raise Unsettled(
                f"cannot tell whether {head.main} has y before x",
                "pass `layout` tensorflow if so, and else `layout` finished",
            )
        agrees = stated.layout in (None, head.layout) or (
            head.layout.is_finished and not may_borrow and stated.layout in (Layout.FINISHED, Layout.YOLOV7)
        )
        if agrees:
            return head
    return None
