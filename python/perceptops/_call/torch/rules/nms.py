"""NMS in torch."""

from math import inf
from typing import Any

import torch

from perceptops._call.torch.rule import Rule, WriteNode

_THRESHOLDS = 3  # the input's position


def _thresholds_to_add(attributes: dict[str, Any], inputs: list[Any]) -> list[float]:
    """Only our own nodes have the later options, and they take their thresholds as an input."""
    *_, thresholds, labels = inputs
    score = attributes["score_threshold"]
    later = labels is not None or score == -inf
    later = later or any(attributes[name] for name in ("best_class_only", "max_per_class", "strict"))
    return [score, attributes["iou_threshold"]] if later and thresholds is None else []


def _export(write_node: WriteNode, attributes: dict[str, Any], inputs: list[Any]) -> list[Any]:
    if values := _thresholds_to_add(attributes, inputs):
        device = inputs[0].device
        inputs[_THRESHOLDS] = torch.cat(
            [torch.full((1,), x, dtype=torch.float32, device=device) for x in values]
        )
    return write_node(attributes, inputs)


def _export_torchscript(
    g: Any, write_node: WriteNode, attributes: dict[str, Any], inputs: list[Any]
) -> list[Any]:
    if values := _thresholds_to_add(attributes, inputs):
        inputs[_THRESHOLDS] = g.op("Constant", value_t=torch.tensor(values, dtype=torch.float32))
    return write_node(attributes, inputs)


RULES = {
    "nms": Rule(
        nodes=(
            "EfficientIdxNMS_TRT",
            "PerceptopsNMS",
            "PerceptopsLabeledNMS",
        ),  # EfficientNMS_TRT has no indices
        export=_export,
        export_torchscript=_export_torchscript,
    ),
    "torchvision_nms": Rule(),
}
