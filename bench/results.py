"""What a run measures, as its JSON file holds it."""

from dataclasses import dataclass
from typing import Any, TypedDict

OURS = "perceptops"
UNIT = "torch.neg"
"""No rival: the least that an eager call costs on the machine at hand."""


@dataclass(frozen=True)
class Settings:
    device: str
    threads: int
    seconds: float
    """How long each contender of a row is timed by the clock."""


class Row(TypedDict, total=False):
    name: str
    us: dict[str, float]
    """Microseconds a call, by contender. OURS is missing if the row failed."""
    megabytes: dict[str, float]
    notes: list[str]
    error: str


class Run(TypedDict):
    device: str
    machine: dict[str, Any]
    rows: list[Row]


def fastest_other(row: Row) -> tuple[str, float] | None:
    """Its name, and its time over ours."""
    times = row.get("us", {})
    others = [name for name in times if name not in (OURS, UNIT)]
    if OURS not in times or not others:
        return None
    name = min(others, key=times.__getitem__)
    return name, times[name] / times[OURS]


def figure(number: float | None) -> str:
    """With about three digits."""
    if number is None:
        return ""
    return f"{number:,.0f}" if number >= 99.95 else f"{number:.1f}" if number >= 0.995 else f"{number:.2f}"
