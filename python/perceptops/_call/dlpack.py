"""JAX, and every other producer that is known only through DLPack."""

from dataclasses import replace
from typing import Any

import numpy as np

from perceptops import _native
from perceptops._call import tensor as tensors
from perceptops._call.library import Library, Memory, check_device, type_error
from perceptops._call.numpy import NUMPY
from perceptops._call.tensor import CPU, Tensor


class DLPackLibrary(Memory, Library):
    """Answers through the producer's array namespace; without one, with NumPy arrays, or on a GPU Tensors.

    What has no kernel is computed by NumPy, also for a tensor on a GPU.
    """

    name = "DLPack"

    def __init__(self, example: Any) -> None:
        self._producer = example.producer if isinstance(example, Tensor) else example
        self._index = tensors.device_of(example)
        self._stream = example.stream if isinstance(example, Tensor) else 0

    @property
    def device(self) -> str:
        return "cpu" if self._index == CPU else f"cuda:{self._index}"

    def take(self, tensor: Any) -> Tensor:
        return tensor if isinstance(tensor, Tensor) else tensors.from_dlpack(tensor, self._stream)

    def give(self, arrays: list[Any]) -> list[Any]:
        if hasattr(self._producer, "__array_namespace__"):
            namespace = self._producer.__array_namespace__()
            return [namespace.from_dlpack(array) for array in arrays]
        if self._index == CPU:
            return [np.asarray(array) for array in arrays]
        return [array if array.producer is None else replace(array, producer=None) for array in arrays]

    def from_host(self, data: Any) -> Tensor:
        return replace(tensors.from_numpy(data, self._index, self._stream), producer=self._producer)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Tensor:
        return tensors.empty(dtype, shape, self._index, self._stream)

    def type_of(self, array: Tensor) -> str:
        return array.dtype

    def convert(self, array: Tensor, dtype: str) -> Tensor:
        return self.from_host(NUMPY.convert(np.asarray(array), dtype))

    def compute(self, function: Any, arrays: list[Any]) -> list[Any]:
        computed = NUMPY.compute(function, [np.asarray(array) for array in arrays])
        results = self.give([self.from_host(array) for array in computed])
        for array, result in zip(computed, results, strict=True):
            if array.dtype == np.float64 and self.take(result).dtype != "float64":
                raise TypeError(
                    "these coordinates need a result in float64, which the inputs' library rounds: "
                    "turn float64 on, as with jax_enable_x64, or pass NumPy arrays"
                )
        return results

    def exact_topk(self, array: Tensor, k: int, axis: int, largest: bool) -> list[Any]:
        return [self.from_host(result) for result in NUMPY.exact_topk(np.asarray(array), k, axis, largest)]

    def join_rows(self, arrays: list[Any]) -> Tensor:
        return self.from_host(NUMPY.join_rows([np.asarray(array) for array in arrays]))

    def is_readable(self, array: Tensor, may_have_strides: bool) -> bool:
        return array.is_readable(may_have_strides)

    def dense(self, array: Tensor) -> Tensor:
        return array.dense()

    def view(self, array: Tensor) -> "_native.View":
        return array.dtype, array.shape, array.address, array.strides

    def allocate(self, shape: tuple[int, ...], dtype: str) -> tuple[Tensor, int]:
        tensor = self.empty(shape, dtype)
        return tensor, tensor.address

    def context(self) -> tuple[int, int, int]:
        return self._index, self._stream, 0

    def run(self, name: str, inputs: list[Any], *arguments: Any, **named: Any) -> list[Any]:
        outputs = super().run(name, inputs, *arguments, **named)
        # A producer may reuse an input's memory, on a stream of its own, as soon as we let go of it.
        if self._index != CPU and any(x is not None and x.producer is not None for x in inputs):
            tensors.synchronize(self._index, self._stream)
        return outputs

    def is_writable(self, target: Any) -> bool:
        """Another producer's tensors may be immutable, as JAX's are, and DLPack does not always tell."""
        return isinstance(target, Tensor) and target.producer is None and target.device == self._index

    def check_target(self, label: str, target: Any) -> None:
        if not isinstance(target, Tensor):
            raise type_error(label, "inputs and outputs of NumPy, torch or CuPy", target)
        check_device(label, self.device, DLPackLibrary(target).device)

    def copy_to(self, target: Tensor, array: Tensor) -> None:
        raise ValueError("out: expected dense memory that no input shares")
