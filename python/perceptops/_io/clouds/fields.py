"""Chooses and orders the fields of a cloud, in the same way for every format."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perceptops._io.errors import Unsettled

# Each field's name and values, in the file's order. A field without a name goes by its position, from "1".
Fields = list[tuple[str, NDArray[Any]]]
NAME_THE_AXES = "name x, y and z with `fields`"

_MOST_LISTED = 16
_AXIS = re.compile(r"(?:(?:pos|position|point|points|coord)[ _.]?)?([xyz])(?:[ _]*[(\[].*[)\]]|[ _]m)?")


class Cloud(NamedTuple):
    """What `read_cloud` gives."""

    points: NDArray[np.floating[Any]]
    """[M,C], x y z first. It is float32 if that holds the file's types, and else float64."""
    names: list[str]
    """Those of the C fields."""
    width: int
    """How many fields a point has in the file."""
    organised: tuple[int, int] | None = None
    """The rows and columns that the points were stored in, where an array had both."""

    @property
    def reading(self) -> str:
        """Such as "columns x y z of 5"."""
        joined = ", {} rows of {} points as one cloud".format(*self.organised) if self.organised else ""
        return f"columns {_listed(self.names, ' ')} of {self.width}{joined}"


def _listed(names: Sequence[str], separator: str) -> str:
    return separator.join([*names[:_MOST_LISTED], "..."] if len(names) > _MOST_LISTED else names)


def positions(width: int) -> list[str]:
    return [str(number) for number in range(1, width + 1)]


def spread(name: str, values: NDArray[Any]) -> Fields:
    """A field with several values a point becomes name_0, name_1 and so on."""
    if values.ndim == 1:
        return [(name, values)]
    return [(f"{name}_{index}", column) for index, column in enumerate(values.reshape(len(values), -1).T)]


def axis_of(name: str) -> str | None:
    """The axis that a name such as `X`, `y (m)` or `pos_z` stands for."""
    match = _AXIS.fullmatch(name.strip().lower())
    return match[1] if match else None


def _wanted_columns(names: Sequence[str], numeric: Sequence[int], wanted: Sequence[str]) -> list[int]:
    """Positions count all the file's columns, or only its numbers if they would else fall on words."""
    by_name = {names[column].lower(): column for column in numeric}
    for by_position in (
        {str(column + 1): column for column in numeric},
        dict(zip(positions(len(numeric)), numeric, strict=True)),
    ):
        known = by_name | by_position
        if not (unknown := [name for name in wanted if name.lower() not in known]):
            return [known[name.lower()] for name in wanted]
    listed = ", ".join(names[column] for column in numeric)
    raise Unsettled(f"no field is called {unknown[0]}", f"`fields` takes {listed}")


def choose(names: Sequence[str], numeric: Sequence[int], wanted: Sequence[str]) -> list[int]:
    """The wanted columns, by name or position; by default x, y and z, then the other numeric ones."""
    columns = list(numeric)
    if wanted:
        columns = _wanted_columns(names, numeric, wanted)
    elif any(axis_of(names[column]) for column in numeric):
        axes = [column for axis in "xyz" for column in numeric if axis_of(names[column]) == axis]
        if [axis_of(names[column]) for column in axes] != ["x", "y", "z"]:
            raise no_axes([names[column] for column in numeric])
        columns = axes + [column for column in numeric if column not in axes]
    if len(columns) < 3:
        raise ValueError(f"a point needs x, y and z, but has only {len(columns)} values")
    return columns


def no_axes(names: Sequence[str]) -> Unsettled:
    listed = _listed(names, ", ")
    return Unsettled(f"expected one each of x, y and z, but the fields are {listed}", NAME_THE_AXES)


def cloud_of(fields: Fields, wanted: Sequence[str]) -> Cloud:
    if not any(len(values) for _, values in fields):
        raise ValueError("holds no points")
    columns = choose([name for name, _ in fields], range(len(fields)), wanted)
    chosen = [fields[column][1] for column in columns]
    is_single = all(np.can_cast(values.dtype, np.float32) for values in chosen)
    with np.errstate(invalid="ignore"):  # A NaN may be a signalling one.
        points: NDArray[Any] = np.stack(chosen, axis=1, dtype=np.float32 if is_single else np.float64)
    return Cloud(points, [fields[column][0] for column in columns], len(fields))
