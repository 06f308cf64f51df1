import os
from typing import Any
from unittest.mock import patch

import numpy as np

from ..checks import expect_close
from ..results import Settings
from ..timing import Call
from ..workload import Array, Workload, to_numpy
from .peer import NoSuchCallError, Peer, onnx_session

# The limits of FlashInfer 0.7.8's sorting kernel, of its CUB backend, and of quack 0.6.5.
_FLASHINFER_MOST_K = 2048
_CUB_LONGEST_ROW = 2**21
_QUACK_MOST_K = 128
_QUACK_LONGEST_ROW = 4096


def _pytorch(workload: Workload, settings: Settings) -> Call:
    x = workload.in_torch(settings.device)["x"]
    return lambda: x.topk(workload.options["k"], workload.options["axis"])


def _numpy(workload: Workload, _: Settings) -> Call:
    k, axis = workload.options["k"], workload.options["axis"]
    x = np.moveaxis(workload.as_float32()["x"], axis, -1)

    def call() -> list[Array]:
        indices = x.argmax(-1, keepdims=True) if k == 1 else np.argpartition(x, -k)[..., -k:]
        values = np.take_along_axis(x, indices, -1)
        order = np.argsort(-values)
        return [np.moveaxis(np.take_along_axis(part, order, -1), -1, axis) for part in (values, indices)]

    return call


def _onnxruntime(workload: Workload, settings: Settings) -> Call:
    inputs, outputs = {"x": "FLOAT", "k": "INT64"}, {"values": "FLOAT", "indices": "INT64"}
    session = onnx_session("TopK", inputs, outputs, settings.threads, axis=workload.options["axis"])
    feeds = workload.as_float32() | {"k": np.array([workload.options["k"]], "int64")}
    return lambda: session.run(None, feeds)


def _matrix(workload: Workload, settings: Settings) -> tuple[Any, int]:
    """The input and k, for a kernel that takes only the rows of a matrix."""
    if workload.tensors["x"].ndim != 2 or workload.options["axis"] not in (1, -1):
        raise NoSuchCallError
    return workload.in_torch(settings.device)["x"], workload.options["k"]


def _flashinfer(workload: Workload, settings: Settings) -> Call:
    import flashinfer

    x, k = _matrix(workload, settings)
    if k > _FLASHINFER_MOST_K:
        raise NoSuchCallError
    # Without `deterministic` it leaves the sorting to PyTorch.
    return lambda: flashinfer.top_k(x, k, sorted=True, deterministic=True)


def _cub(workload: Workload, settings: Settings) -> Call:
    """DeviceBatchedTopK, from the copy of CUB that FlashInfer bundles."""
    import flashinfer

    x, k = _matrix(workload, settings)
    if x.shape[1] > _CUB_LONGEST_ROW:
        raise NoSuchCallError

    def call() -> Any:
        with patch.dict(os.environ, FLASHINFER_TOPK_ALGO="cub"):
            return flashinfer.top_k(x, k)

    return call


def _quack(workload: Workload, settings: Settings) -> Call:
    from quack.topk import topk_fwd

    x, k = _matrix(workload, settings)
    length = x.shape[1]
    if k > _QUACK_MOST_K or length > _QUACK_LONGEST_ROW or k.bit_count() > 1 or length.bit_count() > 1:
        raise NoSuchCallError
    if workload.dtype == "float32":  # it overwrites a value's last bits with the index
        raise NoSuchCallError
    return lambda: topk_fwd(x, k)


def _verify(theirs: Any, ours: Any) -> None:
    expect_close("values", to_numpy(theirs[0]), to_numpy(ours.values), 0)


def _verify_unsorted(theirs: Any, ours: Any) -> None:
    _verify(theirs[0].sort(descending=True), ours)


PEERS = [
    Peer("PyTorch", ("torch",), _pytorch, _verify, ("cpu", "cuda")),
    Peer("NumPy", (), _numpy, _verify),
    Peer("ONNX Runtime", ("onnxruntime", "onnx"), _onnxruntime, _verify),
    Peer("FlashInfer", ("flashinfer",), _flashinfer, _verify, ("cuda",)),
    Peer("CUB, unsorted", ("flashinfer",), _cub, _verify_unsorted, ("cuda",)),
    Peer("quack", ("quack",), _quack, _verify, ("cuda",)),
]
