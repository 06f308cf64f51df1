"""Turns an exception into the sentence that the user reads."""

import os
import re

from perceptops._io.errors import Unsettled

_EXTRA_OF_MODULE = {
    "av": "video",
    "laspy": "clouds",
    "lazrs": "clouds",
    "lzf": "clouds",
    "onnx": "onnx",
    "onnx_ir": "onnx",
    "onnxruntime": "onnx",
    "pyarrow": "clouds",
    "sympy": "onnx",
    "torch": "torch",
    "yaml": "onnx",
}


def wants_traceback() -> bool:
    return bool(os.environ.get("PERCEPTOPS_TRACEBACK"))


def with_flags(text: str) -> str:
    """Spells each `argument_name` as its flag, --argument-name."""
    return re.sub(r"`(\w+)`", lambda name: "--" + name[1].replace("_", "-"), text)


def explain(error: Exception) -> str:
    if isinstance(error, Unsettled):
        return f"{error.cause}: {with_flags(error.remedy)}"
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        extra = _EXTRA_OF_MODULE.get(error.name)
        wanted = f"'perceptops[{extra}]'" if extra else error.name
        return f"this needs the package {error.name}: pip install {wanted}"
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | TypeError | RuntimeError | OSError | ImportError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}"
