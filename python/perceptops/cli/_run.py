"""`perceptops run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from perceptops.cli._options import (
    DEFAULT_OUTPUT,
    ColumnsOption,
    DecimalMarkOption,
    Device,
    FieldsOption,
    ModelArgument,
    SkipLinesOption,
)


def run(
    model: ModelArgument,
    inputs: Annotated[
        list[str] | None,
        Argument(
            help="A .npz file with arrays named like the inputs, .npy files in their order, a LiDAR scan, "
            "or NAME=FILE."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help=f"The .npz file for the outputs. Default: {DEFAULT_OUTPUT}/MODEL.outputs.npz.",
        ),
    ] = None,
    device: Annotated[Device, Option(help="auto takes CUDA where ONNX Runtime has it.")] = Device.AUTO,
    columns: ColumnsOption = None,
    fields: FieldsOption = "",
    skip_lines: SkipLinesOption = None,
    decimal_mark: DecimalMarkOption = None,
) -> None:
    """Run an ONNX model, plugin nodes included, in ONNX Runtime."""
    from perceptops._runtime.jobs import run_file

    output = output or DEFAULT_OUTPUT / f"{model.name}.outputs.npz"
    options = {"columns": columns, "fields": fields, "skip_lines": skip_lines, "decimal_mark": decimal_mark}
    print(*run_file(model, inputs or [], output, device=device.value, cloud_options=options), sep="\n")
