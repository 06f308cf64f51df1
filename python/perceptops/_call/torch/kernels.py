"""An op's two implementations: on tensors with memory, and on their shapes alone."""

from __future__ import annotations

from typing import Any

import torch

from perceptops import _native
from perceptops._call.library import Memory, check_device, first_of
from perceptops._call.torch import private
from perceptops._call.torch.schema import DTYPES, type_name, views_of
from perceptops._operators import port_at


class TorchMemory(Memory):
    def __init__(self, device: torch.device) -> None:
        self._device = device

    def is_readable(self, array: torch.Tensor, may_have_strides: bool) -> bool:
        return may_have_strides or array.is_contiguous()

    def dense(self, array: torch.Tensor) -> torch.Tensor:
        return array.contiguous()

    def view(self, array: torch.Tensor) -> _native.View:
        return type_name(array.dtype), array.shape, array.data_ptr(), array.stride()

    def allocate(self, shape: tuple[int, ...], dtype: str) -> tuple[torch.Tensor, int]:
        tensor = torch.empty(size=shape, dtype=DTYPES[dtype], device=self._device)  # twice as fast by keyword
        return tensor, tensor.data_ptr()

    def context(self) -> tuple[int, int, int]:
        if self._device.type == "cpu":
            return -1, 0, torch.get_num_threads()
        return self._device.index, private.current_stream(self._device.index), 0


def run(operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any]) -> list[torch.Tensor]:
    device = _common_device(operator, inputs)
    if device.type == "cuda" and device.index != torch.cuda.current_device():
        # Torch comes back from here without starting a context on the GPU that was current.
        with torch.cuda.device(device):
            return run(operator, attributes, inputs)
    memory = TorchMemory(device)
    return memory.run(operator.name, memory.readable(operator.name, inputs, attributes), attributes)


def describe(operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any]) -> list[torch.Tensor]:
    """Outputs without content, by the operator's own shape rule, which also runs on symbolic sizes."""
    _common_device(operator, inputs)
    outputs = _native.describe(operator.name, attributes, views_of(inputs))
    count = torch.library.get_ctx().new_dynamic_size() if operator.counted else None
    return [
        first_of(inputs).new_empty([count if n is None else n for n in shape], dtype=DTYPES[dtype])
        for dtype, shape in outputs
    ]


def _common_device(operator: _native.Operator, inputs: list[Any]) -> torch.device:
    device: torch.device = first_of(inputs).device
    for position, tensor in enumerate(inputs):
        if tensor is not None and tensor.device != device:
            check_device(f"{operator.name}: {port_at(operator, position).name}", device, tensor.device)
    return device
