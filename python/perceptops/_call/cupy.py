"""CuPy: its memory pool and its current stream, on the input's device."""

import sys
from typing import Any

from perceptops._call.library import check_device, type_error
from perceptops._call.numpy import NUMPY, NumpyLikeLibrary


class CupyLibrary(NumpyLikeLibrary):
    name = "CuPy"

    def __init__(self, example: Any) -> None:
        self.xp = sys.modules["cupy"]
        self._index: int = example.device.id

    @property
    def device(self) -> str:
        return f"cuda:{self._index}"

    def _on_device(self) -> Any:
        return self.xp.cuda.Device(self._index)

    def from_host(self, data: Any) -> Any:
        with self._on_device():
            return self.xp.asarray(NUMPY.from_host(data), blocking=True)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        with self._on_device():
            return super().empty(shape, dtype)

    def convert(self, array: Any, dtype: str) -> Any:
        with self._on_device():
            return super().convert(array, dtype)

    def may_read(self, array: Any) -> bool:
        with self._on_device():
            return not self.xp.cuda.get_current_stream().is_capturing()

    def to_host(self, array: Any) -> Any:
        return array.get()

    def compute(self, function: Any, arrays: list[Any]) -> list[Any]:
        with self._on_device():
            return super().compute(function, arrays)

    def exact_topk(self, array: Any, k: int, axis: int, largest: bool) -> list[Any]:
        with self._on_device():
            return super().exact_topk(array, k, axis, largest)

    def join_rows(self, arrays: list[Any]) -> Any:
        with self._on_device():
            return super().join_rows(arrays)

    def _memory_of(self, array: Any) -> object:
        return array.data.ptr

    def dense(self, array: Any) -> Any:
        with self._on_device():
            return self.xp.ascontiguousarray(array)

    def context(self) -> tuple[int, int, int]:
        return self._index, self.xp.cuda.get_current_stream().ptr, 0

    def run(self, *arguments: Any, **named: Any) -> list[Any]:
        with self._on_device():
            return super().run(*arguments, **named)

    def is_writable(self, target: Any) -> bool:
        is_ours = isinstance(target, self.xp.ndarray) and target.device.id == self._index
        return is_ours and self.is_readable(target, False)

    def check_target(self, label: str, target: Any) -> None:
        if not isinstance(target, self.xp.ndarray):
            raise type_error(label, "a CuPy array like the inputs", target)
        check_device(label, self.device, CupyLibrary(target).device)

    def copy_to(self, target: Any, array: Any) -> None:
        with self._on_device():
            super().copy_to(target, array)
