"""A minimal tensor, for memory that NumPy cannot hold and no known library owns."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from perceptops import _native
from perceptops._call.numpy import NUMPY, dtype_named

CPU = -1

_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED = 1, 2, 3, 13
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_DLPACK_CODES = {kind: code for code, kind in _DLPACK_KINDS.items()}
_LEGACY_STREAM = 1
_NO_ORDERING = -1

# JAX copies what is aligned to less.
_HOST_ALIGNMENT = 64


class _GpuMemory:
    address = 0
    shared = False
    _free = staticmethod(_native.cuda_free)  # the module's names may be gone at exit

    def __init__(self, device: int, size: int, stream: int) -> None:
        self.device, self.stream = device, stream
        self.address = _native.cuda_allocate(device, max(size, 1), stream)

    def __del__(self) -> None:
        try:
            if self.address:
                self._free(self.device, self.address, self.shared, self.stream)
        except RuntimeError:
            pass  # the device has failed or is unloading, and its memory goes with it


@dataclass(frozen=True, eq=False)
class Tensor:
    """Read it with any library's `from_dlpack`, or with `numpy.asarray`, which copies from a GPU."""

    owner: object
    address: int
    dtype: str
    shape: tuple[int, ...]
    device: int
    strides: tuple[int, ...] | None = None
    """In elements, and only for memory that is not dense and aligned."""
    producer: Any = None
    """The other library's tensor that this one stands for. Results are given in that library."""
    stream: int = 0
    """The CUDA stream that work on it is ordered on. 0 is the legacy default stream."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * _item_size(self.dtype)

    def rows(self, first: int, count: int) -> Tensor:
        """A view of part of the first axis of a dense tensor."""
        address, shape = self.address + first * (self.nbytes // self.shape[0]), (count, *self.shape[1:])
        return Tensor(self.owner, address, self.dtype, shape, self.device, stream=self.stream)

    def reshape(self, shape: tuple[int, ...]) -> Tensor:
        if shape == (-1,):
            shape = (math.prod(self.shape),)
        if math.prod(shape) != math.prod(self.shape):
            raise ValueError(f"cannot reshape a tensor of shape {self.shape} to {shape}")
        if self.strides is None or [n for n in shape if n != 1] != [n for n in self.shape if n != 1]:
            return replace(self.dense(), shape=tuple(shape))
        steps = (step for n, step in zip(self.shape, self.strides, strict=True) if n != 1)
        return replace(self, shape=tuple(shape), strides=tuple(0 if n == 1 else next(steps) for n in shape))

    def is_readable(self, may_have_strides: bool) -> bool:
        """Whether a kernel can read it where it lies."""
        if self.strides is None:
            return True
        return (
            may_have_strides
            and self.address % _item_size(self.dtype) == 0
            and min(self.strides, default=0) >= 0
        )

    def dense(self) -> Tensor:
        """A copy, where one is needed, is made on the CPU."""
        if self.strides is None:
            return self
        copy = from_numpy(_read(self), self.device, self.stream)
        return replace(copy, dtype=self.dtype, producer=self.producer)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if self.device != CPU and copy is False:
            raise ValueError("a tensor on a GPU cannot become a NumPy array without a copy")
        array = _read(self).view(dtype_named(self.dtype))
        return np.array(array, dtype) if copy else np.asarray(array, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CPU, 0) if self.device == CPU else (_DLPACK_CUDA, self.device)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> object:
        if isinstance(self.owner, _GpuMemory):
            self.owner.shared = True
        if self.device != CPU and stream not in (self.stream or _LEGACY_STREAM, _NO_ORDERING):
            synchronize(self.device, self.stream)
        code, bits = _code_and_bits(self.dtype)
        exporter = _native.export_dlpack(self.owner, self.address, code, bits, self.shape, self.device)
        return exporter.__dlpack__(**options)


def synchronize(device: int = 0, stream: int = 0) -> None:
    """Waits for the operators that were given a Tensor on this GPU and stream."""
    _native.cuda_synchronize(device, stream)


def empty(dtype: str, shape: tuple[int, ...], device: int, stream: int = 0) -> Tensor:
    size = math.prod(shape) * _item_size(dtype)
    if device == CPU:
        buffer = np.empty(size + _HOST_ALIGNMENT, np.uint8)
        start = buffer.ctypes.data
        return Tensor(buffer, start + -start % _HOST_ALIGNMENT, dtype, shape, device)
    memory = _GpuMemory(device, size, stream)
    return Tensor(memory, memory.address, dtype, shape, device, stream=stream)


def from_numpy(array: Any, device: int = 0, stream: int = 0) -> Tensor:
    """A copy of a NumPy array on a GPU, which the operators take and answer in kind."""
    host = NUMPY.from_host(array)
    tensor = empty(host.dtype.name, host.shape, device, stream)
    if device == CPU:
        np.asarray(tensor)[...] = host
    else:
        _native.cuda_copy(device, tensor.address, host.ctypes.data, host.nbytes, stream)
        synchronize(device, stream)
    return tensor


def upload(array: np.ndarray[Any, Any], device: int, stream: int) -> Tensor:
    """Like `from_numpy` with no wait, for a dense array in pageable memory."""
    tensor = empty(array.dtype.name, array.shape, device, stream)
    _native.cuda_copy(device, tensor.address, array.ctypes.data, array.nbytes, stream)
    return tensor


def copy(target: Tensor, source: Tensor) -> None:
    """Between dense tensors on a GPU, in the order of the target's stream."""
    _native.cuda_copy(target.device, target.address, source.address, source.nbytes, target.stream)


def device_of(producer: Any) -> int:
    kind, index = producer.__dlpack_device__()
    if kind in (_DLPACK_CPU, _DLPACK_PINNED):
        return CPU
    if kind in (_DLPACK_CUDA, _DLPACK_MANAGED):
        return int(index)
    raise ValueError(f"expected a tensor on the CPU or a CUDA device, got DLPack device type {int(kind)}")


def from_dlpack(producer: Any, stream: int = 0) -> Tensor:
    """A view of the producer's memory. The producer makes the stream wait for its own work on it."""
    device = device_of(producer)
    waiting = None if device == CPU else stream or _LEGACY_STREAM
    try:
        capsule = producer.__dlpack__(stream=waiting, max_version=(1, 0))
    except TypeError:  # it predates max_version
        capsule = producer.__dlpack__(stream=waiting)
    owner, address, code, bits, shape, strides = _native.import_dlpack(capsule)
    if code not in _DLPACK_KINDS or bits % 8 != 0:
        raise TypeError(f"there is no kernel for DLPack type code {code} of {bits} bits")
    kind = _DLPACK_KINDS[code]
    tensor = Tensor(
        owner,
        address,
        kind if kind == "bool" else f"{kind}{bits}",
        shape,
        device,
        producer=producer,
        stream=stream,
    )
    dense = all(
        n == 1 or step == math.prod(shape[i + 1 :])
        for i, (n, step) in enumerate(zip(shape, strides, strict=True))
    )
    if 0 in shape or (dense and address % (bits // 8) == 0):
        return tensor
    return replace(tensor, strides=strides)


@cache
def _code_and_bits(dtype: str) -> tuple[int, int]:
    kind = dtype.rstrip("0123456789")
    if kind not in _DLPACK_CODES:
        raise TypeError(f"there is no kernel for {dtype}")
    return _DLPACK_CODES[kind], int(dtype[len(kind) :] or 8)


def _item_size(dtype: str) -> int:
    return _code_and_bits(dtype)[1] // 8


def _read(tensor: Tensor) -> np.ndarray[Any, Any]:
    """The elements on the CPU, with bfloat16 as its bits."""
    if tensor.strides is not None:
        return _read_strided(replace(tensor, strides=None), tensor.strides)
    storage = np.dtype("uint16" if tensor.dtype == "bfloat16" else tensor.dtype)
    if tensor.device == CPU and 0 not in tensor.shape:
        interface = {"data": (tensor.address, False), "shape": tensor.shape, "typestr": storage.str}
        return np.asarray(SimpleNamespace(owner=tensor.owner, __array_interface__=interface))
    array = np.empty(tensor.shape, storage)
    if array.size > 0:
        _native.cuda_copy(tensor.device, array.ctypes.data, tensor.address, array.nbytes, tensor.stream)
        synchronize(tensor.device, tensor.stream)
    return array


def _read_strided(tensor: Tensor, strides: tuple[int, ...]) -> np.ndarray[Any, Any]:
    size = _item_size(tensor.dtype)
    reaches = [(n - 1) * step for n, step in zip(tensor.shape, strides, strict=True)]
    first = sum(min(reach, 0) for reach in reaches)
    span = _read(replace(tensor, address=tensor.address + first * size, shape=(sum(map(abs, reaches)) + 1,)))
    return np.lib.stride_tricks.as_strided(span[-first:], tensor.shape, [step * size for step in strides])
