"""The vertices of a PLY file, ASCII or binary. Faces, cameras and whatever else follows them are not read."""

import io
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perceptops._io.clouds.declared import binary_columns, bytes_after, expect_count, filled_lines, text_rows
from perceptops._io.clouds.fields import Fields

_BYTE_ORDERS: dict[str, Literal["=", "<", ">"]] = {
    "ascii": "=",
    "binary_little_endian": "<",
    "binary_big_endian": ">",
}
# The other names, such as float32, are NumPy's too.
_C_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
}


class _Property(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    length: np.dtype[Any] | None  # The type of a list's length.


class _Element(NamedTuple):
    name: str
    size: int
    properties: list[_Property]

    @property
    def has_lists(self) -> bool:
        return any(one.length is not None for one in self.properties)


def _header(lines: Iterator[str]) -> tuple[str, list[_Element]]:
    if next(lines, "").lower() != "ply":
        raise ValueError("the first line is not ply")
    form = ""
    elements: list[_Element] = []

    def dtype(name: str) -> np.dtype[Any]:
        return np.dtype(_C_TYPES.get(name, name)).newbyteorder(_BYTE_ORDERS[form])

    for line in lines:
        match line.split():
            case ["format", named, *_] if named in _BYTE_ORDERS:
                form = named
            case ["element", name, size] if form and size.isdigit():
                elements.append(_Element(name, int(size), []))
            case ["property", "list", length, kind, *name] if elements:
                elements[-1].properties.append(_Property(" ".join(name), dtype(kind), dtype(length)))
            case ["property", kind, *name] if elements:
                elements[-1].properties.append(_Property(" ".join(name), dtype(kind), None))
            case ["end_header"]:
                return form, elements
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"the header has the line {line[:60]!r}")
    raise ValueError("the header does not end")


def _walk(element: _Element, take: Callable[[np.dtype[Any]], float]) -> list[NDArray[Any]]:
    """The columns that are no lists, read value by value, since each list has a length of its own."""
    values = []
    for _ in range(element.size):
        for one in element.properties:
            if one.length is None:
                values.append(take(one.dtype))
            else:
                for _ in range(int(take(one.length))):
                    take(one.dtype)
    return list(np.reshape(values, (element.size, -1)).T) if values else []


def _text_columns(lines: Iterator[str], before: list[_Element], vertices: _Element) -> list[NDArray[Any]]:
    skipped = sum(element.size for element in before if element.properties)
    rows = islice(lines, skipped, skipped + vertices.size)
    if not vertices.has_lists:
        return list(text_rows(rows, vertices.size, len(vertices.properties)).T)
    words = (word for row in rows for word in row.split())
    return _walk(vertices, lambda _: float(next(words)))


def _binary_columns(body: memoryview, element: _Element) -> tuple[list[NDArray[Any]], memoryview]:
    """An element's columns, and the bytes that follow it."""
    types = [one.dtype for one in element.properties]
    if not element.has_lists:
        size = element.size * sum(dtype.itemsize for dtype in types)
        return binary_columns(body, element.size, types) if types else [], body[size:]
    stream = io.BytesIO(body)
    columns = _walk(element, lambda dtype: np.frombuffer(stream.read(dtype.itemsize), dtype, 1).item())
    return columns, body[stream.tell() :]


def read_ply(path: Path) -> Fields:
    lines = filled_lines(path)
    form, elements = _header(lines)
    place = next((index for index, element in enumerate(elements) if element.name == "vertex"), None)
    if place is None or not (vertices := elements[place]).size:
        return []
    if form == "ascii":
        columns = _text_columns(lines, elements[:place], vertices)
        if not any(element.size for element in elements[place + 1 :]):
            expect_count(vertices.size + sum(1 for _ in lines), vertices.size)
    else:
        body = bytes_after(path, b"end_header")
        for element in elements[: place + 1]:
            columns, body = _binary_columns(body, element)
    return list(zip((one.name for one in vertices.properties if one.length is None), columns, strict=True))
