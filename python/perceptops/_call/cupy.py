"""CuPy: its memory pool and its current stream, on the input's device."""

import sys
from typing import Any

from perceptops import _native
from perceptops._call.library import readable
from perceptops._call.numpy import NUMPY, NumpyLikeLibrary, dtype_named


class CupyLibrary(NumpyLikeLibrary):
    name = "CuPy"

    def __init__(self, example: Any) -> None:
        self.xp = sys.modules["cupy"]
        self._index: int = example.device.id
        self.device = f"cuda:{self._index}"

    def _on_device(self) -> Any:
        return self.xp.cuda.Device(self._index)

    def from_host(self, data: Any) -> Any:
        with self._on_device():
            return self.xp.asarray(NUMPY.from_host(data), blocking=True)

    def convert(self, array: Any, dtype: str) -> Any:
        with self._on_device():
            return super().convert(array, dtype)

    def exact_topk(self, array: Any, k: int, axis: int, largest: bool) -> list[Any]:
        with self._on_device():
            return super().exact_topk(array, k, axis, largest)

    def join_rows(self, arrays: list[Any]) -> Any:
        with self._on_device():
            return super().join_rows(arrays)

    def _allocate(self, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        array = self.xp.empty(shape, dtype_named(dtype))
        return array, array.data.ptr

    def run(self, operator: str, attributes: dict[str, Any], inputs: list[Any]) -> list[Any]:
        with self._on_device():
            inputs = readable(operator, attributes, inputs, self._is_readable, self.xp.ascontiguousarray)
            return _native.run(
                operator,
                attributes,
                [None if x is None else self._view(x, x.data.ptr) for x in inputs],
                self._allocate,
                self._index,
                self.xp.cuda.get_current_stream().ptr,
                0,
            )
