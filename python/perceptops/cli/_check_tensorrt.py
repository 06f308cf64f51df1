"""`perceptops check-tensorrt`."""

from collections.abc import Sequence
from enum import Enum
from importlib import import_module
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import perceptops.tensorrt
from perceptops import _native
from perceptops.cli._engines.samples import samples

_NAMESPACE = "perceptops"


class Route(str, Enum):
    """In the order that they are tried: a takeover cannot be undone."""

    LIBRARY = "library"
    NAMESPACE = "namespace"
    TAKEOVER = "takeover"


def _verdict(outputs: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]) -> str:
    for i, (got, wanted) in enumerate(zip(outputs, expected, strict=True)):
        close = np.isclose(got, wanted, rtol=1e-4, atol=1e-5) if wanted.dtype.kind == "f" else got == wanted
        if not close.all():
            return f"WRONG: {np.count_nonzero(~close)} of {close.size} values of output {i} are not the CPU's"
    return "right"


def _report(route: Route, node: str, plugin: str, verdict: str) -> bool:
    print(f"{route.value:<11}{node:<36}{plugin:<12}{verdict}", flush=True)
    return (plugin, verdict) == ("perceptops", "right")


def _check(trt: Any, logger: Any, route: Route) -> bool:
    from perceptops.cli._engines.runner import Runner

    try:
        if route is Route.TAKEOVER:
            perceptops.tensorrt.take_over()
        runner = Runner(trt, logger, load=route is not Route.TAKEOVER)
    except RuntimeError as error:
        return _report(route, "(all)", "none", f"FAILED: {error}")
    passed = True
    for sample in samples():
        try:
            outcomes = runner.run(
                sample, runner.build(sample, _NAMESPACE if route is Route.NAMESPACE else "")
            )
            verdicts = (_verdict(outcome.outputs, sample.expected) for outcome in outcomes)
            plugin = "perceptops" if all(outcome.ours_ran for outcome in outcomes) else "ANOTHER"
            row = plugin, next((verdict for verdict in verdicts if verdict != "right"), "right")
        except RuntimeError as error:
            row = "none", f"FAILED: {error}"
        passed &= _report(route, sample.node, *row)
    return passed


def check_tensorrt(
    route: Annotated[Route | None, typer.Option(help="Try only this way of loading our plugins.")] = None,
) -> None:
    """Build and run a TensorRT engine for each operator, and say whose plugin ran and whether it was right.

    NVIDIA's plugins are registered first, as most hosts do. Fails unless ours ran, and rightly, every time.
    """
    try:
        trt = import_module("tensorrt")
    except ModuleNotFoundError as error:
        raise RuntimeError("this needs TensorRT 10 or 11: pip install tensorrt") from error
    if obstacle := _native.why_no_cuda():
        raise RuntimeError(f"this needs a GPU: {obstacle}")
    import_module("onnx")  # so that its absence is reported before the table starts

    logger = trt.Logger(trt.Logger.ERROR)
    trt.init_libnvinfer_plugins(logger, "")
    print(f"TensorRT {trt.__version__}, {perceptops.tensorrt.library_path()}")
    print(f"{'route':<11}{'node':<36}{'plugin':<12}result")
    passed = [_check(trt, logger, each) for each in Route if route in (None, each)]
    if not all(passed):
        raise typer.Exit(1)
