"""Reads a point cloud of any supported format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from perceptops._io.arrays import expect_numbers, read_arrays
from perceptops._io.clouds.fields import Cloud, Fields, axis_of, cloud_of, no_axes, positions, spread
from perceptops._io.clouds.las import USUAL_FIELDS, read_las
from perceptops._io.clouds.pcd import read_pcd
from perceptops._io.clouds.ply import read_ply
from perceptops._io.clouds.raw import read_raw
from perceptops._io.clouds.text import read_text_cloud

__all__ = ["CLOUD_SUFFIXES", "Cloud", "read_cloud"]

_MOST_UNNAMED_FIELDS = 64


@contextmanager
def _parsing(kind: str) -> Iterator[None]:
    """A damaged file raises all manner of exceptions, and the LAZ decoder's panic is no Exception."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit, ImportError, FileNotFoundError, PermissionError):
        raise
    except BaseException as error:
        detail = str(error).strip().partition("\n")[0].partition("; use `")[0] or type(error).__name__
        raise ValueError(f"the file is cut off, damaged or not {kind} ({detail})") from error


def _read_numpy(path: Path) -> Fields:
    arrays = read_arrays(path)
    if len(arrays) > 1 and "points" not in arrays:
        raise ValueError(f"expected one array, or one named points, but found {', '.join(arrays)}")
    array = arrays.get("points", next(iter(arrays.values())))
    if array.dtype.names:
        columns = {name: array.reshape(-1)[name] for name in array.dtype.names}
        return [
            field
            for name, values in columns.items()
            if values.dtype.kind in "fiu" and values.size
            for field in spread(name, values)
        ]
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim != 2 or array.shape[1] > max(len(array), _MOST_UNNAMED_FIELDS):
        raise ValueError(f"expected a row for each point, shape [M,C], but the shape is {list(array.shape)}")
    return list(zip(positions(array.shape[1]), expect_numbers("the array", array).T, strict=True))


_DECLARED = {
    ".pcd": ("PCD", read_pcd),
    ".ply": ("PLY", read_ply),
    ".las": ("LAS", read_las),
    ".laz": ("LAZ", read_las),
}
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".xyz", ".pts", ".asc")
CLOUD_SUFFIXES = (".bin", *_DECLARED, ".npy", ".npz", *_TEXT_SUFFIXES)


def read_cloud(
    path: Path,
    *,
    columns: int | None = None,
    fields: str = "",
    skip_lines: int | None = None,
    decimal_mark: str | None = None,
) -> Cloud:
    """`columns` is the width of a .bin file. `skip_lines` and `decimal_mark` are for text."""
    suffix = path.suffix.lower()
    if not path.stat().st_size and path.is_file():
        raise ValueError("the file is empty")
    if suffix not in CLOUD_SUFFIXES:
        raise ValueError(f"not a kind of cloud that can be read: those are {', '.join(CLOUD_SUFFIXES)}")
    wanted = [name.strip() for name in fields.split(",") if name.strip()]
    if suffix in _TEXT_SUFFIXES:
        return read_text_cloud(path, wanted, skip_lines, decimal_mark)
    if suffix not in _DECLARED:
        return cloud_of(read_raw(path, columns) if suffix == ".bin" else _read_numpy(path), wanted)
    kind, reader = _DECLARED[suffix]
    with _parsing(kind):
        found = reader(path)
    names = [name for name, _ in found]
    if names and not wanted and not any(map(axis_of, names)):
        raise no_axes(names)
    return cloud_of(found, wanted or (USUAL_FIELDS if reader is read_las else ()))
