"""What `optimize` or `convert` did to a model, and what it did not."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Left(Exception):
    """Why a node stays as it is."""


class Note(NamedTuple):
    node: str
    """Its type and name, and the subgraph that holds it."""
    text: str


@dataclass
class Report:
    """Printing it gives a line for each note."""

    rewritten: list[Note] = field(default_factory=list)
    """Each with what took its place."""
    left: list[Note] = field(default_factory=list)
    """Each with the reason."""
    mended: list[Note] = field(default_factory=list)
    """Each with the type that was wrong."""

    def __str__(self) -> str:
        kinds = {"mended": self.mended, "rewrote": self.rewritten, "left": self.left}
        lines = [f"{verb} {node}: {text}" for verb, notes in kinds.items() for node, text in notes]
        return "\n".join(lines) or "found nothing to rewrite"
