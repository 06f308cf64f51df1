"""Clouds as text, a point to a line.

The layout is taken from a sample of the file. Lines above the first point are a title or a header; below it,
every line that is not blank or a comment must be a point. The file is streamed, so only its numbers take
memory.
"""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perceptops._io.clouds.cells import (
    COMMENT,
    SEPARATORS,
    Line,
    has_two_readings,
    is_number,
    number_reader,
    numbered_lines,
    split,
    unclear_comma,
)
from perceptops._io.clouds.fields import NAME_THE_AXES, Cloud, axis_of, choose
from perceptops._io.clouds.header import doubt_about, is_count_of_columns, read_header
from perceptops._io.errors import Unsettled

# The sample is this many lines from the start, and about as many spread over the rest.
_SAMPLED_LINES = 400
_USUAL_LINE_BYTES = 30
_DATE_OR_TIME = re.compile(r"\s*(\d+([-/.])\d\d?\2\d+|\d+:\d\d|\d{8}T\d|\d+[- ][A-Za-z]{3})")
_SPOILT_NUMBER = re.compile(r"[^\w#]*\d[\d.,'\u2019\s]*\W*")
_LEAST_TIMESTAMP = 1e8  # Larger than any map coordinate.


class _Table(NamedTuple):
    separator: str
    names: list[str]
    columns: list[int]  # Those to read.
    blank: list[int]  # Those left out because the sample has nothing in them.
    number: Callable[[str], float]


def _sample(path: Path, skipped: int) -> list[Line]:
    lines = numbered_lines(path, skipped)
    step = max(1, path.stat().st_size // (_SAMPLED_LINES * _USUAL_LINE_BYTES))
    return [*islice(lines, _SAMPLED_LINES), *islice(lines, 0, None, step)]


def _count_numbers(line: str, separator: str) -> int:
    return 0 if COMMENT.match(line) else sum(map(is_number, split(line, separator)))


def _commonest_form(sample: Sequence[Line]) -> tuple[str, int]:
    """The separator of most lines, and how many numbers they hold."""
    forms: Counter[tuple[str, int]] = Counter()
    for _, line in sample:
        counts = {mark: _count_numbers(line, mark) for mark in SEPARATORS if mark in line or mark == " "}
        mark = max(counts, key=counts.__getitem__)
        if counts[mark] >= 3:
            forms[mark, counts[mark]] += 1
    if not forms:
        raise ValueError("no line holds three numbers, parted by commas, semicolons, tabs, bars or spaces")
    return max(forms, key=lambda form: (forms[form], form[1]))


def _is_numbered_header(above: Sequence[Line], lines: Sequence[Line], separator: str) -> bool:
    """Whether the first line is pandas' 0,1,2, or a point."""
    number, text = lines[0]
    cells = split(text, separator)
    if not is_count_of_columns(cells) or any(not COMMENT.match(line) for _, line in above) or len(lines) < 2:
        return False
    # Where x has decimals throughout, a point's 0 would have had them too.
    if not cells[0] or all(re.search(r"[.,]", split(line, separator)[0]) for _, line in lines[1:]):
        return True
    raise Unsettled(
        f"line {number}, {text.strip()}, may be a point or the names of the columns",
        f"pass `skip_lines` {number - 1} for a point, or `skip_lines` {number} for names",
    )


def _holds_numbers(name: str, place: int, cells: Sequence[str]) -> bool:
    """Words are left out. A misspelt number never is: the next column would take its place."""

    def is_meant_as_number(cell: str) -> bool:
        spoilt = re.match(r"\W*\d", cell) if place < 3 and name.isdigit() else _SPOILT_NUMBER.fullmatch(cell)
        return is_number(cell) or bool(spoilt and not _DATE_OR_TIME.match(cell))

    return bool(axis_of(name) or (name and cells and 2 * sum(map(is_meant_as_number, cells)) >= len(cells)))


def _fault(table: _Table, number: int, cells: Sequence[str]) -> ValueError | None:
    """Why a line is no point."""
    width = len(table.names)
    if len(cells) > width or (len(cells) < width and table.separator == " "):
        return _wrong_length(number, width, len(cells))
    for column in table.columns:
        if column >= len(cells):
            return _wrong_length(number, width, len(cells))
        try:
            table.number(cell := cells[column])
        except ValueError:
            if has_two_readings(cell) and "," in cell:
                return unclear_comma(number, cell)
            return Unsettled(
                f"line {number}: {cell[:40]!r} is not a number",
                f"mend it, or leave out the column {table.names[column]} with `fields`",
            )
    for column in table.blank:
        if column < len(cells) and is_number(cells[column]):
            return Unsettled(
                f"line {number}: the column {table.names[column]} has a number here, and elsewhere none",
                "fill it, or leave it out with `fields`",
            )
    return None


def _wrong_length(number: int, width: int, found: int) -> Unsettled:
    return Unsettled(
        f"line {number}: expected {width} values, found {found}",
        "the file is cut off, or the line needs mending or a leading #; "
        "`skip_lines` passes over a title, and `fields` over a column with gaps",
    )


def _read_points(lines: Iterable[Line], table: _Table) -> NDArray[np.float64]:
    values = array("d")
    separator, names, columns, blank, read = table
    for number, line in lines:
        cells = split(line, separator)
        if (len(cells) != len(names) or blank) and (fault := _fault(table, number, cells)):
            raise fault
        try:
            values.extend([read(cells[column]) for column in columns])
        except ValueError as error:
            raise _fault(table, number, cells) or error from None
    return np.frombuffer(values).reshape(-1, len(columns))


def _doubt_about_values(points: NDArray[np.float64]) -> str:
    """Why the first of four or more columns may not be x."""
    first = points[:, 0]
    with np.errstate(invalid="ignore"):
        if len(first) > 2 and (np.diff(first) == 1).all() and (points[:_SAMPLED_LINES, 1:4] % 1).any():
            return "the first column counts the rows"
    return "the first column seems to hold times" if first.min() > _LEAST_TIMESTAMP else ""


def read_text_cloud(
    path: Path, wanted: Sequence[str], skip_lines: int | None, decimal_mark: str | None
) -> Cloud:
    sample = _sample(path, skip_lines or 0)
    separator, numbers = _commonest_form(sample)
    # A damaged first point still counts, so that it is reported and not skipped.
    first = next(at for at, (_, line) in enumerate(sample) if 2 * _count_numbers(line, separator) > numbers)
    if skip_lines is None:
        first += _is_numbered_header(sample[:first], sample[first:], separator)
    start, preamble = sample[first][0], [line for _, line in sample[:first]]
    # A lone number above the points is their count. In a .pts file, each scan has one.
    counts = [int(line) for line in preamble[-1:] if line.strip().isdecimal()]
    has_scans = bool(counts) and path.suffix.lower() == ".pts"
    repeated = set(preamble)  # Joined files repeat their header.

    def is_point(line: Line) -> bool:
        return not (
            line[1] in repeated or COMMENT.match(line[1]) or (has_scans and line[1].strip().isdecimal())
        )

    def point_lines() -> Iterable[Line]:
        for line in numbered_lines(path, start - 1):
            if is_point(line):
                yield line
            elif counts and line[1].strip().isdecimal():
                counts.append(int(line[1]))

    body = list(filter(is_point, sample[first:]))
    table, doubt = _table(preamble, body, separator, wanted, decimal_mark)
    points = _read_points(point_lines(), table)
    if sum(counts) > len(points):
        raise Unsettled(
            f"the header promises {sum(counts)} points and {len(points)} follow",
            f"the file is cut off or damaged; if that number is no count, pass `skip_lines` {start - 1}",
        )
    names = [table.names[column] for column in table.columns]
    if not wanted and len(names) > 3 and not any(map(axis_of, names)):
        doubt = doubt or doubt_about(names) or _doubt_about_values(points)
    if doubt and not wanted:
        raise Unsettled(doubt, NAME_THE_AXES)
    return Cloud(points, names, len(table.names))


def _table(
    preamble: Sequence[str],
    body: Sequence[Line],
    separator: str,
    wanted: Sequence[str],
    decimal_mark: str | None,
) -> tuple[_Table, str]:
    """How to read the points, and any doubt about which columns are x, y and z."""
    rows = [(number, split(line, separator)) for number, line in body]
    lengths = Counter(len(cells) for _, cells in rows)
    filled = max(lengths, key=lambda length: (lengths[length], length))
    if separator != " ":  # The last cells may be empty in most rows.
        filled = max(length for length in lengths if length <= max(filled, body[0][1].count(separator) + 1))
    names, doubt = read_header(preamble, separator, [line for _, line in body], filled)
    cells = [
        [(number, row[column]) for number, row in rows if column < len(row) and row[column].strip()]
        for column in range(len(names))
    ]
    numeric = [
        column
        for column, name in enumerate(names)
        if _holds_numbers(name, column, [cell for _, cell in cells[column]])
    ]
    columns = choose(names, numeric, wanted)
    blank = (
        []
        if wanted
        else [at for at, name in enumerate(names) if name and not cells[at] and at not in columns]
    )
    spelt = sorted(cell for column in columns for cell in cells[column] if is_number(cell[1]))
    return _Table(separator, names, columns, blank, number_reader(spelt, decimal_mark)), doubt
