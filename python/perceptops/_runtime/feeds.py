"""Reads a model's inputs from a user's files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._io.arrays import read_arrays
from perceptops._runtime.scans import feed_scan, is_array_of_points, is_scan, takes_points
from perceptops._runtime.session import describe_port, dtype_of

Arrays = dict[str, NDArray[Any]]


def split_argument(argument: str) -> tuple[str | None, Path]:
    """FILE or NAME=FILE. A file may have an equals sign in its own name."""
    name, sign, file = argument.partition("=")
    return (name, Path(file)) if sign and not Path(argument).exists() else (None, Path(argument))


def read_feeds(
    session: Any, arguments: Sequence[str], cloud_options: Mapping[str, Any]
) -> tuple[Arrays, list[str]]:
    """The feeds, and a line on each scan among them, which is read with `read_cloud`'s options.

    Arrays go to the inputs of their names, and lone arrays of other names to the rest, in order.
    """
    required = [port.name for port in session.get_inputs()]
    ports = {port.name: port for port in (*session.get_inputs(), *session.get_overridable_initializers())}
    wanted = f"the model takes {'; '.join(describe_port(ports[name]) for name in required) or 'no input'}"
    given: dict[str, tuple[Path, NDArray[Any] | None]] = {}  # A cloud's file is read once its input is known.
    unnamed: list[tuple[Path, NDArray[Any] | None]] = []
    for name, path in map(split_argument, arguments):
        arrays = {name or "": None} if is_scan(path) else _arrays_in(path, name)
        if name is None and len(arrays) == 1 and not arrays.keys() & ports.keys():
            unnamed.append((path, next(iter(arrays.values()))))
            continue
        for key, array in arrays.items():
            if key not in ports:
                raise ValueError(f"{path}: no input is named {key}: {wanted}")
            if key in given:
                raise ValueError(f"{path}: the input {key} is given twice")
            given[key] = path, array
    unfed = [name for name in required if name not in given]
    if len(unnamed) > len(unfed):
        raise ValueError(f"there are more arrays than inputs: {wanted}")
    for path, array in sorted(unnamed, key=lambda one: one[1] is not None):
        name = (
            unfed[0] if array is not None else _input_for_scan(path, [ports[name] for name in unfed], wanted)
        )
        given[name] = path, array
        unfed.remove(name)

    feeds, lines = {}, []
    for name, (path, array) in given.items():
        if array is not None and not is_array_of_points(array, ports[name]):
            feeds[name] = array
            continue
        scan, line = feed_scan(
            path, cloud_options, ports[name], [ports[other] for other in required if other != name]
        )
        feeds |= {key: values for key, values in scan.items() if key == name or key not in given}
        lines.append(line)
    if missing := [name for name in required if name not in feeds]:
        raise ValueError(f"no array is given for {', '.join(missing)}: {wanted}")
    return {name: _converted(array, ports[name]) for name, array in feeds.items()}, lines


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


def _input_for_scan(path: Path, unfed: Sequence[Any], wanted: str) -> str:
    fitting = [port.name for port in unfed if takes_points(port)]
    if len(fitting) != 1:
        remedy = f"say which as NAME={path}" if fitting else wanted
        raise ValueError(
            f"{path}: {' and '.join(fitting) or 'no input'} could take a scan's points: {remedy}"
        )
    return str(fitting[0])


def _converted(array: NDArray[Any], port: Any) -> NDArray[Any]:
    """Numbers may be rounded to a narrower float, but none may overflow or lose a fraction."""
    dtype = dtype_of(port)
    if array.dtype.kind in "biuf":
        with np.errstate(over="ignore", invalid="ignore"):
            converted = array.astype(dtype, copy=False)
        if (np.isfinite(converted) == np.isfinite(array) if dtype.kind == "f" else converted == array).all():
            return converted
    raise ValueError(f"the input {describe_port(port)} cannot hold the {array.dtype} values given")
