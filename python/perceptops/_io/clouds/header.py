"""What the lines above a text cloud's first point say about its columns."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from perceptops._io.clouds.cells import SEPARATORS, split
from perceptops._io.clouds.fields import axis_of, positions

# What stands before the first name: a comment's mark, or a word such as "Columns:".
_PREFIX = re.compile(
    r"^[\s#/%!*$@>]*((fields|columns|format)\b[\s:=]+|\w+:\s+|;\s+(?=[^;]*$))?", re.IGNORECASE
)
_UNIT = re.compile(r"\s+(?=[(\[])")
_NO_COORDINATE = re.compile(
    r"(\w*[ _.])?(id|idx|index|no|nr|num|number|pt|point|row|frame|scan|t|time|timestamp|stamp|gpstime"
    r"|intensity|reflectance|reflectivity|gain|ring|label|class|red|green|blue|range|azimuth|unnamed: 0)\b.*",
    re.IGNORECASE,
)


class Header(NamedTuple):
    names: list[str]  # One for each column. That of an index, which is no field, is empty.
    doubt: str = ""  # Why x, y and z are not certain.


def _cells(line: str, separator: str) -> list[str]:
    line = _UNIT.sub("", _PREFIX.sub("", line)) if separator == " " else line.strip("#/% ")
    return [name.strip() for name in split(line, separator)]


def _fitted(names: list[str], first_column: Sequence[str], quoted: bool, width: int) -> Header:
    """Matches a header that names the axes with the columns, of which it may name too few or too many."""
    unnamed, listed = positions(width), " ".join(names)
    places = [place for place, name in enumerate(names) if axis_of(name)]
    if len(names) > width:  # A sentence, or names with spaces in them.
        order = [axis_of(names[place]) for place in places]
        leads = width > 3 and any(map(_NO_COORDINATE.fullmatch, names[: places[0]]))
        doubt = leads or order != list("xyz"[: len(order)])
        return Header(unnamed, f"the header, {listed}, has more names than the {width} columns" * doubt)
    if any(names.count(name) > 1 for name in names if name):
        return Header(unnamed, f"the header names a column twice, {listed}")
    if len(names) == width - 1 and quoted:  # R gives its rows' names no heading.
        return Header(["", *names])
    distinct = len(set(first_column)) == len(first_column) > 1
    if len(names) < width and distinct and all(cell.strip().isdigit() for cell in first_column):
        return Header(unnamed, f"the header, {listed}, has fewer names than the {width} columns")
    return Header(names + unnamed[len(names) :])


def read_header(preamble: Sequence[str], separator: str, body: Sequence[str], filled: int) -> Header:
    """`body` is a sample of the points' lines, which have values in so many `filled` columns."""
    # A column may have a name and no values.
    width = max(filled, body[0].count(separator) + 1) if separator != " " else filled
    first_column = [split(line, separator)[0] for line in body]
    quoted = all(line.lstrip().startswith('"') and not line.rstrip().endswith('"') for line in body)
    for line in reversed(preamble):
        for mark in (separator, *SEPARATORS):
            names = _cells(line, mark)
            if sum(axis_of(name) is not None for name in names) >= 2:
                return _fitted(names, first_column, quoted, max(filled, min(width, len(names))))
    names = _cells(preamble[-1], separator) if preamble else []
    if is_count_of_columns(names):
        return Header(
            [position * bool(name) for name, position in zip(names, positions(filled), strict=False)]
        )
    if not len(set(names)) == len(names) == filled:
        return Header(positions(filled))
    return Header(names)


def is_count_of_columns(cells: Sequence[str]) -> bool:
    """pandas calls unnamed columns 0, 1, 2 and so on."""
    filled = [cell.strip() for cell in cells if cell]
    return len(filled) > 2 and filled == [str(number) for number in range(len(filled))]


def doubt_about(names: Sequence[str]) -> str:
    """Why the first three of these fields, none of them named as an axis, may not be x, y and z."""
    strange = [name for name in names[:3] if _NO_COORDINATE.fullmatch(name)]
    return f"no column is named x, y or z, and {strange[0]} is among the first three" if strange else ""
