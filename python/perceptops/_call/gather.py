"""Finds the array library that serves a call, and makes the call's inputs its arrays."""

import sys
from typing import Any

import numpy as np

from perceptops._call.cupy import CupyLibrary
from perceptops._call.dlpack import DLPackLibrary
from perceptops._call.library import Library, check_device, first_of, type_error
from perceptops._call.numpy import NUMPY
from perceptops._operators import OPERATORS, port_at

_HOST_DATA = (np.ndarray, np.generic, list, tuple, range, int, float)

_OPTIONAL = {
    name: {i for i, port in enumerate(row.inputs) if port.optional} for name, row in OPERATORS.items()
}


def gather(name: str, inputs: list[Any]) -> list[Any]:
    """The inputs as arrays of one library. NumPy arrays, lists and numbers follow the other tensors.

    If they are such arrays already, the result is the same list.
    """
    first = first_of(inputs) if inputs[0] is None else inputs[0]
    kind = type(first)
    for position, given in enumerate(inputs):
        if type(given) is not kind and not (given is None and position in _OPTIONAL[name]):
            return _gather_mixed(name, inputs)
    if kind is np.ndarray or is_torch_tensor(first):  # torch's ops compare the devices themselves
        return inputs
    return _gather_mixed(name, inputs)


def library_of(array: Any) -> Library:
    """For one of the arrays that `gather` gives."""
    if type(array) is np.ndarray:
        return NUMPY
    if is_torch_tensor(array):
        import perceptops._call.torch.library

        return perceptops._call.torch.library.TorchLibrary(array)
    # A library that is not loaded has no arrays, so it is not imported to find out.
    if "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray):
        return CupyLibrary(array)
    return DLPackLibrary(array)


def is_torch_tensor(tensor: Any) -> bool:
    """It imports nothing. Nor does it look into sys.modules, all of which torch.compile would then walk."""
    return tensor is not None and hasattr(type(tensor), "__torch_dispatch__")


def _gather_mixed(name: str, inputs: list[Any]) -> list[Any]:
    library: Library = NUMPY
    for position, given in enumerate(inputs):
        if isinstance(given, _HOST_DATA) or (library.name == "torch" and is_torch_tensor(given)):
            continue
        port = port_at(OPERATORS[name], position)
        if given is None and port.optional:
            continue
        label = f"{name}: {port.name}"
        if not (
            is_torch_tensor(given) or (hasattr(given, "__dlpack__") and hasattr(given, "__dlpack_device__"))
        ):
            raise TypeError(f"{label}: expected a NumPy array or a DLPack tensor, got {type(given).__name__}")
        found = library_of(given)
        if library is NUMPY:
            library = found
        elif type(found) is not type(library):
            raise type_error(label, f"a {library.name} tensor like the others", given)
        else:
            check_device(label, library.device, found.device)
    if library is NUMPY:
        return [None if x is None else np.asarray(x) for x in inputs]
    return [_as_array_of(library, _unrounded(name, i, x)) for i, x in enumerate(inputs)]


def _unrounded(name: str, position: int, given: Any) -> Any:
    """torch would make float32 of a list of coordinates."""
    is_list = isinstance(given, (list, tuple))
    return np.asarray(given) if is_list and "float64" in port_at(OPERATORS[name], position).types else given


def _as_array_of(library: Library, given: Any) -> Any:
    if given is None:
        return None
    return library.from_host(given) if isinstance(given, _HOST_DATA) else library.take(given)
