"""The `perceptops` command.

A subcommand is one typer function in a module of its own, registered below. It imports optional packages
inside the function, and raises on failure: `main` reports the cause.
"""

import os
import sys
from collections.abc import Callable

import typer

from perceptops.cli._check_tensorrt import check_tensorrt
from perceptops.cli._convert import convert
from perceptops.cli._demo import demo
from perceptops.cli._detect import detect
from perceptops.cli._doctor import doctor
from perceptops.cli._errors import explain, wants_traceback
from perceptops.cli._inspect import inspect
from perceptops.cli._nms import nms
from perceptops.cli._optimize import optimize
from perceptops.cli._run import run
from perceptops.cli._voxelize import voxelize

__all__ = ["main"]

_COMMANDS: list[Callable[..., None]] = [
    # One line for each subcommand, in the order of --help.
    demo,
    detect,
    voxelize,
    nms,
    check_tensorrt,
    inspect,
    optimize,
    run,
    convert,
    doctor,
]


def _application() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )

    @app.callback()
    def perceptops() -> None:
        """Fast, exact perception operators."""

    for command in _COMMANDS:
        app.command()(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command line and exit: with 0 on success, 1 on failure and 2 on wrong usage."""
    # Otherwise ONNX Runtime reports each session to its makers.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        _application()(arguments, prog_name="perceptops")
    except Exception as error:
        if wants_traceback():
            raise
        print(f"perceptops: error: {explain(error)}", file=sys.stderr)
        raise SystemExit(1) from error
