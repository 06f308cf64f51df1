"""What the operators need of an array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from perceptops import _native
from perceptops._operators import OPERATORS, port_at, types_of

Shapes = Sequence[Sequence[Any] | None]


def shapes_of(inputs: Sequence[Any]) -> Shapes:
    return [None if x is None else x.shape for x in inputs]


def output_shapes(operator: str, attributes: dict[str, Any], shapes: Shapes) -> list[Any]:
    row = OPERATORS[operator]
    views = [None if x is None else (types_of(row, port_at(row, i))[0], x) for i, x in enumerate(shapes)]
    return [shape for _, shape in _native.describe(operator, attributes, views)]


def readable(
    operator: str,
    attributes: dict[str, Any],
    inputs: list[Any],
    is_readable: Callable[[Any, bool], bool],
    copy: Callable[[Any], Any],
) -> list[Any]:
    """The inputs, with a dense copy of each that the kernels cannot read where it lies.

    `is_readable` is also told whether the input may have strides.
    """
    row = OPERATORS[operator]
    stays = [x is None or is_readable(x, port_at(row, i).strided) for i, x in enumerate(inputs)]
    if all(stays):
        return inputs
    output_shapes(operator, attributes, shapes_of(inputs))  # refuses before anything is copied
    return [x if is_kept else copy(x) for x, is_kept in zip(inputs, stays, strict=True)]


class Library(ABC):
    """An array library on one device. Its arrays have `shape`, `ndim` and `reshape`.

    A type is NumPy's name for it, such as "float32".
    """

    name: str
    device: object

    def run_plain(
        self,
        operator: str,
        attributes: dict[str, Any],
        inputs: list[Any],
        batchless: tuple[int, ...],
        squeezed: tuple[int, ...],
        /,
    ) -> list[Any] | None:
        """`run_converted` in one trip into C++, or None if the call must go the long way."""
        return None

    def take(self, tensor: Any) -> Any:
        """A caller's tensor as an array to work on."""
        return tensor

    def give(self, arrays: list[Any]) -> list[Any]:
        """Results as the caller's kind of tensor."""
        return arrays

    def with_batch(self, array: Any) -> Any:
        return array[None]

    def without_batch(self, arrays: list[Any]) -> list[Any]:
        return [array[0, ...] for array in arrays]

    def without_last_axis(self, array: Any) -> Any:
        return array[..., 0]

    def describe(self, operator: str, attributes: dict[str, Any], shapes: Shapes) -> list[Any]:
        """Checks attributes and the inputs' shapes, whatever the types, and gives the outputs' shapes."""
        return output_shapes(operator, attributes, shapes)

    def check_before_copy(self, operator: str, attributes: dict[str, Any], shapes: Shapes) -> None:
        """A view may be far larger than memory, so a call is refused before any input is copied."""
        output_shapes(operator, attributes, shapes)

    @abstractmethod
    def from_host(self, data: Any) -> Any:
        """A NumPy array, a list or a number as an array on this device."""

    @abstractmethod
    def type_of(self, array: Any) -> str: ...

    @abstractmethod
    def convert(self, array: Any, dtype: str) -> Any:
        """Integers that do not fit saturate, so a wild count or coordinate never wraps into a valid one."""

    @abstractmethod
    def run(self, operator: str, attributes: dict[str, Any], inputs: list[Any]) -> list[Any]:
        """Runs an operator of the table on arrays of types that it has kernels for."""

    @abstractmethod
    def exact_topk(self, array: Any, k: int, axis: int, largest: bool) -> list[Any]:
        """Top-k with valid arguments that no kernel serves: of another real type, or with a k of 0."""

    @abstractmethod
    def join_rows(self, arrays: list[Any]) -> Any:
        """Concatenates matrices of any one type along axis 1."""
