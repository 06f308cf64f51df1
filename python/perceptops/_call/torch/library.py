"""The top-level functions on torch tensors. torch.compile traces it all."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from perceptops._call.library import (
    Library,
    Positions,
    Shapes,
    Targets,
    check_device,
    output_shapes,
    type_error,
)
from perceptops._call.numpy import NUMPY
from perceptops._call.torch import export, gradients, kernels, private
from perceptops._call.torch.attributes import flattened, schema_values
from perceptops._call.torch.schema import DTYPES, call_op, padded, type_name
from perceptops._call.torch.short_way import run_unwatched
from perceptops._operators import OPERATORS

# torch sorts and gathers only some of the unsigned types.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def _is_ordinary(tensor: torch.Tensor) -> bool:
    return type(tensor) is torch.Tensor and tensor.layout is torch.strided


class TorchLibrary(Library):
    name = "torch"
    xp = torch

    def __init__(self, example: torch.Tensor) -> None:
        self._example = example

    @property
    def device(self) -> torch.device:
        return self._example.device

    def has_short_way(self) -> bool:
        return not private.is_watched()

    @staticmethod
    def run_short(
        name: str,
        inputs: list[Any],
        attributes: dict[str, Any],
        targets: Targets,
        batchless: Positions,
        squeezed: Positions,
        /,
    ) -> list[Any] | None:
        if private.is_watched():
            return None
        outputs = run_unwatched(name, inputs, attributes, targets, batchless, squeezed)
        if outputs and targets:  # so autograd notices if it had saved their earlier values
            torch.autograd.graph.increment_version(
                [x for x, y in zip(outputs, targets, strict=False) if x is y]
            )
        if outputs or batchless or squeezed:
            return outputs
        return gradients.run_short_and_record(name, inputs, attributes)

    def readable(
        self, name: str, inputs: list[Any], attributes: dict[str, Any], batchless: Positions
    ) -> list[Any]:
        """An op makes its own copies. Those that are made here open the short way."""
        if private.is_watched() or not all(x is None or _is_ordinary(x) for x in inputs):
            return inputs
        return kernels.TorchMemory(self.device).readable(name, inputs, attributes, batchless)

    def run(
        self,
        name: str,
        inputs: list[Any],
        attributes: dict[str, Any],
        targets: Targets,
        batchless: Positions,
        squeezed: Positions,
    ) -> list[Any]:
        operator = OPERATORS[name]
        inputs = [x[None] if i in batchless and x is not None else x for i, x in enumerate(inputs)]
        run = export.as_nodes if export.is_exporting(inputs) else call_op
        outputs = run(operator, schema_values(operator, attributes), padded(operator, inputs))
        outputs = [x[..., 0] if i in squeezed else x for i, x in enumerate(outputs)]
        return [x[0] for x in outputs] if 0 in batchless else outputs

    def check_target(self, label: str, target: Any) -> None:
        if not isinstance(target, torch.Tensor):
            raise type_error(label, "a torch tensor like the inputs", target)
        check_device(label, self.device, target.device)

    def copy_to(self, target: torch.Tensor, array: torch.Tensor) -> None:
        target.copy_(array)

    def is_free_to_read(self, array: torch.Tensor) -> bool:
        return not private.is_watched() and type(array) is torch.Tensor and array.is_cpu

    def may_read(self, array: torch.Tensor) -> bool:
        if torch.compiler.is_compiling() or private.is_tracing() or private.are_transforms_active():
            return False
        is_captured = array.is_cuda and torch.cuda.is_current_stream_capturing()
        return not (
            is_captured or array.is_meta or (type(array) is not torch.Tensor and private.is_fake(array))
        )

    def to_host(self, array: torch.Tensor) -> Any:
        return array.numpy(force=True)

    def refuse_later(self, condition: torch.Tensor, message: str) -> bool:
        if private.assert_in_graph is None or private.is_tracing() or export.writes_onnx():
            return False
        if not torch.compiler.is_compiling() and private.are_transforms_active():
            return False
        private.assert_in_graph(~condition, message)
        return True

    def numbers_in(self, attributes: dict[str, Any], name: str) -> Sequence[float]:
        if not torch.compiler.is_dynamo_compiling():
            return super().numbers_in(attributes, name)
        items = flattened(attributes[name], name)
        return items if all(isinstance(item, (int, float)) for item in items) else []

    def from_host(self, data: Any) -> torch.Tensor:
        if not isinstance(data, (np.ndarray, np.generic)):
            return torch.tensor(data, device=self.device)
        if torch.compiler.is_dynamo_compiling():
            return torch.as_tensor(np.array(data, order="C"), device=self.device)
        array = np.array(NUMPY.from_host(data), order="C")  # torch refuses a byte-swapped array
        if NUMPY.type_of(array) == "bfloat16":
            return torch.as_tensor(array.view(np.int16), device=self.device).view(torch.bfloat16)
        return torch.as_tensor(array, device=self.device)

    def empty(self, shape: tuple[int, ...], dtype: str) -> torch.Tensor:
        return torch.empty(shape, dtype=DTYPES[dtype], device=self.device)

    def type_of(self, array: torch.Tensor) -> str:
        return type_name(array.dtype)

    def convert(self, array: torch.Tensor, dtype: str) -> torch.Tensor:
        if array.dtype == torch.uint64 and dtype.startswith("int"):  # torch cannot clamp this type
            signed = array.view(torch.int64)
            array = torch.where(signed < 0, torch.iinfo(torch.int64).max, signed)
        if dtype == "int32":
            limits = torch.iinfo(torch.int32)
            array = (array.nan_to_num() if array.dtype == torch.float64 else array.long()).clamp(
                limits.min, limits.max
            )
        return array.to(DTYPES[dtype])

    def describe(self, name: str, attributes: dict[str, Any], shapes: Shapes) -> list[Any]:
        operator = OPERATORS[name]
        attributes = schema_values(operator, attributes)
        if not (torch.compiler.is_dynamo_compiling() or private.is_tracing()):
            return output_shapes(name, attributes, shapes)
        blanks = [None if x is None else torch.empty(x, dtype=torch.float32, device="meta") for x in shapes]
        return [output.shape for output in call_op(operator, attributes, blanks)]

    def check_before_copy(self, name: str, attributes: dict[str, Any], shapes: Shapes) -> None:
        if not (torch.compiler.is_compiling() or private.is_tracing()):
            self.describe(name, attributes, shapes)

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
