"""`perceptops run`."""

import time
import zipfile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from typer import Argument, Option

from perceptops._io.atomic import atomic_path, refuse_to_replace
from perceptops.cli._options import DEFAULT_OUTPUT, Device, ModelArgument

_SHOWN_VALUES = 6


def _save(arrays: dict[str, NDArray[Any]], path: Path) -> None:
    """As numpy.savez, which would take an output named "file" for its own argument."""
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def run(
    model: ModelArgument,
    inputs: Annotated[
        list[str] | None,
        Argument(
            help="A .npz file with arrays named like the inputs, .npy files in their order, or NAME=FILE."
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
) -> None:
    """Run an ONNX model, plugin nodes included, in ONNX Runtime."""
    from perceptops._runtime.session import open_session, read_feeds, run_session, split_argument
    from perceptops.onnx._model import files

    arguments = inputs or []
    output = output or DEFAULT_OUTPUT / f"{model.name}.outputs.npz"
    loaded = files.load(model)
    refuse_to_replace(
        output, [*files.sources_of(loaded), *(split_argument(argument)[1] for argument in arguments)]
    )
    session = open_session(model, loaded, cuda=None if device is Device.AUTO else device is Device.CUDA)
    feeds = read_feeds(session, arguments)
    start = time.perf_counter()
    results = run_session(session, feeds)
    milliseconds = (time.perf_counter() - start) * 1000
    _save(results, output)

    for name, array in results.items():
        values = " ".join(f"{value:.6g}" for value in array.reshape(-1)[:_SHOWN_VALUES].tolist())
        more = " ..." if array.size > _SHOWN_VALUES else ""
        print(f"{name} {array.dtype} [{','.join(map(str, array.shape))}]: {values}{more}")
    print(f"the first run took {milliseconds:.1f} ms on the {session.get_providers()[0]} -> {output}")
