"""Reads a model's inputs from a user's files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perceptops._io.arrays import read_arrays
from perceptops._runtime.scans import feed_scan, is_array_of_points, is_scan, takes_points
from perceptops._runtime.session import describe_port, dtype_of

Arrays = dict[str, NDArray[Any]]


class _Given(NamedTuple):
    path: Path
    array: NDArray[Any] | None  # None for a cloud's file, which is read once its input is known.


def split_argument(argument: str) -> tuple[str | None, Path]:
    """FILE or NAME=FILE. A file may have an equals sign in its own name."""
    name, sign, file = argument.partition("=")
    return (name, Path(file)) if sign and not Path(argument).exists() else (None, Path(argument))


def read_feeds(
    session: Any, arguments: Sequence[str], cloud_options: Mapping[str, Any]
) -> tuple[Arrays, list[str]]:
    """The feeds, and a line on each scan among them, which is read with `read_cloud`'s options."""
    required = {port.name: port for port in session.get_inputs()}
    ports = required | {port.name: port for port in session.get_overridable_initializers()}
    wanted = f"the model takes {'; '.join(map(describe_port, required.values())) or 'no input'}"
    given = _assign(arguments, ports, list(required), wanted)
    feeds, lines = {name: one.array for name, one in given.items() if one.array is not None}, []
    scans = [name for name, one in given.items() if one.array is None or _is_npy_scan(one, ports[name])]
    for name in scans:
        # With several scans, nothing says whose points an input counts.
        others = [port for port in required.values() if port.name != name and len(scans) == 1]
        scan, line = feed_scan(given[name].path, cloud_options, ports[name], others)
        feeds = scan | feeds | {name: scan[name]}
        lines.append(line)
    if missing := [name for name in required if name not in feeds]:
        raise ValueError(f"no array is given for {', '.join(missing)}: {wanted}")
    return {name: _converted(array, ports[name]) for name, array in feeds.items()}, lines


def _assign(
    arguments: Sequence[str], ports: dict[str, Any], required: list[str], wanted: str
) -> dict[str, _Given]:
    """Arrays go to the inputs of their names, a scan to the one that takes points, and the rest in order."""
    given: dict[str, _Given] = {}
    unnamed: list[_Given] = []
    for name, path in map(split_argument, arguments):
        arrays = {name or "": None} if is_scan(path) else _arrays_in(path, name)
        if name is None and len(arrays) == 1 and not arrays.keys() & ports.keys():
            unnamed.append(_Given(path, next(iter(arrays.values()))))
            continue
        for key, array in arrays.items():
            if key not in ports:
                raise ValueError(f"{path}: no input is named {key}: {wanted}")
            if key in given:
                raise ValueError(f"{path}: the input {key} is given twice")
            given[key] = _Given(path, array)
    unfed = [ports[name] for name in required if name not in given]
    if len(unnamed) > len(unfed):
        raise ValueError(f"there are more arrays than inputs: {wanted}")
    for one in sorted(unnamed, key=lambda one: one.array is not None):
        port = unfed[0] if one.array is not None else _input_for_scan(one.path, unfed, wanted)
        given[port.name] = one
        unfed.remove(port)
    return given


def _is_npy_scan(given: _Given, port: Any) -> bool:
    return (
        given.path.suffix.lower() == ".npy"
        and given.array is not None
        and is_array_of_points(given.array, port)
    )


def _arrays_in(path: Path, name: str | None) -> Arrays:
    try:
        arrays = read_arrays(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if name is None:
        return arrays
    if len(arrays) > 1 and name not in arrays:
        raise ValueError(f"{path} holds {', '.join(arrays)}, and nothing named {name}")
    return {name: arrays.get(name, next(iter(arrays.values())))}


def _input_for_scan(path: Path, unfed: Sequence[Any], wanted: str) -> Any:
    fitting = list(filter(takes_points, unfed))
    if len(fitting) != 1:
        names = " and ".join(port.name for port in fitting) or "no input"
        raise ValueError(
            f"{path}: {names} could take its points: {f'pass NAME={path}' if fitting else wanted}"
        )
    return fitting[0]


def _converted(array: NDArray[Any], port: Any) -> NDArray[Any]:
    """Numbers may be rounded to a narrower float, but none may overflow or lose a fraction."""
    dtype = dtype_of(port)
    if array.dtype.kind in "biuf":
        with np.errstate(over="ignore", invalid="ignore"):
            converted = array.astype(dtype, copy=False)
        if (np.isfinite(converted) == np.isfinite(array) if dtype.kind == "f" else converted == array).all():
            return converted
    raise ValueError(f"the input {describe_port(port)} cannot hold the {array.dtype} values given")
