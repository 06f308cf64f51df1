"""The few steps that decode a head. A model takes them as nodes, and a saved head at once."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

END = 2**31 - 1  # Of any axis.
INT32 = 6  # ONNX's number for the type.


class Steps(Protocol):
    """The part of the model builder that decoding needs."""

    def add(self, op_type: str, inputs: Sequence[Any], **attributes: Any) -> Any: ...
    def constant(self, array: NDArray[Any]) -> Any: ...
    def integers(self, *numbers: int) -> Any: ...
    def slice(self, value: Any, axis: int, start: int, end: int = END) -> Any: ...
    def transpose(self, value: Any, *order: int) -> Any: ...


def sigmoid(logits: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits)))


def _softmax(logits: NDArray[Any], axis: int) -> NDArray[Any]:
    weights = np.exp(logits - logits.max(axis, keepdims=True))
    return np.asarray(weights / weights.sum(axis, keepdims=True))


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Cast": lambda array, to: array.astype({INT32: np.int32}[to]),
    "Concat": lambda *arrays, axis: np.concatenate(arrays, axis),
    "Mul": np.multiply,
    "Reshape": lambda array, shape: array.reshape([n or array.shape[i] for i, n in enumerate(shape)]),
    "Sigmoid": sigmoid,
    "Softmax": _softmax,
    "Sub": np.subtract,
}


class NumpySteps:
    def add(self, op_type: str, inputs: Sequence[Any], **attributes: Any) -> Any:
        with np.errstate(invalid="ignore"):
            return _OPERATIONS[op_type](*inputs, **attributes)

    def constant(self, array: NDArray[Any]) -> Any:
        return array

    def integers(self, *numbers: int) -> Any:
        return numbers

    def slice(self, value: Any, axis: int, start: int, end: int = END) -> Any:
        return value[(np.s_[:],) * axis + (np.s_[start:end],)]

    def transpose(self, value: Any, *order: int) -> Any:
        return value.transpose(order)
