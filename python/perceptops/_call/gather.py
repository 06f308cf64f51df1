"""Finds the array library that serves a call, and makes the call's inputs its arrays."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from perceptops._call import Library
from perceptops._call.cupy import CupyLibrary
from perceptops._call.dlpack import DLPackLibrary
from perceptops._call.numpy import NUMPY
from perceptops._operators import OPERATORS, port_at

_HOST_DATA = (np.ndarray, np.generic, list, tuple, range, int, float)

_OPTIONAL = {
    name: {i for i, port in enumerate(row.inputs) if port.optional} for name, row in OPERATORS.items()
}


def run_on_numpy(operator: str, attributes: dict[str, Any], inputs: list[Any]) -> list[Any] | None:
    """A plain call on NumPy's arrays, or None. Trying it before `gather` saves a fifth of a small call."""
    if type(inputs[0]) is type(inputs[-1]) is np.ndarray:  # torch.compile must not meet the native call
        return NUMPY.run_plain(operator, attributes, inputs, (), ())
    return None


def gather(operator: str, inputs: Sequence[Any]) -> tuple[Library, list[Any]]:
    """The library of the inputs, and each as its array. NumPy arrays, lists and numbers follow the others."""
    kind = type(inputs[0])
    for position, given in enumerate(inputs):
        if type(given) is not kind and not (given is None and position in _OPTIONAL[operator]):
            break
    else:  # the usual case, and a cheap test
        if kind is np.ndarray:
            return NUMPY, list(inputs)
        if _is_torch_tensor(inputs[0]):  # the ops compare the devices themselves
            return _torch_library(inputs[0]), list(inputs)
    return _gather_mixed(operator, inputs)


def _gather_mixed(operator: str, inputs: Sequence[Any]) -> tuple[Library, list[Any]]:
    library: Library = NUMPY
    for position, given in enumerate(inputs):
        if isinstance(given, _HOST_DATA):
            continue
        port = port_at(OPERATORS[operator], position)
        if given is None and port.optional:
            continue
        name = f"{operator}: {port.name}"
        found = _library_of(given, name)
        if library is NUMPY:
            library = found
        elif type(found) is not type(library):
            raise TypeError(
                f"{name}: expected a {library.name} tensor like the others, "
                f"got {type(given).__module__}.{type(given).__name__}"
            )
        elif found.device != library.device:
            raise ValueError(
                f"{name}: expected a tensor on {library.device} like the others, got one on {found.device}"
            )
    if library is NUMPY:
        return library, [None if x is None else np.asarray(x) for x in inputs]
    return library, [_as_array_of(library, x) for x in inputs]


def _as_array_of(library: Library, given: Any) -> Any:
    if given is None:
        return None
    return library.from_host(given) if isinstance(given, _HOST_DATA) else library.take(given)


def _is_torch_tensor(tensor: Any) -> bool:
    # A library that is not loaded has no tensors, so none is imported to find out.
    return "torch" in sys.modules and isinstance(tensor, sys.modules["torch"].Tensor)


def _torch_library(tensor: Any) -> Library:
    import perceptops._call.torch.library

    return perceptops._call.torch.library.TorchLibrary(tensor.device)


def _library_of(tensor: Any, name: str) -> Library:
    if _is_torch_tensor(tensor):
        return _torch_library(tensor)
    if "cupy" in sys.modules and isinstance(tensor, sys.modules["cupy"].ndarray):
        return CupyLibrary(tensor)
    if hasattr(tensor, "__dlpack__") and hasattr(tensor, "__dlpack_device__"):
        return DLPackLibrary(tensor)
    raise TypeError(f"{name}: expected a NumPy array or a DLPack tensor, got {type(tensor).__name__}")
