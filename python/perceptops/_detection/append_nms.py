"""Appends an NMS node to a raw detector."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from perceptops import _native
from perceptops._detection.candidates import Candidates, candidates_of
from perceptops._detection.describe import EXTRAS_OUTPUTS, describe
from perceptops._detection.head import Head, Layout, Stated, Task
from perceptops._detection.makers import notes_of
from perceptops._detection.selection import Limits
from perceptops._detection.signatures import outputs_of, picture_input
from perceptops._io.errors import Unsettled
from perceptops._operators import NODES
from perceptops.onnx._model.builder import Builder, FreshNames
from perceptops.onnx._model.graphs import extents_of, type_name, type_named

_DOMAIN = "TRT"
# As YOLO exporters name them.
_OUTPUTS = ("num_dets", "det_boxes", "det_scores", "det_classes", "det_indices")
_NO_OVERLAP = 2.0  # No IoU reaches this, which leaves a threshold and a top-k.
_FIRST_WITH_BATCHED_GATHER = 12


def _describe(model: ir.Model, path: Path | None, stated: Stated) -> Head:
    outputs = set(model.graph.outputs)
    if any(
        node.op_type in NODES and "NMS" in node.op_type and outputs.intersection(node.outputs)
        for node in model.graph
    ):
        raise ValueError("the model already ends in an NMS node")
    picture = picture_input(model.graph)
    stated = (
        Stated(input_size=picture and picture.size)
        .over(stated)
        .over(notes_of(model.metadata_props, path).stated)
    )
    head = describe(outputs_of(model), stated)
    if head.layout is Layout.FINISHED:
        raise Unsettled(
            f"the model already gives {head}", "it needs no NMS; if its rows do, pass `layout` deepstream"
        )
    return head


def _fields(head: Head, candidates: Candidates, limits: Limits) -> dict[str, Any]:
    if head.layout.is_detr:
        best_only = head.layout is Layout.DETR_SOFTMAX or limits.best_class_only
        limits = replace(limits, iou_threshold=_NO_OVERLAP, best_class_only=best_only)
    fields = limits.for_nms(head) | {"sigmoid": candidates.are_logits}
    if head.task is not Task.OBB:
        fields["box_format"] = int(head.centered)
    if limits.background_class is None:
        fields["background_class"] = -1
    return fields


def _node_for(head: Head, candidates: Candidates, fields: dict[str, Any], indices: bool) -> str:
    """Stock's node wherever it can do the job, so that the model runs without perceptops too."""
    if head.task is Task.OBB:
        return "PerceptopsRotatedNMS"
    if candidates.labels:
        return "PerceptopsLabeledNMS"
    if fields["best_class_only"]:
        return "PerceptopsHeadNMS" if candidates.whole else "PerceptopsNMS"
    return "EfficientIdxNMS_TRT" if indices or head.extras else "EfficientNMS_TRT"


def _add_node(
    builder: Builder, op_type: str, head: Head, candidates: Candidates, fields: dict[str, Any]
) -> ir.Node:
    inputs = [candidates.boxes.value, candidates.scores.value]
    if op_type == "PerceptopsHeadNMS" and candidates.whole:
        inputs = [candidates.whole]
        fields = fields | {"num_classes": head.classes or 0, "channels_last": not head.channels_first}
    elif candidates.labels:
        inputs.append(candidates.labels)
    if op_type.startswith("Perceptops") and head.task is not Task.OBB:
        inputs.append(
            builder.constant(np.array([fields["score_threshold"], fields["iou_threshold"]], np.float32))
        )
    if candidates.anchors:
        inputs.append(candidates.anchors.value)
    served = NODES[op_type]
    attributes = {
        spec.name: spec.choices.index(value)
        if spec.choices
        else float(value)
        if spec.kind == "float"
        else int(value)
        for spec in served.attributes
        if (value := fields.get(spec.field or "")) is not None and (value or not spec.added)
    }
    node = builder.node(_DOMAIN, op_type, inputs, len(served.outputs), plugin_version="1", **attributes)
    node.name = builder.names.take("nms")
    return node


def _declare(
    node: ir.Node, names: FreshNames, head: Head, candidates: Candidates, fields: dict[str, Any]
) -> None:
    """The operator's own rules refuse now what a runtime would refuse later."""
    # NaN stands for an unknown extent.
    operands: list[tuple[str, Sequence[float]] | None] = [
        (type_name(operand.dtype), [dim if isinstance(dim, int) else nan for dim in operand.shape])
        for operand in (candidates.boxes, candidates.scores, candidates.anchors)
        if operand
    ]
    described = _native.describe("nms_rotated" if head.task is Task.OBB else "nms", fields, operands)
    for value, name, (dtype, shape) in zip(node.outputs, _OUTPUTS, described, strict=False):
        value.name = names.take(name)
        value.dtype = type_named(dtype)
        value.shape = ir.Shape([candidates.scores.shape[0], *(shape[1:] or [1])])


def _kept_extras(
    builder: Builder, node: ir.Node, head: Head, extras: ir.Value, dtype: ir.DataType
) -> ir.Value:
    """Each detection's extra values, padded with zeros like the rest."""
    if builder.opset < _FIRST_WITH_BATCHED_GATHER:
        raise ValueError(
            f"a box's extra values need opset {_FIRST_WITH_BATCHED_GATHER}, and the model has {builder.opset}"
        )
    count, *_, indices = node.outputs
    batch, kept = extents_of(indices) or [None, None]
    rows = builder.add("Reshape", [builder.cast(indices, ir.DataType.INT64), builder.integers(0, 0, 1)])
    places = builder.constant(np.arange(int(kept or 0), dtype=np.int32)[:, None])
    used = builder.add("Less", [places, builder.add("Reshape", [count, builder.integers(0, 1, 1)])])
    gathered = builder.add("GatherND", [extras, rows], batch_dims=1)
    padded = builder.add("Where", [used, gathered, builder.constant(np.zeros((), dtype.numpy()))])
    each = head.keypoint_shape or (head.extras,)
    value = builder.add("Reshape", [padded, builder.integers(0, 0, *each)])
    value.name = builder.names.take(EXTRAS_OUTPUTS[head.task])
    value.dtype, value.shape = dtype, ir.Shape([batch, kept, *each])
    return value


def append_nms(
    model: ir.Model, stated: Stated, limits: Limits, *, indices: bool = False, path: Path | None = None
) -> tuple[Head, str]:
    """Puts the node's outputs in the place of those that it reads. Gives their head, and what it did."""
    graph, own = model.graph, set(model.graph)
    head = _describe(model, path, stated)
    builder = Builder(model, FreshNames(model), "nms")
    consumed = {
        role: value for role, name in head.outputs.items() for value in graph.outputs if value.name == name
    }
    consumed.pop("prototypes", None)
    candidates = candidates_of(head, consumed, builder)
    fields = _fields(head, candidates, limits)
    op_type = _node_for(head, candidates, fields, indices)
    node = _add_node(builder, op_type, head, candidates, fields)
    _declare(node, builder.names, head, candidates, fields)

    added = list(node.outputs[: None if indices else len(_OUTPUTS) - 1])
    if candidates.extras:
        added.append(_kept_extras(builder, node, head, candidates.extras, candidates.scores.dtype))
    outputs = [*added, *(value for value in graph.outputs if value not in consumed.values())]
    graph.outputs.clear()
    graph.outputs.extend(outputs)
    for spare in reversed(
        [node for node in graph if node not in own]
    ):  # Those that the chosen node needs not.
        if not any(value.uses() or value.is_graph_output() for value in spare.outputs):
            graph.remove(spare, safe=True)
    source = " and ".join(str(value.name) for value in consumed.values())
    gives = ", ".join(str(value.name) for value in added)
    return head, f"appended {op_type} to {source}; it gives {gives}"
