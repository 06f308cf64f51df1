"""Opens and runs a model in ONNX Runtime."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime
from numpy.typing import NDArray

from perceptops._io.atomic import scratch_folder
from perceptops.onnx._model import files
from perceptops.onnx._model.plugins import plugins_of
from perceptops.onnx._passes import run_passes
from perceptops.onnx._passes.declared_types import MendTypes
from perceptops.onnxruntime import library_path

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_LOG_ONLY_FATAL = 4  # An error comes back as an exception too.
# Idle threads spin this long: past the next frame's letterbox, but not while a picture is decoded or drawn.
_SPIN_MICROSECONDS = 2000
_NUMPY_NAMES = {"tensor(float)": "float32", "tensor(double)": "float64"}

if os.environ["ORT_DISABLE_TELEMETRY"] == "1":  # The program may have imported ONNX Runtime before us.
    onnxruntime.disable_telemetry_events()


@contextmanager
def reporting(action: str) -> Iterator[None]:
    """The runtime's errors have no common base but Exception."""
    try:
        yield
    except Exception as error:
        raise RuntimeError(f"ONNX Runtime cannot {action}: {str(error).strip()}") from error


def open_session(
    model: ir.Model,
    *,
    cuda: bool | None,
    is_as_loaded: bool = False,
    takes_turns: bool = False,
    cuda_options: Mapping[str, str] | None = None,
    extents: Mapping[str, int] | None = None,
) -> Any:
    """Of a loaded model as it is now, which is first mended in place as the runtime needs it.

    `is_as_loaded` promises that it has not been changed, which saves a copy of its weights. With `cuda` None,
    the CUDA provider is used if it works, and it gets the `cuda_options`. `extents` fixes the inputs' extents
    of these names. The threads of a session that `takes_turns` with another stop spinning when a run ends, or
    they would slow the other's run.
    """
    functions = len(model.functions)
    is_mended = bool(run_passes(model, [MendTypes]).mended) or len(model.functions) != functions
    strangers = (one for one in plugins_of(model) if not (one.why_not_served() or one.in_served_domain))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL
    options.add_session_config_entry("perceptops.extra_domains", ",".join({p.node.domain for p in strangers}))
    options.add_session_config_entry("session.intra_op.spin_duration_us", str(_SPIN_MICROSECONDS))
    if takes_turns:
        options.add_session_config_entry("session.force_spinning_stop", "1")
    for name, extent in (extents or {}).items():
        options.add_free_dimension_override_by_name(name, extent)
    options.register_custom_ops_library(library_path())
    providers: list[Any] = [_CPU]
    if cuda is not False and _CUDA in onnxruntime.get_available_providers():
        providers.insert(0, (_CUDA, dict(cuda_options or {})))
        if hasattr(onnxruntime, "preload_dlls"):
            onnxruntime.preload_dlls()  # CUDA and cuDNN from pip are not on the loader's path.
    path = files.path_of(model)
    stored = nullcontext(path) if is_as_loaded and not is_mended else _stored(model)
    with stored as source, reporting(f"load {path}"):
        session = onnxruntime.InferenceSession(source, options, providers)
    session.disable_fallback()  # After a failed run it would load the file again, for another provider.
    if cuda and _CUDA not in session.get_providers():
        raise RuntimeError(
            "the device cuda needs a GPU, and the package onnxruntime-gpu in place of onnxruntime"
        )
    return session


@contextmanager
def _stored(model: ir.Model) -> Iterator[Path | bytes]:
    """The runtime reads external weights only from beside a model's file."""
    if len(files.sources_of(model)) == 1:
        yield ir.serde.serialize_model(model).SerializeToString()
        return
    with scratch_folder() as folder:
        files.save(model, folder / "model.onnx")
        yield folder / "model.onnx"


def run_session(session: Any, feeds: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    for port in session.get_outputs():
        dtype_of(port)
    with reporting("run the model"):
        arrays = session.run(None, feeds)
    return {port.name: array for port, array in zip(session.get_outputs(), arrays, strict=True)}


def describe_port(port: Any) -> str:
    """Such as "images float32 [batch,3,640,640]"."""
    extents = ",".join("?" if extent is None else str(extent) for extent in port.shape)
    return f"{port.name} {_type_name(port)} [{extents}]"


def dtype_of(port: Any) -> np.dtype[Any]:
    name = _type_name(port)
    if name != "bool" and not hasattr(np, name):
        raise ValueError(f"{port.name} is a {port.type}, which a NumPy file cannot hold")
    return np.dtype(name)


def _type_name(port: Any) -> str:
    return _NUMPY_NAMES.get(port.type) or str(port.type).removeprefix("tensor(").removesuffix(")")
