"""LAS and its compressed form, LAZ."""

import struct
from pathlib import Path

import numpy as np

from perceptops._io.clouds.declared import expect_count
from perceptops._io.clouds.fields import Fields, spread

USUAL_FIELDS = ("x", "y", "z", "intensity")
_RECORD_COUNT = struct.Struct("<100xI")  # Its place is the same in every version's header.
_LEAST_RECORD_BYTES = 54
_POINTS_AT_ONCE = 1 << 20


def _expect_records_to_fit(path: Path) -> None:
    """laspy would make billions of empty records for a damaged count, until memory runs out."""
    with path.open("rb") as file:
        start = file.read(_RECORD_COUNT.size)
    if start.startswith(b"LASF"):
        (records,) = _RECORD_COUNT.unpack(start)
        if records * _LEAST_RECORD_BYTES > path.stat().st_size:
            raise ValueError(f"the header promises {records} variable-length records")


def read_las(path: Path) -> Fields:
    import laspy

    _expect_records_to_fit(path)
    # The parallel decoder panics on LAZ files without chunks, where this one raises an error.
    with laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as reader:
        # In parts, so that a damaged count of points takes no more memory than the file gives.
        parts = list(reader.chunk_iterator(_POINTS_AT_ONCE))
        expect_count(sum(map(len, parts)), reader.header.point_count)
        stored = reader.header.point_format.dimension_names if parts else ()
    # X, Y and Z are the stored integers, and x, y and z the coordinates that they stand for.
    names = [name.lower() if name in ("X", "Y", "Z") else name for name in stored]
    return [
        field
        for name in names
        for field in spread(name, np.concatenate([np.asarray(part[name]) for part in parts]))
    ]
