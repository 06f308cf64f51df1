"""An op's two implementations: on tensors with memory, and on their shapes alone."""

from __future__ import annotations

from typing import Any

import torch

from perceptops import _native
from perceptops._call.library import readable
from perceptops._call.torch.schema import DTYPES, type_name, views_of
from perceptops._operators import port_at


def run(operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any]) -> list[torch.Tensor]:
    device = _common_device(operator, inputs)
    on_gpu = inputs[0].is_cuda
    if on_gpu and device.index != torch.cuda.current_device():
        # Torch comes back from here without starting a context on the GPU that was current.
        with torch.cuda.device(device):
            return run(operator, attributes, inputs)

    def allocate(shape: tuple[int, ...], dtype: str) -> tuple[torch.Tensor, int]:
        tensor = torch.empty(size=shape, dtype=DTYPES[dtype], device=device)  # twice as fast by keyword
        return tensor, tensor.data_ptr()

    inputs = readable(operator.name, attributes, inputs, _is_readable, torch.Tensor.contiguous)
    views = [None if x is None else (type_name(x.dtype), x.shape, x.data_ptr(), x.stride()) for x in inputs]
    if not on_gpu:
        return _native.run(operator.name, attributes, views, allocate, -1, 0, torch.get_num_threads())
    # torch.cuda.current_stream() takes longer than most of the kernels.
    stream = torch._C._cuda_getCurrentRawStream(device.index)
    return _native.run(operator.name, attributes, views, allocate, device.index, stream, 0)


def _is_readable(tensor: torch.Tensor, may_have_strides: bool) -> bool:
    return may_have_strides or tensor.is_contiguous()


def describe(operator: _native.Operator, attributes: dict[str, Any], inputs: list[Any]) -> list[torch.Tensor]:
    """Outputs without content, by the operator's own shape rule, which also runs on symbolic sizes."""
    _common_device(operator, inputs)
    outputs = _native.describe(operator.name, attributes, views_of(inputs))
    return [inputs[0].new_empty(shape, dtype=DTYPES[dtype]) for dtype, shape in outputs]


def _common_device(operator: _native.Operator, inputs: list[Any]) -> torch.device:
    device: torch.device = inputs[0].device
    for position, tensor in enumerate(inputs):
        if tensor is not None and tensor.device != device:
            raise ValueError(
                f"{operator.name}: {port_at(operator, position).name}: expected a tensor on {device} "
                f"like the others, got one on {tensor.device}"
            )
    return device
