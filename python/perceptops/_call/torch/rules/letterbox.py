"""Letterbox's export. Its node takes one tensor of pictures."""

from typing import Any

from perceptops._call.torch.rule import Rule, WriteNode


def _export(write_node: WriteNode, attributes: dict[str, Any], inputs: list[Any]) -> list[Any]:
    if len(inputs) > 2:
        raise ValueError(
            "letterbox: cannot export a list of pictures to ONNX: stack them, or call letterbox for each"
        )
    return write_node(attributes, inputs)


RULES = {
    "letterbox": Rule(
        nodes=("PerceptopsLetterbox",),
        export=_export,
        export_torchscript=lambda _graph, *call: _export(*call),
    )
}
