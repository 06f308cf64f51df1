"""Appends an NMS node to a raw detector."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from perceptops import _native
from perceptops._detection.decoding.candidates import Candidates, Operand, candidates_of
from perceptops._detection.decoding.finished import after_nms
from perceptops._detection.head import MAP_ROLES, Head, Role, Stated, Task
from perceptops._detection.heads.separate import EXTRAS_OUTPUTS
from perceptops._detection.limits import Limits
from perceptops._detection.models.reading import read_model
from perceptops._io.errors import Unsettled
from perceptops._operators import NODES
from perceptops.onnx._model.builder import Builder, FreshNames
from perceptops.onnx._model.graphs import extents_of, type_name, type_named

_DOMAIN = "TRT"
# As YOLO exporters name them.
_OUTPUTS: dict[Role, str] = {
    "count": "num_dets",
    "boxes": "det_boxes",
    "scores": "det_scores",
    "classes": "det_classes",
    "indices": "det_indices",
}
_FIRST_WITH_GATHER_ELEMENTS = 11


def operand_of(value: ir.Value) -> Operand:
    shape = extents_of(value)
    if shape is None or not value.dtype:
        raise ValueError(f"the model does not state the type and rank of its output {value.name!r}")
    return Operand(value, type_name(value.dtype), shape)


def _widened(builder: Builder, operand: Operand) -> Operand:
    """The corners of a box of halves would be rounded to half a pixel."""
    if operand.dtype == "float32" or "float" not in operand.dtype:
        return operand
    return Operand(builder.cast(operand.value, ir.DataType.FLOAT), "float32", operand.shape)


def _fields(head: Head, candidates: Candidates, limits: Limits) -> dict[str, Any]:
    fields = limits.for_nms(head) | {"sigmoid": candidates.are_logits}
    if head.task is not Task.OBB:
        fields["box_format"] = int(head.centered)
    if limits.background_class is None:
        fields["background_class"] = -1
    return fields


def _own_node(head: Head, candidates: Candidates) -> str:
    if head.task is Task.OBB:
        return "PerceptopsRotatedNMS"
    if candidates.labels:
        return "PerceptopsLabeledNMS"
    return "PerceptopsHeadNMS" if candidates.whole else "PerceptopsNMS"


def _add_node(
    builder: Builder, op_type: str, head: Head, candidates: Candidates, fields: dict[str, Any]
) -> ir.Node:
    inputs = [candidates.boxes.value, candidates.scores.value]
    if op_type == "PerceptopsHeadNMS":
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
        (operand.dtype, [dim if isinstance(dim, int) else nan for dim in operand.shape])
        for operand in (candidates.boxes, candidates.scores, candidates.anchors)
        if operand
    ]
    described = _native.describe("nms_rotated" if head.task is Task.OBB else "nms", fields, operands)
    for value, name, (dtype, shape) in zip(node.outputs, _OUTPUTS.values(), described, strict=False):
        value.name = names.take(name)
        value.dtype = type_named(dtype)
        value.shape = ir.Shape([candidates.scores.shape[0], *(shape[1:] or [1])])


def _kept_extras(builder: Builder, node: ir.Node, head: Head, candidates: Candidates) -> ir.Value:
    """Each detection's extra values, padded with zeros like the rest."""
    count, *_, indices = node.outputs
    batch, kept = extents_of(indices) or [None, None]
    rows = builder.add("Reshape", [indices, builder.integers(0, 0, 1)])
    # GatherND would be shorter, but ONNX Runtime's cannot be replayed from a CUDA graph.
    spread = builder.add("Expand", [rows, builder.integers(1, 1, head.extras)])
    gathered = builder.add("GatherElements", [candidates.extras, spread], axis=1)
    places = builder.constant(np.arange(int(kept or 0), dtype=np.int32)[:, None])
    used = builder.add("Less", [places, builder.add("Reshape", [count, builder.integers(0, 1, 1)])])
    padded = builder.add("Where", [used, gathered, builder.constant(np.zeros((), candidates.scores.dtype))])
    each = head.keypoint_shape or (head.extras,)
    value = builder.add("Reshape", [padded, builder.integers(0, 0, *each)])
    value.name = builder.names.take(EXTRAS_OUTPUTS[head.task])
    value.dtype, value.shape = type_named(candidates.scores.dtype), ir.Shape([batch, kept, *each])
    return value


def finish(
    model: ir.Model, head: Head, limits: Limits, *, is_stored: bool = False, indices: bool = True
) -> tuple[Head, ir.Node]:
    """Puts an NMS node's outputs in the place of those that it reads. Gives their head, and the node.

    A model that `is_stored` keeps its types, and gets stock's node wherever that can do the job.
    """
    graph, own = model.graph, set(model.graph)
    builder = Builder(model, FreshNames(model), "nms")
    by_name = {value.name: value for value in graph.outputs}
    consumed = {role: by_name[name] for role, name in head.outputs.items() if role not in MAP_ROLES}
    operands = {role: operand_of(value) for role, value in consumed.items()}
    if not is_stored:
        operands = {role: _widened(builder, operand) for role, operand in operands.items()}
    candidates = candidates_of(head, operands, builder)
    fields, op_type = _fields(head, candidates, limits), _own_node(head, candidates)
    if is_stored and not (head.task is Task.OBB or candidates.labels or fields["best_class_only"]):
        op_type = "EfficientIdxNMS_TRT" if indices or head.extras else "EfficientNMS_TRT"
    node = _add_node(builder, op_type, head, candidates, fields)
    _declare(node, builder.names, head, candidates, fields)

    added = dict(zip(_OUTPUTS, node.outputs[: None if indices else len(_OUTPUTS) - 1], strict=False))
    if candidates.extras and builder.opset >= _FIRST_WITH_GATHER_ELEMENTS:
        added["extras"] = _kept_extras(builder, node, head, candidates)
    elif candidates.extras and is_stored:
        raise ValueError(
            f"a box's extra values need opset {_FIRST_WITH_GATHER_ELEMENTS}, not {builder.opset}"
        )
    elif candidates.extras:
        added["anchor_extras"] = candidates.extras
        candidates.extras.dtype = ir.DataType.FLOAT
    outputs = [*added.values(), *(value for value in graph.outputs if value not in consumed.values())]
    graph.outputs.clear()
    graph.outputs.extend(outputs)
    for spare in reversed([node for node in graph if node not in own]):  # The chosen node may not need all.
        if not any(value.uses() or value.is_graph_output() for value in spare.outputs):
            graph.remove(spare, safe=True)
    return after_nms(head, {role: str(value.name) for role, value in added.items()}), node


def append_nms(
    model: ir.Model, stated: Stated, limits: Limits, *, indices: bool = False, path: Path | None = None
) -> tuple[Head, str]:
    """Finishes a model that is to be stored. Gives the head that it had, and what was done."""
    outputs = set(model.graph.outputs)
    if any(
        node.op_type in NODES and "NMS" in node.op_type and outputs.intersection(node.outputs)
        for node in model.graph
    ):
        raise ValueError("the model already ends in an NMS node")
    head = read_model(model, path, replace(stated, background_class=limits.background_class)).head
    if head.layout.is_finished:
        cause = f"the model already gives {head}"
        if head.exporter:
            raise ValueError(f"{cause}: it needs no NMS")
        raise Unsettled(cause, "it needs no NMS; if its rows do, pass `layout` deepstream")
    finished, node = finish(model, head, limits, is_stored=True, indices=indices)
    source, gives = (
        [name for role, name in one.outputs.items() if role not in MAP_ROLES] for one in (head, finished)
    )
    return head, f"appended {node.op_type} to {' and '.join(source)}; it gives {', '.join(gives)}"
