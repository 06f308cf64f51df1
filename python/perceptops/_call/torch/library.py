"""The top-level functions on torch tensors. torch.compile traces it all."""

from typing import Any

import numpy as np
import torch

from perceptops._call import Library
from perceptops._call.library import Shapes, output_shapes
from perceptops._call.numpy import NUMPY
from perceptops._call.torch import export, gradients, kernels, plain
from perceptops._call.torch.attributes import schema_values
from perceptops._call.torch.rules import RULES
from perceptops._call.torch.schema import DTYPES, call_op, type_name
from perceptops._operators import OPERATORS

# torch sorts and gathers only some of the unsigned types.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


class TorchLibrary(Library):
    name = "torch"
    device: torch.device

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def run_plain(
        self,
        operator: str,
        attributes: dict[str, Any],
        inputs: list[Any],
        batchless: tuple[int, ...],
        squeezed: tuple[int, ...],
        /,
    ) -> list[Any] | None:
        if plain.is_watched():
            return None
        outputs = plain.run_unwatched(operator, attributes, inputs, batchless, squeezed)
        if outputs or batchless or squeezed:
            return outputs
        return gradients.run_plain_and_record(operator, attributes, inputs)

    def from_host(self, data: Any) -> torch.Tensor:
        if not isinstance(data, (np.ndarray, np.generic)):
            return torch.tensor(data, device=self.device)
        if torch.compiler.is_dynamo_compiling():
            return torch.as_tensor(np.array(data, order="C"), device=self.device)
        array = np.array(NUMPY.from_host(data), order="C")  # torch refuses a byte-swapped array
        if NUMPY.type_of(array) == "bfloat16":
            return torch.as_tensor(array.view(np.int16), device=self.device).view(torch.bfloat16)
        return torch.as_tensor(array, device=self.device)

    def type_of(self, array: torch.Tensor) -> str:
        return type_name(array.dtype)

    def convert(self, array: torch.Tensor, dtype: str) -> torch.Tensor:
        if array.dtype == torch.uint64 and dtype != "float32":  # torch cannot clamp this type
            signed = array.view(torch.int64)
            array = torch.where(signed < 0, torch.iinfo(torch.int64).max, signed)
        if dtype == "int32":
            limits = torch.iinfo(torch.int32)
            array = array.long().clamp(limits.min, limits.max)
        return array.to(DTYPES[dtype])

    def run(self, operator: str, attributes: dict[str, Any], inputs: list[Any]) -> list[Any]:
        row = OPERATORS[operator]
        attributes = schema_values(row, attributes)
        if operator not in RULES:  # it is no op
            return kernels.run(row, attributes, inputs)
        if export.is_exporting(inputs):
            return export.as_nodes(row, attributes, inputs)
        if plain.is_watched() or not plain.are_plain(inputs) or torch._C._is_any_autocast_enabled():
            return call_op(row, attributes, inputs)
        return list(gradients.with_autograd(row, attributes, inputs))  # where the dispatcher would go first

    def describe(self, operator: str, attributes: dict[str, Any], shapes: Shapes) -> list[Any]:
        row = OPERATORS[operator]
        attributes = schema_values(row, attributes)
        if not (torch.compiler.is_dynamo_compiling() or torch._C._is_tracing()):
            return output_shapes(operator, attributes, shapes)
        blanks = [None if x is None else torch.empty(x, dtype=torch.float32, device="meta") for x in shapes]
        return [output.shape for output in call_op(row, attributes, blanks)]

    def check_before_copy(self, operator: str, attributes: dict[str, Any], shapes: Shapes) -> None:
        if not (torch.compiler.is_compiling() or torch._C._is_tracing()):
            self.describe(operator, attributes, shapes)

    def exact_topk(self, array: torch.Tensor, k: int, axis: int, largest: bool) -> list[Any]:
        if k == 0:
            values = array.narrow(axis, 0, 0)
            return [values, torch.empty_like(values, dtype=torch.int32)]
        if export.writes_onnx():
            raise TypeError(
                f"topk: x: cannot export {type_name(array.dtype)} to ONNX: convert it to float32 or int32"
            )
        bits = array.view(_SIGNED[array.dtype]) if array.dtype in _SIGNED else array
        keys = bits.detach()
        if array.dtype in _SIGNED:
            keys = keys ^ torch.iinfo(keys.dtype).min
        elif keys.is_floating_point():  # a radix sort would tell zeros and NaNs apart by their sign
            keys = torch.where(keys.isnan(), torch.nan, torch.where(keys == 0, 0, keys))
        indices = keys.argsort(dim=axis, descending=largest, stable=True).narrow(axis, 0, k)
        values = bits.gather(axis, indices)
        return [values.view(array.dtype) if array.dtype in _SIGNED else values, indices.int()]

    def join_rows(self, arrays: list[Any]) -> torch.Tensor:
        return torch.cat(arrays, dim=1)
