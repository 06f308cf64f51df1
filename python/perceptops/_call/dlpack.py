"""JAX, and every other producer that is known only through DLPack."""

from typing import Any

import numpy as np

from perceptops import _native
from perceptops._call import tensor as tensors
from perceptops._call.library import Library, readable
from perceptops._call.numpy import NUMPY
from perceptops._call.tensor import CPU, Tensor


class DLPackLibrary(Library):
    """Answers through the producer's array namespace; without one, with NumPy arrays, or on a GPU Tensors.

    What has no kernel is computed by NumPy, also for a tensor on a GPU.
    """

    name = "DLPack"

    def __init__(self, example: Any) -> None:
        self._example = example
        self._index = tensors.device_of(example)
        self._reads_foreign_memory = False
        self.device = "cpu" if self._index == CPU else f"cuda:{self._index}"

    def take(self, tensor: Any) -> Tensor:
        if isinstance(tensor, Tensor):
            return tensor
        self._reads_foreign_memory = True
        return tensors.from_dlpack(tensor)

    def give(self, arrays: list[Any]) -> list[Any]:
        if hasattr(self._example, "__array_namespace__"):
            namespace = self._example.__array_namespace__()
            return [namespace.from_dlpack(array) for array in arrays]
        return [np.asarray(array) for array in arrays] if self._index == CPU else arrays

    def with_batch(self, array: Tensor) -> Tensor:
        return array.reshape((1, *array.shape))

    def without_batch(self, arrays: list[Any]) -> list[Any]:
        return [array.reshape(array.shape[1:]) for array in arrays]

    def without_last_axis(self, array: Tensor) -> Tensor:
        return array.reshape(array.shape[:-1])

    def from_host(self, data: Any) -> Tensor:
        return tensors.from_numpy(data, self._index)

    def type_of(self, array: Tensor) -> str:
        return array.dtype

    def convert(self, array: Tensor, dtype: str) -> Tensor:
        return self.from_host(NUMPY.convert(np.asarray(array), dtype))

    def exact_topk(self, array: Tensor, k: int, axis: int, largest: bool) -> list[Any]:
        return [self.from_host(result) for result in NUMPY.exact_topk(np.asarray(array), k, axis, largest)]

    def join_rows(self, arrays: list[Any]) -> Tensor:
        return self.from_host(NUMPY.join_rows([np.asarray(array) for array in arrays]))

    def _allocate(self, shape: tuple[int, ...], dtype: str) -> tuple[Tensor, int]:
        tensor = tensors.empty(dtype, shape, self._index)
        return tensor, tensor.address

    def run(self, operator: str, attributes: dict[str, Any], inputs: list[Any]) -> list[Any]:
        inputs = readable(operator, attributes, inputs, Tensor.is_readable, Tensor.dense)
        outputs = _native.run(
            operator,
            attributes,
            [None if x is None else (x.dtype, x.shape, x.address, x.strides) for x in inputs],
            self._allocate,
            self._index,
            0,
            0,
        )
        # The producer may reuse an input's memory, on a stream of its own, as soon as we let go of it.
        if self._index != CPU and self._reads_foreign_memory:
            tensors.synchronize(self._index)
        return outputs
