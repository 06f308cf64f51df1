"""Reads a point cloud of any supported format."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from perceptops._io.clouds.arrays import read_feather, read_numpy
from perceptops._io.clouds.fields import Cloud, axis_of, cloud_of, no_axes
from perceptops._io.clouds.las import USUAL_FIELDS, read_las
from perceptops._io.clouds.pcd import read_pcd
from perceptops._io.clouds.ply import read_ply
from perceptops._io.clouds.raw import read_raw
from perceptops._io.clouds.text import read_text_cloud

__all__ = ["CLOUD_SUFFIXES", "Cloud", "read_cloud"]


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


_DECLARED = {
    ".pcd": ("PCD", read_pcd),
    ".ply": ("PLY", read_ply),
    ".las": ("LAS", read_las),
    ".laz": ("LAZ", read_las),
    ".feather": ("Feather", read_feather),
}
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".xyz", ".pts", ".asc")
CLOUD_SUFFIXES = (".bin", *_DECLARED, ".npy", ".npz", *_TEXT_SUFFIXES)


def _check_options(columns: int | None, skip_lines: int | None, decimal_mark: str | None) -> None:
    for name, count, least in (("columns", columns, 3), ("skip_lines", skip_lines, 0)):
        if count is not None and count < least:
            raise ValueError(f"read_cloud: {name}: expected at least {least}, got {count}")
    if decimal_mark not in (None, ".", ","):
        raise ValueError(f"read_cloud: decimal_mark: expected '.' or ',', got {decimal_mark!r}")


def read_cloud(
    path: str | os.PathLike[str],
    *,
    columns: int | None = None,
    fields: str | Sequence[str] = "",
    skip_lines: int | None = None,
    decimal_mark: str | None = None,
) -> Cloud:
    """Reads a point cloud. A file that could be read in two ways is refused, with the argument to pass.

    Args:
        path: A .bin, .pcd, .ply, .las, .laz, .feather, .npy or .npz file, or text.
        columns: How many values make a point in a .bin file. By default its values must show that.
        fields: The fields to read, x, y and z first, by name or by position from 1: a list, or one string
            with commas. By default they are x, y, z and then the file's other numbers.
        skip_lines: How many lines to pass over at the top of a text file.
        decimal_mark: That of a text file, "." or ",". The other may then group thousands.
    """
    path = Path(path)
    _check_options(columns, skip_lines, decimal_mark)
    suffix = path.suffix.lower()
    if not path.stat().st_size and path.is_file():
        raise ValueError("the file is empty")
    if suffix not in CLOUD_SUFFIXES:
        raise ValueError(f"not a kind of cloud that can be read: those are {', '.join(CLOUD_SUFFIXES)}")
    listed = fields.split(",") if isinstance(fields, str) else map(str, fields)
    wanted = [name.strip() for name in listed if name.strip()]
    if suffix in _TEXT_SUFFIXES:
        return read_text_cloud(path, wanted, skip_lines, decimal_mark)
    if suffix == ".bin":
        return cloud_of(read_raw(path, columns), wanted)
    if suffix not in _DECLARED:
        return read_numpy(path, wanted)
    kind, reader = _DECLARED[suffix]
    with _parsing(kind):
        found = reader(path)
    names = [name for name, _ in found]
    if names and not wanted and not any(map(axis_of, names)):
        raise no_axes(names)
    return cloud_of(found, wanted or (USUAL_FIELDS if reader is read_las else ()))
