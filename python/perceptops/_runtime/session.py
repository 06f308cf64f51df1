"""Runs a model in ONNX Runtime, on arrays from a user's files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime
from numpy.typing import NDArray

from perceptops._io.arrays import read_arrays
from perceptops.onnx._model import files
from perceptops.onnx._model.graphs import inline_functions
from perceptops.onnx._model.plugins import is_served, served_plugins_of
from perceptops.onnx._passes.declared_types import mend_types
from perceptops.onnxruntime import library_path

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_LOG_ONLY_FATAL = 4  # An error comes back as an exception too.
_NUMPY_NAMES = {"tensor(float)": "float32", "tensor(double)": "float64"}


@contextmanager
def _reporting(action: str) -> Iterator[None]:
    """The runtime's errors have no common base but Exception."""
    try:
        yield
    except Exception as error:
        raise RuntimeError(f"ONNX Runtime cannot {action}: {str(error).strip()}") from error


def open_session(model: Path, loaded: ir.Model, *, cuda: bool | None, takes_turns: bool = False) -> Any:
    """`loaded` is the file's model, which is changed as the runtime needs it.

    With `cuda` None, the CUDA provider is used if it works. The threads of a session that `takes_turns` with
    another stop spinning when a run ends, or they would slow the other's run.
    """
    inlined = inline_functions(loaded, is_served)
    mended = mend_types(loaded)
    domains = {plugin.node.domain for plugin in served_plugins_of(loaded) if not plugin.in_served_domain}
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL
    options.add_session_config_entry("perceptops.extra_domains", ",".join(domains))
    if takes_turns:
        options.add_session_config_entry("session.force_spinning_stop", "1")
    options.register_custom_ops_library(library_path())
    offered = cuda is not False and _CUDA in onnxruntime.get_available_providers()
    if offered and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()  # CUDA and cuDNN from pip are not on the loader's path.
    with TemporaryDirectory() as scratch:
        source = model
        if inlined or mended:
            source = Path(scratch, model.name)
            files.save(loaded, source)
        with _reporting(f"load {model}"):
            session = onnxruntime.InferenceSession(source, options, [_CUDA, _CPU] if offered else [_CPU])
    if cuda and _CUDA not in session.get_providers():
        raise RuntimeError(
            "--device cuda needs a GPU, and the package onnxruntime-gpu in place of onnxruntime"
        )
    return session


def split_argument(argument: str) -> tuple[str | None, Path]:
    """FILE or NAME=FILE. A file may have an equals sign in its own name."""
    name, sign, file = argument.partition("=")
    return (name, Path(file)) if sign and not Path(argument).exists() else (None, Path(argument))


def read_feeds(session: Any, arguments: Sequence[str]) -> dict[str, NDArray[Any]]:
    """Arrays go to the inputs of their names, and lone arrays of other names to the rest, in order."""
    required = [port.name for port in session.get_inputs()]
    ports = {port.name: port for port in (*session.get_inputs(), *session.get_overridable_initializers())}
    wanted = f"the model takes {'; '.join(_describe(ports[name]) for name in required) or 'no input'}"
    feeds: dict[str, NDArray[Any]] = {}
    unnamed: list[NDArray[Any]] = []
    for name, path in map(split_argument, arguments):
        try:
            arrays = read_arrays(path)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        if name is not None:
            if len(arrays) > 1 and name not in arrays:
                raise ValueError(f"{path} holds {', '.join(arrays)}, and nothing named {name}")
            arrays = {name: arrays.get(name, next(iter(arrays.values())))}
        elif len(arrays) == 1 and not arrays.keys() & ports.keys():
            unnamed += arrays.values()
            continue
        for key, array in arrays.items():
            if key not in ports:
                raise ValueError(f"{path}: no input is named {key}: {wanted}")
            if key in feeds:
                raise ValueError(f"{path}: the input {key} is given twice")
            feeds[key] = array
    unfed = [name for name in required if name not in feeds]
    if len(unnamed) > len(unfed):
        raise ValueError(f"there are more arrays than inputs: {wanted}")
    if len(unnamed) < len(unfed):
        raise ValueError(f"no array is given for {', '.join(unfed[len(unnamed) :])}: {wanted}")
    feeds.update(zip(unfed, unnamed, strict=True))
    return {name: _converted(array, ports[name]) for name, array in feeds.items()}


def run_session(session: Any, feeds: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    for port in session.get_outputs():
        _dtype_of(port)
    with _reporting("run the model"):
        arrays = session.run(None, feeds)
    return {port.name: array for port, array in zip(session.get_outputs(), arrays, strict=True)}


def _type_name(port: Any) -> str:
    return _NUMPY_NAMES.get(port.type) or str(port.type).removeprefix("tensor(").removesuffix(")")


def _describe(port: Any) -> str:
    return (
        f"{port.name} {_type_name(port)} [{','.join('?' if dim is None else str(dim) for dim in port.shape)}]"
    )


def _dtype_of(port: Any) -> np.dtype[Any]:
    name = _type_name(port)
    if name != "bool" and not hasattr(np, name):
        raise ValueError(f"{port.name} is a {port.type}, which a NumPy file cannot hold")
    return np.dtype(name)


def _converted(array: NDArray[Any], port: Any) -> NDArray[Any]:
    """Numbers may be rounded to a narrower float, but none may overflow or lose a fraction."""
    dtype = _dtype_of(port)
    if array.dtype.kind in "biuf":
        with np.errstate(over="ignore", invalid="ignore"):
            converted = array.astype(dtype, copy=False)
        if (np.isfinite(converted) == np.isfinite(array) if dtype.kind == "f" else converted == array).all():
            return converted
    raise ValueError(f"the input {_describe(port)} cannot hold the {array.dtype} values given")
