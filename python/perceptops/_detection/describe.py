"""Says what a detector's outputs are: from what is stated, or from what allows only one reading."""

import re
from dataclasses import replace

import numpy as np

from perceptops._detection import columns
from perceptops._detection.boxes import NO_CORNERS, are_corners, are_fractions
from perceptops._detection.head import Head, Layout, Origin, Output, Role, Stated, Task
from perceptops._detection.rows import MOST_FINISHED, describe_rows
from perceptops._io.errors import Unsettled

# The outputs that `convert --nms` gives a box's extra values.
EXTRAS_OUTPUTS = {Task.SEGMENT: "det_mask_coefficients", Task.POSE: "det_keypoints"}
_MANY_ANCHORS = 100
_ROTATED_WIDTH = 5


def listed(outputs: dict[str, Output]) -> str:
    return "; ".join(
        f"{name} [{','.join(str(extent or '?') for extent in output.shape)}]"
        for name, output in outputs.items()
    )


def _choose(outputs: dict[str, Output], role: str, named: str | None, fitting: list[str], usual: str) -> str:
    if named is not None:
        if named not in outputs:
            raise Unsettled(f"no output is called {named}", f"`{role}` takes one of {listed(outputs)}")
        return named
    if role in outputs:
        return role
    if len(fitting) > 1:
        fitting = [name for name in fitting if re.search(usual, name.lower())]
    if len(fitting) != 1:
        raise Unsettled(
            f"cannot tell which output holds the {role}", f"pass `{role}` NAME, of {listed(outputs)}"
        )
    return fitting[0]


def _separate_roles(outputs: dict[str, Output], stated: Stated) -> dict[Role, str]:
    floats = {name: output.shape for name, output in outputs.items() if not output.is_integer}
    fitting = [
        name
        for name, shape in floats.items()
        if len(shape) >= 2 and name != stated.scores and (shape[-1] == 4 or name == "det_boxes")
    ]
    boxes = _choose(outputs, "boxes", stated.boxes, fitting, "box")
    rank = len(outputs[boxes].shape)
    fitting = [
        name for name, shape in floats.items() if name != boxes and min(rank, 3) - 1 <= len(shape) <= 3
    ]
    roles: dict[Role, str] = {
        "boxes": boxes,
        "scores": _choose(outputs, "scores", stated.scores, fitting, "scor|logit"),
    }
    scores = outputs[roles["scores"]]
    has_one_score = len(scores.shape) < min(rank, 3) or scores.shape[-1] == 1
    for name, output in outputs.items():
        if name in roles.values():
            continue
        if name == "anchors" and output.values is not None:
            roles["anchors"] = name
        elif not has_one_score:
            continue
        elif re.search("^num_|count", name.lower()):
            roles["count"] = name
        elif re.search("class|label", name.lower()):
            roles["classes"] = name
        elif name in EXTRAS_OUTPUTS.values():
            roles["extras"] = name
        elif len(output.shape) == 4 and EXTRAS_OUTPUTS[Task.SEGMENT] in outputs:
            roles["prototypes"] = name
    return roles


def _labelled(outputs: dict[str, Output], head: Head, stated: Stated) -> Head:
    """Separate boxes, scores and classes, as an NMS node or DeepStream's exporters give them."""
    roles, boxes = head.outputs, outputs[head.outputs["boxes"]]
    # Saved rows may be anything, but a model that gives few, or a number that varies, has chosen them.
    chosen = "count" in roles or (bool(boxes.spans) and (boxes.extent(-2) or 0) <= MOST_FINISHED)
    head = replace(
        head,
        layout=stated.layout
        if stated.layout and stated.layout.is_labelled
        else Layout.FINISHED
        if chosen
        else Layout.DEEPSTREAM,
        classes=stated.named_classes,
        centered=stated.centered and "count" not in roles,  # An NMS node gives corners.
    )
    if boxes.shape[-1] == _ROTATED_WIDTH:
        return replace(head, task=Task.OBB, extras=1, centered=True)
    if roles.get("extras") == EXTRAS_OUTPUTS[Task.SEGMENT]:
        return replace(head, task=Task.SEGMENT, extras=outputs[roles["extras"]].extent(-1) or 0)
    if "extras" in roles:
        count, each = (outputs[roles["extras"]].extent(axis) or 0 for axis in (-2, -1))
        return replace(head, task=Task.POSE, extras=count * each, keypoint_shape=(count, each))
    return head


def _detr_layout(logits: Output, stated: Stated) -> Layout:
    """Most queries find nothing: a softmax then favours the last class, and a sigmoid none."""
    if stated.sigmoid or stated.detr_layout:
        return Layout.DETR if stated.sigmoid else stated.detr_layout or Layout.DETR
    if logits.values is not None and logits.values.size:
        last = (logits.values.argmax(axis=-1) == logits.values.shape[-1] - 1).mean() > 1 / 2
        if last != ((logits.values.max(axis=-1) < 0).mean() > 1 / 2):
            return Layout.DETR_SOFTMAX if last else Layout.DETR
    raise Unsettled(
        "cannot tell whether this DETR's logits are for a sigmoid or a softmax",
        "pass `layout` detr, or for DETR itself and YOLOS `layout` detr-softmax",
    )


def _lies_classes_first(boxes: Output, scores: Output) -> bool:
    if len(scores.shape) != 3 or len(boxes.shape) < 3:
        return False
    anchors, (_, first, second) = boxes.shape[1], scores.shape
    # Where only the boxes' count and the scores' last extent vary, those are the anchors.
    varying = isinstance(first, int) and not isinstance(second, int) and not isinstance(anchors, int)
    return varying or (first != anchors and second is not None and second == anchors)


def _doubts(head: Head, boxes: Output, scores: Output, stated: Stated) -> list[str]:
    """Separate outputs are taken as the caller says, but what speaks against that is told."""
    doubts = []
    if scores.values is not None and not head.sigmoid and not columns.are_probabilities(scores.values).all():
        doubts.append("with scores outside 0 to 1 (for logits pass `sigmoid`)")
    if boxes.values is not None and not (head.outputs.keys() & {"anchors", "count"} or head.centered):
        if boxes.values.shape[-1:] == (4,) and boxes.values.any() and not are_corners(boxes.values):
            doubts.append(NO_CORNERS)
    elif any(span.origin is Origin.LAYER for span in boxes.spans_along(-1)):
        doubts.append(f"with boxes from {Origin.LAYER.value}, which may be offsets from anchors")
    by_class = scores.values is not None and scores.values.ndim == 3 and not head.sigmoid
    if scores.values is not None and by_class and stated.background_class is None:
        values = scores.values.swapaxes(1, 2) if head.channels_first else scores.values
        if values.shape[2] > 1 and values[..., 0].size >= _MANY_ANCHORS:
            # A class that is likely at most anchors drowns the real detections.
            likely = np.flatnonzero((values > 0.5).mean(axis=(0, 1)) > 0.75)
            if len(likely) == 1:
                doubts.append(f"class {likely[0]} seems to be background (`background_class` {likely[0]})")
    return doubts


def _describe_separate(outputs: dict[str, Output], stated: Stated) -> Head:
    roles = _separate_roles(outputs, stated)
    boxes, scores = outputs[roles["boxes"]], outputs[roles["scores"]]
    first = _lies_classes_first(boxes, scores)
    head = Head(
        Layout.SEPARATE,
        roles,
        classes=scores.extent(1 if first else 2) if len(scores.shape) > 2 else None,
        channels_first=first,
        centered=stated.centered,
        sigmoid=stated.sigmoid,
        fractions=boxes.values is not None
        and "anchors" not in roles
        and are_fractions(boxes.values[..., :4]),
        input_size=stated.input_size,
    )
    if "classes" in roles:
        head = _labelled(outputs, head, stated)
        return replace(head, doubts=_doubts(head, boxes, scores, stated))
    if stated.layout and stated.layout.is_labelled:
        raise ValueError(f"no output holds a {stated.layout.value} head's classes, of {listed(outputs)}")
    layout = stated.layout
    named_as_detr = (roles["boxes"], roles["scores"]) == ("pred_boxes", "logits")
    if layout is None and named_as_detr and not (stated.centered and stated.sigmoid):
        layout = _detr_layout(scores, stated)
    if layout and layout.is_detr:
        softmax = layout is Layout.DETR_SOFTMAX
        classes = head.classes and head.classes - softmax
        pixels = boxes.values is not None and boxes.values.any() and not head.fractions
        return replace(
            head, layout=layout, classes=classes, centered=True, sigmoid=not softmax, fractions=not pixels
        )
    from_layer = any(span.origin is Origin.LAYER for span in scores.spans_along(-1))
    if (from_layer or "logit" in roles["scores"].lower()) and not (stated.sigmoid or layout):
        raise Unsettled(
            f"the output {roles['scores']} seems to hold logits",
            "pass `sigmoid`, or for the DETR family `layout` detr, or insist with `layout` separate",
        )
    return replace(head, doubts=_doubts(head, boxes, scores, stated))


def describe(outputs: dict[str, Output], stated: Stated, *, needs_size: bool = False) -> Head:
    """`needs_size` refuses rows that do not show the size of the model's input, unless that is stated."""
    # Some YOLO exports give each level's grid, [B,3,H,W,5+C], beside the head.
    heads = {name: output for name, output in outputs.items() if len(output.shape) != 5}
    rows = [name for name, output in heads.items() if len(output.shape) == 3 and output.shape[-1] != 4]
    maps = [name for name, output in heads.items() if len(output.shape) == 4 and output.shape[-1] != 4]
    wants_rows = stated.layout is not None and stated.layout.is_yolo
    may_be_rows = stated.layout is None or wants_rows or stated.layout.is_labelled
    if (
        may_be_rows
        and len(rows) == 1
        and len(heads) == 1 + len(maps) <= 2
        and not (stated.boxes or stated.scores)
    ):
        roles: dict[Role, str] = {"rows": rows[0], "prototypes": maps[0]} if maps else {"rows": rows[0]}
        return describe_rows(outputs, roles, stated, needs_size)
    if len(heads) < 2 or wants_rows:
        raise ValueError(
            f"expected one YOLO head, [B,A,5+C] or [B,4+C,A]{', or boxes and scores' * (not wants_rows)}, "
            f"but there is {listed(outputs)}"
        )
    return _describe_separate(heads, stated)
