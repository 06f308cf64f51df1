"""`perceptops optimize`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from perceptops.cli._options import Device, ModelArgument


def optimize(
    model: ModelArgument,
    output: Annotated[Path, Argument(help="The ONNX file to write.")],
    inputs: Annotated[
        list[str] | None,
        Argument(help="Sample inputs, as for `perceptops run`. Both files are run on them and compared."),
    ] = None,
    device: Annotated[
        Device,
        Option(
            help="Where the files are compared; auto takes CUDA where ONNX Runtime has it. "
            "With cuda, the copy also gets the rewrites that gain only on a GPU."
        ),
    ] = Device.AUTO,
) -> None:
    """Write a faster copy of an ONNX model, with our attention, NMS and top-k in the place of ONNX's nodes.

    Its inputs, outputs and results stay as they were. External weights are copied to OUTPUT.data.
    """
    from perceptops._runtime.jobs import optimize_file

    print(*optimize_file(model, output, inputs or [], device=device.value), sep="\n")
