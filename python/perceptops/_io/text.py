"""The one place where a user's bytes become text."""

import json
from pathlib import Path
from typing import TextIO


def open_text(path: Path, errors: str = "replace") -> TextIO:
    """UTF-8, -16 or -32, with any line ending. By default other bytes may be lost: numbers need none."""
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)), errors=errors)


def read_text(path: Path) -> str:
    """The whole of a file in which every letter matters."""
    try:
        with open_text(path, "strict") as file:
            return file.read()
    except UnicodeError as error:
        raise ValueError(f"{path} is not Unicode text ({error}): save it as UTF-8") from error


def read_labels(path: Path) -> list[str]:
    """A class's name on each line. A blank line is a class without a name."""
    if not (text := read_text(path).rstrip(" \t\n\xa0\x1a")):
        raise ValueError(f"{path} names no class")
    return [line.strip(" \t\xa0\ufeff\x1a") for line in text.split("\n")]
