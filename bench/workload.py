"""One call of an operator, with its input."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Workload:
    """`tensors` and `options` are the operator's arguments, by name. A tensor may be a list of them."""

    operator: str
    tensors: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)
    dtype: str = "float32"
    in_float32: tuple[str, ...] = ()
    """The tensors that do not take `dtype`."""

    def __post_init__(self) -> None:
        wide = {name: np.ascontiguousarray(self.tensors[name], "float32") for name in self.in_float32}
        self.tensors = self.converted(self._rounded) | wide

    def _rounded(self, array: Array) -> Array:
        """NumPy has no bfloat16 of its own, so those values are held in float32."""
        if array.dtype.kind != "f":
            return array
        array = np.ascontiguousarray(array, "float16" if self.dtype == "float16" else "float32")
        return (array.view("uint32") & 0xFFFF0000).view("float32") if self.dtype == "bfloat16" else array

    def converted(self, convert: Callable[[Array], Any]) -> dict[str, Any]:
        return {
            name: [convert(x) for x in tensor] if isinstance(tensor, list) else convert(tensor)
            for name, tensor in self.tensors.items()
        }

    def as_float32(self) -> dict[str, Any]:
        return self.converted(lambda x: x.astype("float32", copy=False) if x.dtype.kind == "f" else x)

    def on(self, device: str) -> dict[str, Any]:
        """The tensors in the workload's type: NumPy's on the CPU, and PyTorch's on the GPU."""
        if device != "cpu":
            return self.in_torch(device)
        if self.dtype != "bfloat16":
            return self.tensors
        import ml_dtypes

        narrow = self.converted(lambda x: x.astype(ml_dtypes.bfloat16) if x.dtype.kind == "f" else x)
        return narrow | {name: self.tensors[name] for name in self.in_float32}

    def in_torch(self, device: str) -> dict[str, Any]:
        """On the CPU they are float32, which other libraries handle at least as fast as 16-bit types."""
        import torch

        dtype = torch.float32 if device == "cpu" else getattr(torch, self.dtype)
        narrow = self.converted(
            lambda x: torch.from_numpy(x).to(device, dtype if x.dtype.kind == "f" else None)
        )
        return narrow | {name: torch.from_numpy(self.tensors[name]).to(device) for name in self.in_float32}


def to_numpy(tensor: Any) -> Array:
    """Any library's tensor on the host, with floats as float32."""
    if hasattr(tensor, "detach"):
        tensor = (tensor.float() if tensor.is_floating_point() else tensor).detach().cpu()
    array = np.asarray(tensor)
    return array if array.dtype.kind in "iub" else array.astype("float32", copy=False)
