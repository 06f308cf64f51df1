"""The lines and cells of a table in text, as programs and spreadsheets write them."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from perceptops._io.errors import Unsettled
from perceptops._io.text import open_text

SEPARATORS = (";", "\t", "|", ",", " ")
Line = tuple[int, str]  # Its number, from 1, and its text.

# A spreadsheet's errors, such as #N/A and #DIV/0!, are no comments.
COMMENT = re.compile(r"\s*(//|%|#(?!N/A|[A-Z/0]+[!?]|#+[,;]))")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_DIGITS_AND_MARKS = re.compile(r"[+-]?[\d.,]+")


def numbered_lines(path: Path, skipped: int) -> Iterator[Line]:
    """The lines that hold anything."""
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if number > skipped and line.strip(' \t\n\xa0,;|"\x1a\ufeff'):
                yield number, line.rstrip("\n\x1a").replace("\ufeff", "").replace("\N{MINUS SIGN}", "-")


def split(line: str, separator: str) -> list[str]:
    """The cells, less any empty ones at the end."""
    if '"' in line:
        line = " ".join(line.split()) if separator == " " else line
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def is_number(cell: str) -> bool:
    """With either mark for decimals, and the other between thousands."""
    try:
        float(re.sub(r"[.,](?=\d{3}[.,])", "", cell).replace(",", "."))
    except ValueError:
        return False
    return True


def unclear_comma(number: int, cell: str) -> Unsettled:
    return Unsettled(
        f"line {number}: the comma in {cell.strip()} may mark decimals or thousands",
        "pass `decimal_mark` . or `decimal_mark` ,",
    )


def has_two_readings(cell: str) -> bool:
    return bool(_DIGITS_AND_MARKS.fullmatch(cell.strip())) and is_number(cell)


def number_reader(cells: Sequence[Line], decimal_mark: str | None) -> Callable[[str], float]:
    """Reads numbers as these cells spell them. Thousands may be grouped only if the decimal mark is given."""
    if decimal_mark:
        grouping = re.compile(rf"(?<=\d)[{',' if decimal_mark == '.' else '.'}'\s](?=\d{{3}}(?!\d))")
        swap = str.maketrans(",.", ".,") if decimal_mark == "," else {}
        return lambda cell: float(grouping.sub("", cell).translate(swap))
    with_comma = [(number, cell) for number, cell in cells if "," in cell]
    if not with_comma:
        return float
    if any("." in cell for _, cell in cells) or all(
        _GROUPED.fullmatch(cell.strip()) for _, cell in with_comma
    ):
        raise unclear_comma(*with_comma[0])
    return lambda cell: float(cell.replace(".", "?").replace(",", "."))
