"""What PCD and PLY share: a header in text that declares the points, then the points as text or as bytes."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._io.text import open_text


def filled_lines(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        yield from (text for line in file if (text := line.strip(" \t\n\0\x1a")) and text[0] != "#")


def bytes_after(path: Path, keyword: bytes) -> memoryview:
    """What follows the line that starts with the keyword."""
    content = path.read_bytes()
    if not (line := re.search(rb"\n[ \t]*" + keyword + rb"[^\n]*\n", content, re.IGNORECASE)):
        raise ValueError("nothing follows the header")
    return memoryview(content)[line.end() :]


def expect_count(found: int, promised: int) -> None:
    if found != promised:
        raise ValueError(f"the header promises {promised} points and {found} follow")


def text_rows(lines: Iterator[str], count: int, width: int) -> NDArray[np.float64]:
    first = next(lines, None)
    rows = np.loadtxt(chain([first], lines), ndmin=2) if first else np.empty((0, width))
    expect_count(len(rows), count)
    if rows.shape[1] != width:
        raise ValueError(f"the header promises {width} values a point and {rows.shape[1]} follow")
    return rows


def binary_columns(body: memoryview, count: int, types: list[np.dtype[Any]]) -> list[NDArray[Any]]:
    record = np.dtype([(str(index), dtype) for index, dtype in enumerate(types)])
    expect_count(min(len(body) // record.itemsize, count), count)
    records = np.frombuffer(body, record, count)
    return [records[str(index)] for index in range(len(types))]
