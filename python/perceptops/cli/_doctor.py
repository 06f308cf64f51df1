"""`perceptops doctor`."""

import os
import platform
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import typer

import perceptops
from perceptops import _native
from perceptops._call import tensor
from perceptops.cli._errors import explain


class _AbsentError(RuntimeError):
    """Not a fault: the machine or the installation lacks something optional."""


def _try_operator(place: Callable[[Any], Any]) -> None:
    found = perceptops.topk(place(np.array([1, 3, 2], np.float32)), 2)
    if (indices := np.asarray(found.indices).tolist()) != [1, 2]:
        raise RuntimeError(f"top-k gave the indices {indices} instead of [1, 2]")


def _cpu() -> str:
    _try_operator(np.asarray)
    return f"{platform.machine()}, {len(os.sched_getaffinity(0))} CPUs"


def _cuda() -> str:
    if obstacle := _native.why_no_cuda():
        raise _AbsentError(
            f"{obstacle}. It takes an NVIDIA GPU (sm_75 or later) with its driver, and a build made by ./run "
            "on that machine or by pip with nvcc on PATH"
        )
    _try_operator(tensor.from_numpy)
    return "an operator ran on GPU 0"


def _library(host: str) -> str:
    try:
        return str(getattr(perceptops, host).library_path())
    except FileNotFoundError as error:
        raise _AbsentError(str(error)) from error


def _onnxruntime() -> str:
    library = _library("onnxruntime")
    runtime = import_module("onnxruntime")
    runtime.SessionOptions().register_custom_ops_library(library)
    has_cuda = "CUDAExecutionProvider" in runtime.get_available_providers()
    cuda = "it has the CUDA provider" if has_cuda else "for its CUDA provider: pip install onnxruntime-gpu"
    return f"{runtime.__version__} loads {library}; {cuda}"


def _tensorrt() -> str:
    library = _library("tensorrt")
    version = import_module("tensorrt").__version__
    if obstacle := _native.why_no_cuda():
        raise _AbsentError(f"{version} is installed, but {obstacle}")
    return f"{version} and {library} are here; `perceptops check-tensorrt` builds engines with them"


def _torch() -> str:
    torch = import_module("torch")
    _try_operator(torch.from_numpy)
    return f"{torch.__version__}, {'with' if torch.cuda.is_available() else 'without'} a GPU"


def _cloud_readers() -> str:
    for module in ("laspy", "lazrs", "lzf", "pyarrow"):
        import_module(module)
    return "voxelize reads them, Feather and compressed PCD"


def _video() -> str:
    return f"detect reads it, with PyAV {import_module('av').__version__}"


def _onnx() -> str:
    return f"inspect, run and convert read them, with onnx {import_module('onnx').__version__}"


_CHECKS = {
    "CPU": _cpu,
    "CUDA": _cuda,
    "ONNX Runtime": _onnxruntime,
    "TensorRT": _tensorrt,
    "PyTorch": _torch,
    "LAS and LAZ": _cloud_readers,
    "ONNX files": _onnx,
    "Video": _video,
}


def doctor() -> None:
    """Say which devices and hosts work, and how to get the rest.

    Fails only if something is there and does not work.
    """
    print(f"perceptops {perceptops.__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    verdicts = set()
    for name, check in _CHECKS.items():
        try:
            verdict, detail = "ok", check()
        except (_AbsentError, ModuleNotFoundError) as error:
            verdict, detail = "absent", explain(error)
        except Exception as error:
            verdict, detail = "BROKEN", explain(error)
        verdicts.add(verdict)
        print(f"{name:<15}{verdict:<8}{detail}", flush=True)
    if "BROKEN" in verdicts:
        raise typer.Exit(1)
