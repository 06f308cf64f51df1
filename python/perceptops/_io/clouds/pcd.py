"""The Point Cloud Library's PCD, of every version: ASCII, binary or compressed."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._io.clouds.declared import binary_columns, bytes_after, filled_lines, text_rows
from perceptops._io.clouds.fields import Fields, spread

_PADDING = "_"
_PACKED_COLOURS = ("rgb", "rgba")
_LONGEST_HEADER = 64


def _header(lines: Iterator[str]) -> dict[str, list[str]]:
    header = {}
    for _, line in zip(range(_LONGEST_HEADER), lines, strict=False):
        keyword, *words = line.split() or [""]
        header[keyword.upper().replace("COLUMNS", "FIELDS")] = words
        if header.get("DATA"):
            break
    for needed in ("FIELDS", "DATA", "POINTS" if "POINTS" in header else "WIDTH"):
        if not header.get(needed):
            raise ValueError(f"the header has no {needed} line")
    return header


def _types(header: dict[str, list[str]]) -> list[np.dtype[Any]]:
    """The oldest files declare no types: each of their fields is one float32."""
    width = len(header["FIELDS"])
    declared = [
        header.get(key, [usual] * width) for key, usual in (("TYPE", "F"), ("SIZE", "4"), ("COUNT", "1"))
    ]
    if any(len(words) != width for words in declared) or not set(declared[0]) <= set("FIUfiu"):
        raise ValueError(f"TYPE, SIZE and COUNT do not describe the {width} FIELDS")
    return [
        np.dtype((f"<{kind.lower()}{size}", () if count == "1" else (int(count),)))
        for kind, size, count in zip(*declared, strict=True)
    ]


def _decompressed(
    body: memoryview, count: int, names: list[str], types: list[np.dtype[Any]]
) -> list[NDArray[Any]]:
    """The fields follow each other whole. PCL leaves the padding out, and other writers keep it."""
    import lzf

    packed, size = struct.unpack_from("<II", body)
    lengths = [count * dtype.itemsize for dtype in types]
    if sum(lengths) != size:
        lengths = [length * (name != _PADDING) for name, length in zip(names, lengths, strict=True)]
    if sum(lengths) != size or len(body) < 8 + packed:
        raise ValueError(f"the compressed block does not hold {count} points")
    plain = lzf.decompress(bytes(body[8 : 8 + packed]), size)
    if plain is None or len(plain) != size:
        raise ValueError("the compressed block does not unpack to its stated size")
    return [
        np.frombuffer(plain, dtype, count if length else 0, end - length)
        for dtype, length, end in zip(types, lengths, np.cumsum(lengths), strict=True)
    ]


def _colour(values: NDArray[Any]) -> NDArray[Any]:
    """PCL keeps a colour's bytes in a float, often a NaN. As 0xRRGGBB it is a number, exact in float32."""
    with np.errstate(invalid="ignore"):
        if ((values >= 0) & (values % 1 == 0)).all():
            return values
        return values.astype(np.float32).view(np.uint32) & 0xFFFFFF


def read_pcd(path: Path) -> Fields:
    lines = filled_lines(path)
    header = _header(lines)
    names, types, form = header["FIELDS"], _types(header), header["DATA"][0].lower()
    sides = header.get("POINTS") or [header["WIDTH"][0], header.get("HEIGHT", ["1"])[0]]
    count = int(np.prod([int(side) for side in sides]))
    if count <= 0:
        return []
    if form == "ascii":
        ends = np.cumsum([dtype.shape[0] if dtype.shape else 1 for dtype in types])
        blocks = np.split(text_rows(lines, count, int(ends[-1])), ends[:-1], axis=1)
        columns = [block if dtype.shape else block[:, 0] for block, dtype in zip(blocks, types, strict=True)]
    elif form == "binary":
        columns = binary_columns(bytes_after(path, b"DATA"), count, types)
    elif form in ("binary_compressed", "binaryscompressed"):
        columns = _decompressed(bytes_after(path, b"DATA"), count, names, types)
    else:
        raise ValueError(f"DATA is {form}, not ascii, binary or binary_compressed")
    return [
        field
        for name, values in zip(names, columns, strict=True)
        if name != _PADDING
        for field in spread(name, _colour(values) if name.lower() in _PACKED_COLOURS else values)
    ]
