"""A CUDA stream with buffers of its own, which grow to the largest batch that they have served."""

import math
from collections import defaultdict
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from perceptops import _native
from perceptops._call import tensor
from perceptops._call.tensor import Tensor


class Stream:
    """Its handle is handed on and never destroyed, since a session or a tensor may outlive it."""

    _idle: ClassVar[defaultdict[int, list[int]]] = defaultdict(list)
    handle = 0

    def __init__(self, device: int) -> None:
        self.device = device
        try:
            self.handle = self._idle[device].pop()
        except IndexError:
            self.handle = _native.cuda_create_stream(device)

    def __del__(self) -> None:
        if self.handle:
            self._idle[self.device].append(self.handle)

    def follow(self, earlier: "Stream") -> None:
        _native.cuda_order(self.device, earlier.handle, self.handle)

    def copy(self, to: int, source: int, size: int) -> None:
        _native.cuda_copy(self.device, to, source, size, self.handle)

    def wait(self) -> None:
        _native.cuda_synchronize(self.device, self.handle)


class _Pinned:
    address = 0

    def __init__(self, device: int, size: int) -> None:
        self._free, self._device = _native.cuda_free_pinned, device  # The module's names may be gone at exit.
        self.address = _native.cuda_allocate_pinned(device, max(size, 1))

    def __del__(self) -> None:
        try:
            if self.address:
                self._free(self._device, self.address)
        except RuntimeError:
            pass  # The device has failed or is unloading, and the memory goes with it.


class Buffers:
    """A buffer keeps its place until it is asked for with more bytes than it has."""

    def __init__(self, device: int) -> None:
        self.stream = Stream(device)
        self._pinned: dict[str, tuple[NDArray[np.uint8], int]] = {}
        self._on_gpu: dict[str, Tensor] = {}

    def pinned(self, name: str, shape: tuple[int, ...], dtype: str) -> tuple[NDArray[Any], int]:
        """An array on the host that the GPU copies without the CPU's help, and its address."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if name not in self._pinned or len(self._pinned[name][0]) < size:
            room = 2 * size if name in self._pinned else size  # Pinning is slow, and the runs of masks vary.
            memory = _Pinned(self.stream.device, room)
            interface = {"data": (memory.address, False), "shape": (room,), "typestr": "|u1"}
            self._pinned[name] = (
                np.asarray(SimpleNamespace(owner=memory, __array_interface__=interface)),
                memory.address,
            )
            self._pinned[name][0].fill(0)
        flat, address = self._pinned[name]
        return flat[:size].view(dtype).reshape(shape), address

    def on_gpu(self, name: str, shape: tuple[int, ...], dtype: str) -> Tensor:
        size, stream = math.prod(shape) * np.dtype(dtype).itemsize, self.stream
        if name not in self._on_gpu or self._on_gpu[name].shape[0] < size:
            self._on_gpu[name] = tensor.empty("uint8", (size,), stream.device, stream.handle)
        flat = self._on_gpu[name]
        return Tensor(flat.owner, flat.address, dtype, shape, stream.device, stream=stream.handle)
