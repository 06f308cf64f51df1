"""Says what a detector's outputs are: by the table of exporters, by what is stated, or not at all."""

from collections.abc import Mapping
from dataclasses import replace

from perceptops._detection.head import Head, Layout, Output, Role, Stated, listed
from perceptops._detection.heads.exporters import known_head
from perceptops._detection.heads.rows import describe_rows
from perceptops._detection.heads.separate import describe_separate
from perceptops._io.errors import Unsettled


def row_roles(outputs: Mapping[str, Output]) -> dict[Role, str] | None:
    """The one output that has boxes and scores together, and its prototypes. None if there is no such."""
    # Some YOLO exports give each level's grid, [B,3,H,W,5+C], beside the head.
    heads = {name: output for name, output in outputs.items() if len(output.shape) != 5}
    rows, maps = (
        [name for name, output in heads.items() if len(output.shape) == rank and output.shape[-1] != 4]
        for rank in (3, 4)
    )
    if len(rows) != 1 or len(heads) != 1 + len(maps):
        return None
    return {"rows": rows[0], "prototypes": maps[0]} if len(maps) == 1 else {"rows": rows[0]}


def _by_statement(outputs: Mapping[str, Output], stated: Stated) -> Head:
    layout, roles = stated.layout, row_roles(outputs)
    if layout is Layout.TENSORFLOW:
        raise ValueError(
            f"expected TensorFlow's names, such as detection_boxes, but there is {listed(outputs)}"
        )
    if roles and layout not in (Layout.SEPARATE, Layout.DETR_SOFTMAX) and not stated.scores:
        return describe_rows(outputs, roles, stated)
    if len(outputs) < 2 or (layout and layout.is_yolo):
        raise ValueError(
            "this head is not served: expected one YOLO head, [B,A,5+C] or [B,4+C,A]"
            f"{', or boxes and scores' * (not layout)}, but there is {listed(outputs)}"
        )
    return describe_separate(outputs, stated)


def describe(outputs: Mapping[str, Output], stated: Stated, inputs: Mapping[str, str] | None = None) -> Head:
    """`inputs` holds the types of a model's inputs by name. A saved head has none."""
    try:
        head = known_head(outputs, inputs, stated) or _by_statement(outputs, stated)
    except ValueError as error:
        if (stated.layout or stated.boxes or stated.scores) and (
            known := known_head(outputs, inputs, Stated())
        ):
            cause = f"{listed(outputs)} are the outputs of {known.exporter}, and cannot be read as stated"
            raise Unsettled(cause, "leave out `layout`, `boxes` and `scores`") from error
        raise
    return replace(head, unused=[name for name in outputs if name not in head.outputs.values()])
