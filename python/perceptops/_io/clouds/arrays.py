"""Clouds that were saved as arrays or tables: NumPy's files, and Feather, which Argoverse uses."""

from collections.abc import Sequence
from pathlib import Path

from perceptops._io.arrays import expect_numbers, read_arrays
from perceptops._io.clouds.fields import Cloud, Fields, cloud_of, positions, spread

_MOST_UNNAMED_FIELDS = 64
# A longer last axis is more likely the width of [C,H,W], or the points of [B,C,M].
_MOST_ORGANISED_FIELDS = 16


def read_numpy(path: Path, wanted: Sequence[str]) -> Cloud:
    arrays = read_arrays(path)
    if len(arrays) > 1 and "points" not in arrays:
        raise ValueError(f"expected one array, or one named points, but found {', '.join(arrays)}")
    array = arrays.get("points", next(iter(arrays.values())))
    if array.dtype.names:
        columns = {name: array.reshape(-1)[name] for name in array.dtype.names}
        numeric = {
            name: values for name, values in columns.items() if values.dtype.kind in "fiu" and values.size
        }
        return cloud_of([field for name, values in numeric.items() for field in spread(name, values)], wanted)
    organised = None
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    elif array.ndim == 3 and 0 < array.shape[2] <= _MOST_ORGANISED_FIELDS:
        organised = array.shape[0], array.shape[1]
        array = array.reshape(-1, array.shape[2])
    if array.ndim != 2 or array.shape[1] > max(len(array), _MOST_UNNAMED_FIELDS):
        raise ValueError(
            f"expected a row for each point, shape [M,C] or [H,W,C], but the shape is {list(array.shape)}"
        )
    fields = list(zip(positions(array.shape[1]), expect_numbers("the array", array).T, strict=True))
    return cloud_of(fields, wanted)._replace(organised=organised)


def read_feather(path: Path) -> Fields:
    from pyarrow import feather, types

    with path.open("rb") as file:  # pyarrow would take some names for addresses.
        table = feather.read_table(file)
    table.validate(full=True)
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    return [
        (name, column.to_numpy())
        for name, column in zip(table.column_names, table.columns, strict=True)
        if (types.is_integer(column.type) or types.is_floating(column.type)) and name not in index
    ]
