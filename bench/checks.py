"""Compares a result with the tests' plain reference before it is timed."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .workload import Array, Workload, to_numpy

TOLERANCE = {"float32": 1e-4, "float16": 1e-3, "bfloat16": 8e-3}

_TESTS = str(Path(__file__).resolve().parents[1] / "tests/python")
_SHARED_BY_THE_BATCH = ("spatial_shapes", "level_start_index", "anchors")
_CHECKED_QUERIES = 128
_CHECKED_ROWS = 16


class WrongResultError(Exception):
    pass


def operator_file(name: str) -> ModuleType:
    """The tests' file for one operator, with its reference."""
    if _TESTS not in sys.path:
        sys.path.append(_TESTS)
    return import_module(f"operators.{name}")


def _spread(length: int, most: int) -> Array:
    """Some indices, the first and the last among them."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)


def expect_close(name: str, got: Array, wanted: Array, tolerance: float) -> None:
    """Integers must be equal. For floats the tolerance is on the error's norm, relative to `wanted`'s."""
    if got.shape != wanted.shape:
        raise WrongResultError(f"{name} has shape {got.shape}, not {wanted.shape}")
    if wanted.dtype.kind != "f":
        if wrong := np.count_nonzero(got != wanted):
            raise WrongResultError(f"{wrong} of {name} differ")
        return
    differ = got != wanted  # Equal infinities, as among masked values, are no error.
    size = np.linalg.norm(wanted[np.isfinite(wanted)]) or 1
    if not (error := np.linalg.norm(got[differ] - wanted[differ]) / size) <= tolerance:
        raise WrongResultError(f"{name} is off by {error:.1e}")


def check(workload: Workload, result: Any) -> None:
    """The reference is slow, so it sees the first and the last sample, and some of their rows or queries."""
    outputs = list(result) if isinstance(result, tuple) else [result]
    if workload.operator == "topk":
        _check_topk(workload, *map(to_numpy, outputs))
        return
    samples = _spread(len(outputs[0]), 2).tolist()
    outputs = [to_numpy(output[samples]) for output in outputs]
    tensors = workload.converted(np.asarray)
    for name, tensor in tensors.items():
        if name not in _SHARED_BY_THE_BATCH:
            tensors[name] = [x[samples] for x in tensor] if isinstance(tensor, list) else tensor[samples]
    if workload.operator.endswith("deformable_attention"):
        queries = _spread(outputs[0].shape[1], _CHECKED_QUERIES)
        outputs = [outputs[0][:, queries]]
        for name in tensors.keys() - {"value", *_SHARED_BY_THE_BATCH}:
            tensors[name] = tensors[name][:, queries]
    expected = operator_file(workload.operator).reference(**tensors, **workload.options)
    wanted = expected._asdict() if hasattr(expected, "_asdict") else {"the output": expected}
    for got, (name, tensor) in zip(outputs, wanted.items(), strict=True):
        expect_close(name, got, to_numpy(tensor), TOLERANCE[workload.dtype])


def _check_topk(workload: Workload, values: Array, indices: Array) -> None:
    k, axis = workload.options["k"], workload.options["axis"]
    x, values, indices = (np.moveaxis(array, axis, -1) for array in (workload.tensors["x"], values, indices))
    for flat in _spread(x[..., 0].size, _CHECKED_ROWS):
        at = np.unravel_index(flat, x.shape[:-1])
        row = to_numpy(x[at])
        contenders = np.flatnonzero(row >= np.partition(row, -k)[-k])
        best = operator_file("topk").reference(row[contenders], k)
        expect_close("indices", indices[at], contenders[best.indices], 0)
        expect_close("values", values[at].view("int32"), best.values.view("int32"), 0)  # some are infinite
