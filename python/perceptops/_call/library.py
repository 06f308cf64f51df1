"""What the operators need of an array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from perceptops import _native
from perceptops._operators import OPERATORS, port_at, types_of

Positions = tuple[int, ...]
Shapes = Sequence[Sequence[Any] | None]
Targets = list[Any] | None


def first_of(inputs: Sequence[Any]) -> Any:
    """The first input that is given, which tells the library and the device."""
    for given in inputs:
        if given is not None:
            return given
    return None


def shapes_of(inputs: Sequence[Any], batchless: Positions = ()) -> Shapes:
    """As the operator sees them."""
    return [None if x is None else (1, *x.shape) if i in batchless else x.shape for i, x in enumerate(inputs)]


def output_shapes(name: str, attributes: dict[str, Any], shapes: Shapes) -> list[Any]:
    operator = OPERATORS[name]
    views = [
        None if x is None else (types_of(operator, port_at(operator, i))[0], x) for i, x in enumerate(shapes)
    ]
    return [shape for _, shape in _native.describe(name, attributes, views)]


def _numbers_in(value: Any) -> Sequence[float]:
    items = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(items, (list, tuple, range)):
        return [items] if isinstance(items, (int, float)) else []
    if set(map(type, items)) <= {int, float}:
        return items
    parts = [_numbers_in(item) for item in items]
    return [number for part in parts for number in part] if all(parts) else []


class Memory(ABC):
    """How the kernels reach a library's arrays on one device. A type is NumPy's name for it."""

    @abstractmethod
    def is_readable(self, array: Any, may_have_strides: bool) -> bool: ...

    @abstractmethod
    def dense(self, array: Any) -> Any: ...

    @abstractmethod
    def view(self, array: Any) -> "_native.View": ...

    @abstractmethod
    def allocate(self, shape: tuple[int, ...], dtype: str) -> tuple[Any, object]:
        """A new array, and its address or a buffer."""

    @abstractmethod
    def context(self) -> tuple[int, int, int]:
        """The GPU's index or -1, the stream, and the most CPU threads or 0."""

    def is_writable(self, target: Any) -> bool:
        """Whether it is this library's array, on this device, and open to the kernels."""
        return False

    def readable(
        self, name: str, inputs: list[Any], attributes: dict[str, Any], batchless: Positions = ()
    ) -> list[Any]:
        """The inputs, with a dense copy of each that the kernels cannot read. Without any, the same list."""
        operator = OPERATORS[name]
        stays = [x is None or self.is_readable(x, port_at(operator, i).strided) for i, x in enumerate(inputs)]
        if all(stays):
            return inputs
        output_shapes(name, attributes, shapes_of(inputs, batchless))  # refuses before anything is copied
        return [x if is_kept else self.dense(x) for x, is_kept in zip(inputs, stays, strict=True)]

    def run(
        self,
        name: str,
        inputs: list[Any],
        attributes: dict[str, Any],
        targets: Targets = None,
        batchless: Positions = (),
        squeezed: Positions = (),
    ) -> list[Any]:
        """The long way, for readable arrays of types that have kernels. The arguments are those of `call`."""
        if targets is None or not all(x is None or self.is_writable(x) for x in targets):
            targets = []
        return _native.run(
            name,
            [None if x is None else self.view(x) for x in inputs],
            attributes,
            [None if x is None else (x, self.view(x)) for x in targets],
            batchless,
            squeezed,
            self.allocate,
            *self.context(),
        )


class Library(ABC):
    """An array library on one device. Its arrays have `shape`, `ndim` and `reshape`."""

    name: str
    xp: Any
    """Its module of array functions, for `compute`."""

    @property
    @abstractmethod
    def device(self) -> object: ...

    def has_short_way(self) -> bool:
        """Whether `run_short` may serve any call at this moment."""
        return False

    def run_short(
        self,
        name: str,
        inputs: list[Any],
        attributes: dict[str, Any],
        targets: Targets,
        batchless: Positions,
        squeezed: Positions,
        /,
    ) -> list[Any] | None:
        """The short way, or None if the call must take the long one."""
        return None

    @abstractmethod
    def readable(
        self, name: str, inputs: list[Any], attributes: dict[str, Any], batchless: Positions
    ) -> list[Any]:
        """The inputs in a layout that `run` takes. If they have one, the same list."""

    @abstractmethod
    def run(
        self,
        name: str,
        inputs: list[Any],
        attributes: dict[str, Any],
        targets: Targets,
        batchless: Positions,
        squeezed: Positions,
    ) -> list[Any]:
        """The long way. Like the short one, it writes to all of the targets or to none."""

    def take(self, tensor: Any) -> Any:
        """A caller's tensor as an array to work on."""
        return tensor

    def give(self, arrays: list[Any]) -> list[Any]:
        """Results as the caller's kind of tensor."""
        return arrays

    @abstractmethod
    def check_target(self, label: str, target: Any) -> None:
        """Raises unless `copy_to` can write to it, given the right type and shape."""

    def copy_to(self, target: Any, array: Any) -> None:
        target[...] = array

    def is_free_to_read(self, array: Any) -> bool:
        """Whether NumPy can see its values without waiting for a GPU or disturbing a trace."""
        return False

    def may_read(self, array: Any) -> bool:
        """Whether a call may depend on its values, if need be after a wait. One that is recorded may not."""
        return True

    def to_host(self, array: Any) -> Any:
        """Its values as a NumPy array, where they may be read."""
        return np.asarray(array)

    def refuse_later(self, condition: Any, message: str) -> bool:
        """Makes a recorded call fail if the condition holds when it runs. False if there is no way to."""
        return False

    def numbers_in(self, attributes: dict[str, Any], name: str) -> Sequence[float]:
        """An attribute's numbers, or none if it holds anything else."""
        return _numbers_in(attributes[name])

    def compute(self, function: Callable[["Library", list[Any]], list[Any]], arrays: list[Any]) -> list[Any]:
        """Runs a function that is written with `xp`, and gives its results as the caller's kind of tensor."""
        return function(self, arrays)

    def describe(self, name: str, attributes: dict[str, Any], shapes: Shapes) -> list[Any]:
        """Checks attributes and the inputs' shapes, whatever the types, and gives the outputs' shapes."""
        return output_shapes(name, attributes, shapes)

    def check_before_copy(self, name: str, attributes: dict[str, Any], shapes: Shapes) -> None:
        """A view may be far larger than memory, so a call is refused before any input is copied."""
        output_shapes(name, attributes, shapes)

    @abstractmethod
    def from_host(self, data: Any) -> Any:
        """A NumPy array, a list or a number as an array on this device."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: str) -> Any: ...

    @abstractmethod
    def type_of(self, array: Any) -> str: ...

    @abstractmethod
    def convert(self, array: Any, dtype: str) -> Any:
        """Integers that do not fit saturate, so a wild count or coordinate never wraps into a valid one."""

    @abstractmethod
    def exact_topk(self, array: Any, k: int, axis: int, largest: bool) -> list[Any]:
        """Top-k with valid arguments that no kernel serves: of another real type, or with a k of 0."""

    @abstractmethod
    def join_rows(self, arrays: list[Any]) -> Any:
        """Concatenates matrices of any one type along axis 1."""


def type_error(label: str, expected: str, given: Any) -> TypeError:
    return TypeError(f"{label}: expected {expected}, got {type(given).__module__}.{type(given).__name__}")


def check_device(label: str, expected: object, given: object) -> None:
    if given != expected:
        raise ValueError(f"{label}: expected a tensor on {expected} like the others, got one on {given}")
