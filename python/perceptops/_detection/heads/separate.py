"""Describes a head that gives its boxes in one output and their scores in another."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from perceptops._detection.boxes import are_corners, are_probabilities
from perceptops._detection.head import (
    MOST_FINISHED,
    BoxUnit,
    Head,
    Layout,
    Origin,
    Output,
    Role,
    Stated,
    Task,
    listed,
)
from perceptops._io.errors import Unsettled

# The outputs that `convert --nms` gives a box's extra values.
EXTRAS_OUTPUTS = {Task.SEGMENT: "det_mask_coefficients", Task.POSE: "det_keypoints"}
_MANY_ANCHORS = 100
_ROTATED_WIDTH = 5

Outputs = Mapping[str, Output]


def _choose(outputs: Outputs, role: str, named: str | None, fitting: list[str], usual: str) -> str:
    if not fitting:
        raise ValueError(f"this head is not served: no output can hold the {role}, of {listed(outputs)}")
    choices = listed({name: outputs[name] for name in fitting})
    if named is not None and named not in fitting:
        cause = (
            f"the output {named} cannot hold the {role}"
            if named in outputs
            else f"no output is called {named}"
        )
        raise Unsettled(cause, f"`{role}` takes one of {choices}")
    if named is not None or role in fitting:
        return named or role
    if len(fitting) > 1:
        fitting = [name for name in fitting if re.search(usual, name.lower())]
    if len(fitting) != 1:
        raise Unsettled(f"cannot tell which output holds the {role}", f"pass `{role}` NAME, of {choices}")
    return fitting[0]


def _main_roles(outputs: Outputs, stated: Stated) -> dict[Role, str]:
    # A saved file may hold whole numbers under the operator's own names.
    real = {
        name: output.shape
        for name, output in outputs.items()
        if not output.is_integer or (output.values is not None and name in ("boxes", "scores"))
    }
    fitting = [
        name
        for name, shape in real.items()
        if 2 <= len(shape) <= 4 and name != stated.scores and (shape[-1] == 4 or name == "det_boxes")
    ]
    fitting += (
        [stated.boxes]
        if stated.boxes in real and stated.boxes and not outputs[stated.boxes].extent(-1)
        else []
    )
    levels = {outputs[name].extent(1) for name in fitting if name != "anchors"} - {None}
    if len(levels) > 2 and not stated.boxes:
        raise ValueError(f"this head is not served: it has an output for each level, {listed(outputs)}")
    boxes = _choose(outputs, "boxes", stated.boxes, fitting, "box")
    least = min(len(outputs[boxes].shape), 3) - 1
    fitting = [name for name, shape in real.items() if name != boxes and least <= len(shape) <= 3]
    return {"boxes": boxes, "scores": _choose(outputs, "scores", stated.scores, fitting, "scor|logit")}


def _further_roles(outputs: Outputs, main: Mapping[Role, str]) -> dict[Role, str]:
    boxes, scores = outputs[main["boxes"]], outputs[main["scores"]]
    rank = min(len(boxes.shape), 3)
    others = {name: output for name, output in outputs.items() if name not in main.values()}
    roles: dict[Role, str] = {}
    if "anchors" in others and others["anchors"].values is not None:
        roles["anchors"] = "anchors"
    if len(scores.shape) >= rank and scores.shape[-1] != 1:
        return roles
    named, integers = [], []
    for name, output in others.items():
        one_a_box = len(output.shape) == rank - 1 or (len(output.shape) == rank and output.shape[-1] == 1)
        if re.search("^num|count", name.lower()) and len(output.shape) < 3:
            roles["count"] = name
        elif name in EXTRAS_OUTPUTS.values():
            roles["extras"] = name
        elif len(output.shape) == 4 and EXTRAS_OUTPUTS[Task.SEGMENT] in outputs:
            roles["prototypes"] = name
        elif re.search("class|label", name.lower()) and (
            one_a_box or (output.shape and not output.extent(-1))
        ):
            named.append(name)
        elif output.is_integer and one_a_box and not re.search("ind|idx", name.lower()):
            integers.append(name)
    if len(numbers := named or integers) > 1:
        raise ValueError(f"this head is not served: any of {', '.join(numbers)} may hold the classes")
    return roles | {"classes": numbers[0]} if numbers else roles


def _labelled(outputs: Outputs, head: Head, stated: Stated) -> Head:
    """Separate boxes, scores and classes, as an NMS node or DeepStream's exporters give them."""
    roles, boxes = head.outputs, outputs[head.outputs["boxes"]]
    # Saved rows may be anything, but a model that gives few, or a number that varies, has chosen them.
    chosen = "count" in roles or (boxes.values is None and (boxes.extent(-2) or 0) <= MOST_FINISHED)
    layout = Layout.FINISHED if chosen else Layout.DEEPSTREAM
    head = replace(
        head,
        layout=stated.layout if stated.layout and stated.layout.is_labelled else layout,
        classes=stated.num_classes,
        centered=head.centered and "count" not in roles,  # An NMS node gives corners.
    )
    if boxes.shape[-1] == _ROTATED_WIDTH:
        return replace(head, task=Task.OBB, centered=True)
    if roles.get("extras") == EXTRAS_OUTPUTS[Task.SEGMENT]:
        return replace(head, task=Task.SEGMENT, extras=outputs[roles["extras"]].extent(-1) or 0)
    return replace(head, task=Task.POSE) if "extras" in roles else head


def _detr(outputs: Outputs, head: Head, layout: Layout, stated: Stated) -> Head:
    softmax = layout is Layout.DETR_SOFTMAX
    masks = [name for name in ("pred_masks", "masks") if name in outputs and len(outputs[name].shape) == 4]
    return replace(
        head,
        layout=layout,
        outputs={**head.outputs, "masks": masks[0]} if masks else head.outputs,
        task=Task.SEGMENT if masks else Task.DETECT,
        classes=head.classes and head.classes - softmax,
        centered=True,
        sigmoid=not softmax and not outputs[head.outputs["scores"]].comes_from(Origin.SIGMOID),
        box_unit=stated.box_unit or BoxUnit.FRACTIONS,
    )


def _lies_classes_first(boxes: Output, scores: Output) -> bool:
    if len(scores.shape) != 3 or len(boxes.shape) < 3:
        return False
    anchors, (_, first, second) = boxes.shape[1], scores.shape
    # Where only the boxes' count and the scores' last extent vary, those are the anchors.
    varying = isinstance(first, int) and not isinstance(second, int) and not isinstance(anchors, int)
    return varying or (first != anchors and second is not None and second == anchors)


def _expect_plain(head: Head, boxes: Output, scores: Output, stated: Stated) -> None:
    """Refuses what the graph or the names show to be no boxes and probabilities."""
    name = head.outputs["scores"]
    if boxes.comes_from(Origin.LAYER):
        raise Unsettled(
            f"{head.main} comes from {Origin.LAYER.value}, and offsets from anchors are not served",
            "if they are boxes, insist with `layout` separate",
        )
    if (scores.comes_from(Origin.LAYER) or "logit" in name.lower()) and not stated.sigmoid:
        raise Unsettled(
            f"the output {name} seems to hold logits",
            "pass `sigmoid`, or for the DETR family `layout` detr, or insist with `layout` separate",
        )
    if scores.comes_from(Origin.SOFTMAX) and stated.background_class is None:
        raise Unsettled(
            f"{name} comes from a Softmax, so one of its classes is the background",
            "pass `background_class`, or insist with `layout` separate",
        )


def _doubts(head: Head, boxes: Output, scores: Output, stated: Stated) -> list[str]:
    """Saved arrays are taken as the operator takes them, but what speaks against that is told."""
    if boxes.values is None or scores.values is None:
        return []
    doubts = []
    if not head.sigmoid and not are_probabilities(scores.values).all():
        doubts.append("with scores outside 0 to 1 (for logits pass `sigmoid`)")
    if not (head.outputs.keys() & {"anchors", "count"} or head.centered or are_corners(boxes.values)):
        doubts.append(
            "with boxes that end before they start (for centres and sizes pass `box_format` center)"
        )
    if scores.values.ndim == 3 and not head.sigmoid and stated.background_class is None:
        values = scores.values.swapaxes(1, 2) if head.channels_first else scores.values
        if values.shape[2] > 1 and values[..., 0].size >= _MANY_ANCHORS:
            # A class that is likely at most anchors drowns the real detections.
            likely = np.flatnonzero((values > 0.5).mean(axis=(0, 1)) > 0.75)
            if len(likely) == 1:
                doubts.append(f"class {likely[0]} seems to be background (`background_class` {likely[0]})")
    return doubts


def describe_separate(outputs: Outputs, stated: Stated) -> Head:
    roles = _main_roles(outputs, stated)
    roles |= _further_roles(outputs, roles)
    boxes, scores, layout = outputs[roles["boxes"]], outputs[roles["scores"]], stated.layout
    first = _lies_classes_first(boxes, scores)
    has_classes = len(scores.shape) >= min(len(boxes.shape), 3)
    head = Head(
        Layout.SEPARATE,
        roles,
        classes=(scores.extent(1 if first else -1) or stated.num_classes) if has_classes else 1,
        channels_first=first,
        centered=stated.box_format == "center",
        sigmoid=stated.sigmoid,
        box_unit=stated.box_unit,
        input_size=stated.input_size,
        exporter=stated.exporter,
    )
    if roles.keys() & {"classes", "count"}:
        head = _labelled(outputs, head, stated)
    elif layout and layout.is_labelled:
        raise ValueError(f"no output holds a {layout.value} head's classes, of {listed(outputs)}")
    elif layout and layout.is_detr:
        return _detr(outputs, head, layout, stated)
    elif not layout:
        if (roles["boxes"], roles["scores"]) == ("pred_boxes", "logits") and not (
            head.centered and head.sigmoid
        ):
            if stated.sigmoid:
                return _detr(outputs, head, Layout.DETR, stated)
            raise Unsettled(
                "cannot tell whether this DETR's logits are for a sigmoid or a softmax",
                "pass `layout` detr, or for DETR itself and YOLOS `layout` detr-softmax",
            )
        _expect_plain(head, boxes, scores, stated)
    return replace(head, doubts=_doubts(head, boxes, scores, stated))
