"""What the commands do with model files. Each function gives the lines to print."""

import time
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from perceptops._io.atomic import atomic_path, refuse_to_replace
from perceptops._runtime.comparison import compare_files
from perceptops._runtime.feeds import read_feeds, split_argument
from perceptops._runtime.session import open_session, run_session
from perceptops.onnx._convert import convert_in_place
from perceptops.onnx._model import files
from perceptops.onnx._optimize import optimize_in_place

_SHOWN_VALUES = 6
_USES_CUDA = {"auto": None, "cpu": False, "cuda": True}


def optimize_file(source: Path, output: Path, samples: Sequence[str], *, device: str) -> list[str]:
    """With samples, which are arguments as for `run_file`, both files are run before the copy is kept."""
    model = files.load(source)
    files.refuse_to_lose_files(model, output, _paths_in(samples))
    report = optimize_in_place(model, device="cuda" if device == "cuda" else "cpu")
    with atomic_path(output) as scratch:
        files.save(model, scratch)
        compared = compare_files(source, scratch, samples, cuda=_USES_CUDA[device]) if samples else []
    return [str(report), *compared, f"wrote {output}"]


def convert_file(
    source: Path,
    output: Path,
    *,
    topk: bool,
    namespace: bool,
    edit: Callable[[ir.Model], Iterable[str]] | None = None,
) -> list[str]:
    """`edit` makes a change of the caller's own, in place and first, and gives the lines on it."""
    model = files.load(source)
    files.refuse_to_lose_files(model, output)
    lines = list(edit(model)) if edit else []
    report = convert_in_place(model, topk=topk, namespace=namespace)
    if topk or namespace or report.mended or report.rewritten:
        lines.append(str(report))
    with atomic_path(output) as scratch:
        files.save(model, scratch)
    return [*lines, f"wrote {output}"]


def run_file(
    source: Path, inputs: Sequence[str], output: Path, *, device: str, cloud_options: Mapping[str, Any]
) -> list[str]:
    """`inputs` are FILE or NAME=FILE, and a scan among them is read with `read_cloud`'s options."""
    model = files.load(source)
    refuse_to_replace(output, [*files.sources_of(model), *_paths_in(inputs)])
    session = open_session(model, cuda=_USES_CUDA[device], is_as_loaded=True)
    feeds, lines = read_feeds(session, inputs, cloud_options)
    start = time.perf_counter()
    results = run_session(session, feeds)
    milliseconds = (time.perf_counter() - start) * 1000
    # As numpy.savez, which would take an output named "file" for its own argument.
    with atomic_path(output) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in results.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)

    for name, array in results.items():
        values = " ".join(f"{value:.6g}" for value in array.reshape(-1)[:_SHOWN_VALUES].tolist())
        more = " ..." if array.size > _SHOWN_VALUES else ""
        lines.append(f"{name} {array.dtype} [{','.join(map(str, array.shape))}]: {values}{more}")
    return [
        *lines,
        f"the first run took {milliseconds:.1f} ms on the {session.get_providers()[0]} -> {output}",
    ]


def _paths_in(arguments: Sequence[str]) -> list[Path]:
    return [split_argument(argument)[1] for argument in arguments]
