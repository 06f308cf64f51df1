"""`perceptops optimize`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from perceptops._io.atomic import atomic_path
from perceptops.cli._options import Device, ModelArgument

_TIMED_SECONDS = 2.0


def optimize(
    model: ModelArgument,
    output: Annotated[Path, Argument(help="The ONNX file to write.")],
    inputs: Annotated[
        list[str] | None,
        Argument(help="Sample inputs, as for `perceptops run`. Both files are run on them and compared."),
    ] = None,
    device: Annotated[
        Device, Option(help="Where the files are compared. auto takes CUDA where ONNX Runtime has it.")
    ] = Device.AUTO,
) -> None:
    """Write a faster copy of an ONNX model, with our attention, NMS and top-k in the place of ONNX's nodes.

    Its inputs, outputs and results stay as they were. External weights are copied to OUTPUT.data.
    """
    from perceptops._runtime.session import split_argument
    from perceptops.onnx._model import files
    from perceptops.onnx._optimize import optimize_in_place

    loaded = files.load(model)
    files.refuse_to_save_over_inputs(loaded, output, [split_argument(one)[1] for one in inputs or []])
    report = optimize_in_place(loaded)
    with atomic_path(output) as scratch:
        files.save(loaded, scratch)
        compared = _compare(model, scratch, inputs, device) if inputs else []
    print(report, *compared, f"wrote {output}", sep="\n")


def _compare(original: Path, optimized: Path, inputs: list[str], device: Device) -> list[str]:
    from perceptops._runtime.comparison import describe_difference, time_sessions
    from perceptops._runtime.session import open_session, read_feeds, run_session
    from perceptops.onnx._model import files

    cuda = None if device is Device.AUTO else device is Device.CUDA
    new = open_session(optimized, files.load(optimized), cuda=cuda, takes_turns=True)
    feeds = read_feeds(new, inputs)
    results, provider = run_session(new, feeds), new.get_providers()[0]
    try:
        old = open_session(original, files.load(original), cuda=cuda, takes_turns=True)
        wanted = run_session(old, feeds)
    except RuntimeError as error:  # As with the float64 grids that some exporters write.
        (after,) = time_sessions([new], feeds, _TIMED_SECONDS)
        return [f"nothing to compare with: {error}", f"{after * 1e3:.3f} ms after, on the {provider}"]
    before, after = time_sessions([old, new], feeds, _TIMED_SECONDS)
    times = f"{before * 1e3:.3f} ms before, {after * 1e3:.3f} ms after"
    return [
        *(f"{name}: {describe_difference(wanted[name], results[name])}" for name in results),
        f"{times} ({before / after:.2f}x), on the {provider}",
    ]
