"""Checks each operator, then times it against the other libraries that are installed."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from tqdm import tqdm

from perceptops import _native
from perceptops._io.atomic import atomic_path

from . import detectors, eager, gradients, machine, models, onnx_files, operators, rows, suppression, training
from .generators import attention
from .plugins import add_plugin_times
from .report import write_chart
from .results import OURS, Row, Run, Settings, fastest_other, figure
from .tables import tables_of

Measure = Callable[[Settings], Row]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU if there is one")
    parser.add_argument("--rows", default="", metavar="REGEX", help="only the rows whose name matches")
    parser.add_argument(
        "--threads",
        type=int,
        default=len(os.sched_getaffinity(0)),
        help="for every library; default: %(default)s",
    )
    suites = parser.add_mutually_exclusive_group()
    suites.add_argument("--sweep", action="store_true", help="look for cliffs among sizes and distributions")
    suites.add_argument("--pytorch", action="store_true", help="time a training step and whole models")
    suites.add_argument("--onnx", action="store_true", help="time ONNX files before and after `optimize`")
    suites.add_argument("--nms", action="store_true", help="time NMS on whole heads, and as a stand-in")
    parser.add_argument("--alone", action="store_true", help="time the operators without their peers")
    parser.add_argument("--stock", type=Path, help="JSON with the times of our TensorRT plugins and NVIDIA's")
    parser.add_argument(
        "--output", type=Path, default=Path("perceptops-results"), help="default: %(default)s"
    )
    return parser


def _suite(options: argparse.Namespace, device: str) -> tuple[str, dict[str, Measure]]:
    """The name of its files, and its rows."""
    measure = partial(operators.measure, with_peers=not options.alone)
    if options.sweep:
        return f"{device}-sweep", {name: partial(measure, make) for name, make in rows.SWEEP.items()}
    if options.nms:
        return f"{device}-nms", suppression.ROWS
    if options.onnx:
        return f"{device}-onnx", {
            name: partial(onnx_files.measure, export, options.output / f"{name}.onnx")
            for name, export in onnx_files.FILES.items()
        }
    if options.pytorch:
        return f"{device}-pytorch", {
            "train/encoder": partial(training.measure, attention),
            **models.rows(device),
            **detectors.rows(device),
        }
    suite: dict[str, Measure] = {name: partial(measure, make) for name, make in rows.DEPLOYED.items()}
    if device == "cpu":
        suite |= {
            name: partial(operators.measure, make, with_peers=False)
            for name, make in rows.SMALL_CALLS.items()
        }
    else:
        suite |= gradients.ROWS | eager.ROWS
    return device, suite


def _why_no_gpu() -> str:
    if reason := _native.why_no_cuda():
        return reason
    with suppress(ImportError):
        import torch

        if torch.cuda.is_available():
            return ""
    return "the benchmark holds its GPU tensors in PyTorch, and no CUDA build of that is installed"


def _use_threads(threads: int) -> None:
    os.environ["PERCEPTOPS_NUM_THREADS"] = str(threads)
    with suppress(ImportError):
        import torch

        torch.set_num_threads(threads)


def _measured(name: str, measure: Measure, settings: Settings) -> Row:
    try:
        return {"name": name, **measure(settings)}
    except ModuleNotFoundError as error:
        return {"name": name, "notes": [f"{name} did not run: {error.name} is not installed"]}
    except Exception as error:  # the other rows are still worth having
        return {"name": name, "error": f"{type(error).__name__}: {error}"}


def _line(row: Row) -> str:
    if "us" not in row:
        return f"{row['name']:34} {'FAILED ' + row['error'] if 'error' in row else 'skipped'}"
    rival = fastest_other(row)
    return f"{row['name']:34}{figure(row['us'][OURS]):>10} us" + (
        f"{figure(rival[1]):>7}x {rival[0]}" if rival else ""
    )


def main(arguments: list[str] | None = None) -> int:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    parser = _parser()
    options = parser.parse_args(arguments)
    device = options.device or ("cpu" if _why_no_gpu() else "cuda")
    if device == "cuda" and (reason := _why_no_gpu()):
        parser.error(f"--device cuda: {reason}")
    if options.threads < 1:
        parser.error(f"--threads: expected at least 1, got {options.threads}")
    if options.stock and device != "cuda":
        parser.error("--stock: NVIDIA's plugins are compared on the GPU only")
    stem, suite = _suite(options, device)
    settings = Settings(
        device, options.threads, seconds=0.04 if options.sweep else 0.5 if options.pytorch else 0.15
    )
    run: Run = {"device": device, "machine": machine.describe(settings), "rows": []}
    try:
        chosen = [name for name in suite if re.search(options.rows, name)]
        if options.stock:
            add_plugin_times(run, options.stock)  # so that a bad file is found before the wait
        options.output.mkdir(parents=True, exist_ok=True)
    except (re.error, OSError, ValueError) as error:
        parser.error(f"--rows: {error}" if isinstance(error, re.error) else str(error))
    if not chosen:
        parser.error(f"--rows: {options.rows!r} matches none of {', '.join(suite)}")

    _use_threads(options.threads)
    for name in (progress := tqdm(chosen, unit="row", leave=False, disable=None)):
        progress.set_description(name)
        run["rows"].append(_measured(name, suite[name], settings))
        progress.write(_line(run["rows"][-1]))
    if options.stock:
        add_plugin_times(run, options.stock)

    path = options.output / f"{stem}.json"
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(run, indent=1) + "\n")
    print("", *tables_of(run).values(), sep="\n\n", end="\n\n")
    for note in dict.fromkeys(
        note for row in run["rows"] for note in row.get("notes", []) if "did not run" in note
    ):
        print(note)
    print(f"Wrote {path}")
    if find_spec("matplotlib") is None:
        print("No chart: matplotlib is not installed")
    elif write_chart([run], path.with_suffix(".png")):
        print(f"Wrote {path.with_suffix('.png')}")
    return int(any("error" in row for row in run["rows"]))


if __name__ == "__main__":
    sys.exit(main())
