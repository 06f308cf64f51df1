"""Reads the code blocks of the manual. `test_docs.py` tells how they are marked."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?:<!-- (?P<excuse>not run|run by): (?P<why>[^\n]+?) -->\s*?)?"
    r"^(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    language: str
    line: int
    code: str
    excuse: str | None
    why: str | None

    def commands(self):
        """The words of each line of a shell block."""
        return [shlex.split(line, comments=True) for line in self.code.splitlines()]


def blocks_of(page):
    text = page.read_text()
    return [
        Block(
            found["language"],
            text.count("\n", 0, found.start("code")),
            re.sub(f"(?m)^{found['indent']}", "", found["code"]),
            found["excuse"],
            found["why"],
        )
        for found in BLOCK.finditer(text)
    ]


def blocks_run_by(test):
    return [block for page in PAGES for block in blocks_of(page) if block[3:] == ("run by", test)]
