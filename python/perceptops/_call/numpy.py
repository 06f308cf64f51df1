"""NumPy, and what CuPy shares with it."""

from __future__ import annotations

from abc import abstractmethod
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from perceptops import _native
from perceptops._call.library import Library, Memory, type_error
from perceptops._operators import KERNEL_TYPES

# How many candidates beyond k are tried before a wide type's top-k sorts whole rows.
_SPARE_CANDIDATES = 32

# The table of NumPy's C functions, from where its own `import_array` takes it.
_CORE = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
_C_API = import_module(f"{_CORE}._multiarray_umath")._ARRAY_API


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError as error:
        raise TypeError("NumPy holds bfloat16 only with ml_dtypes: pip install ml_dtypes") from error
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    return dtype.name  # NumPy spends microseconds on this


class NumpyLikeLibrary(Memory, Library):
    """A library whose module `xp` has NumPy's functions and types."""

    def type_of(self, array: Any) -> str:
        return _name_of(array.dtype)

    def is_readable(self, array: Any, may_have_strides: bool) -> bool:
        return bool(array.flags.c_contiguous) or (
            may_have_strides and all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
        )

    @abstractmethod
    def _memory_of(self, array: Any) -> object:
        """Its address, or a buffer."""

    def view(self, array: Any) -> _native.View:
        strides = [step // array.itemsize for step in array.strides]
        return self.type_of(array), array.shape, self._memory_of(array), strides

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return self.xp.empty(shape, dtype_named(dtype))

    def allocate(self, shape: tuple[int, ...], dtype: str) -> tuple[Any, object]:
        array = self.empty(shape, dtype)
        return array, self._memory_of(array)

    def compute(self, function: Any, arrays: list[Any]) -> list[Any]:
        with np.errstate(all="ignore"):  # NaNs and infinities are ordinary input
            return super().compute(function, arrays)

    def convert(self, array: Any, dtype: str) -> Any:
        if array.dtype.kind == "f" and dtype == "int32":
            array = self.xp.nan_to_num(array).clip(-(2**31), 2**31 - 1)
        if array.dtype.kind in "iu" and dtype.startswith("int") and not np.can_cast(array.dtype, dtype):
            source, target = np.iinfo(array.dtype), np.iinfo(dtype)
            scalar = array.dtype.type
            array = array.clip(scalar(max(source.min, target.min)), scalar(min(source.max, target.max)))
        with np.errstate(over="ignore", invalid="ignore"):
            return self.xp.asarray(array, dtype=dtype, order="C")

    def exact_topk(self, array: Any, k: int, axis: int, largest: bool) -> list[Any]:
        # Rounding keeps the order but merges neighbours. So the kernel finds candidates, and they are
        # complete if the last of them is worse than the k-th even when rounded.
        xp = self.xp
        if k == 0:
            values = xp.moveaxis(xp.moveaxis(array, axis, -1)[..., :0], -1, axis).copy()
            return [values, values.astype("int32")]
        rows = xp.moveaxis(array, axis, -1)
        length = rows.shape[-1]
        width = min(length, k + _SPARE_CANDIDATES)
        arguments = "topk", [self.convert(rows, "float32")], {"k": width, "largest": largest}, None, (), ()
        rounded, indices = self.run_short(*arguments) or self.run(*arguments)
        kth, last = rounded[..., k - 1], rounded[..., -1]
        if width == length or not xp.any((kth == last) | (xp.isnan(kth) & xp.isnan(last))):
            order = self._stable_order(xp.take_along_axis(rows, indices, -1), largest)
            indices = xp.take_along_axis(indices, order[..., :k], -1)
        else:
            indices = self._stable_order(rows, largest)[..., :k].astype("int32")
        results = xp.take_along_axis(rows, indices, -1), indices
        return [xp.ascontiguousarray(xp.moveaxis(result, -1, axis)) for result in results]

    def _stable_order(self, rows: Any, descending: bool) -> Any:
        if rows.dtype.kind == "f":  # a radix sort would tell zeros and NaNs apart by their sign
            rows = self.xp.where(self.xp.isnan(rows), np.nan, self.xp.where(rows == 0, 0, rows))
        if not descending:
            return self.xp.argsort(rows, axis=-1, kind="stable")
        return rows.shape[-1] - 1 - self.xp.argsort(rows[..., ::-1], axis=-1, kind="stable")[..., ::-1]

    def join_rows(self, arrays: list[Any]) -> Any:
        return self.xp.concatenate(arrays, axis=1)


class NumpyLibrary(NumpyLikeLibrary):
    name = "NumPy"
    device = "cpu"
    xp = np

    run_short = _native.NumpyShortWay(
        np.ndarray, {name: np.dtype(name) for name in KERNEL_TYPES if name != "bfloat16"}, _C_API
    ).run

    def is_readable(self, array: Any, may_have_strides: bool) -> bool:
        return array.flags.aligned and array.dtype.isnative and super().is_readable(array, may_have_strides)

    def from_host(self, data: Any) -> Any:
        """Dense, aligned and in the machine's byte order, by a copy if need be."""
        array = np.asarray(data)
        flags = array.flags
        if flags.c_contiguous and flags.aligned and array.dtype.isnative:
            return array
        return array.astype(array.dtype.newbyteorder("="), order="C")

    def exact_topk(self, array: Any, k: int, axis: int, largest: bool) -> list[Any]:
        return super().exact_topk(self.from_host(array), k, axis, largest)

    def join_rows(self, arrays: list[Any]) -> Any:
        return super().join_rows([self.from_host(array) for array in arrays])

    def _memory_of(self, array: Any) -> object:
        return array

    def dense(self, array: Any) -> Any:
        return self.from_host(array)

    def has_short_way(self) -> bool:
        return True

    def is_free_to_read(self, array: Any) -> bool:
        return True

    def context(self) -> tuple[int, int, int]:
        return -1, 0, 0

    def is_writable(self, target: Any) -> bool:
        return isinstance(target, np.ndarray) and target.flags.writeable and self.is_readable(target, False)

    def check_target(self, label: str, target: Any) -> None:
        if not isinstance(target, np.ndarray):
            raise type_error(label, "a NumPy array like the inputs", target)
        if not target.flags.writeable:
            raise ValueError(f"{label}: expected an array that can be written to, got a read-only one")


NUMPY = NumpyLibrary()
