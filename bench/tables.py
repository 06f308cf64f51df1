"""A run as Markdown tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import geometric_mean

from .results import OURS, UNIT, Row, Run, fastest_other, figure


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *lines))


def _speed_up(row: Row) -> str:
    rival = fastest_other(row)
    return "failed" if "error" in row else f"{figure(rival[1])}x" if rival else ""


def _times(rows: list[Row]) -> str:
    contenders = list(dict.fromkeys([OURS, *(name for row in rows for name in row.get("us", {}))]))
    lines = (
        [row["name"], *(figure(row.get("us", {}).get(name)) for name in contenders), _speed_up(row)]
        for row in rows
    )
    return _table(["Microseconds a call", *contenders, "Speed-up"], lines)


def _summary(rows: list[Row]) -> str:
    groups: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        if rival := fastest_other(row):
            *_, group, case = row["name"].split("/")
            groups[group][case] = rival[1]
    lines = []
    for group, ratios in groups.items():
        worst = min(ratios, key=ratios.__getitem__)
        lost = ", ".join(f"{case} ({figure(ratio)}x)" for case, ratio in ratios.items() if ratio < 1)
        mean = geometric_mean(ratios.values())
        lines.append(
            [
                group,
                str(len(ratios)),
                f"{figure(mean)}x",
                f"{figure(ratios[worst])}x ({worst})",
                lost or "none",
            ]
        )
    return _table(["Speed-up", "Rows", "Geometric mean", "Least", "Rows that we lose"], lines)


def _before_and_after(host: str, rows: list[Row]) -> str:
    lines = []
    for row in rows:
        times = [figure(row["us"][name] / 1e3) if "us" in row else "" for name in (host, OURS)]
        notes = row.get("notes", [])
        if peaks := row.get("megabytes"):
            notes = [
                *notes,
                f"peak memory {figure(peaks['PyTorch'])} MB before, {figure(peaks[OURS])} MB after",
            ]
        lines.append([row["name"], *times, _speed_up(row), "; ".join(notes)])
    return _table(["Milliseconds", "Before", "After", "Speed-up", ""], lines)


def _calls(rows: list[Row]) -> str:
    return _table(
        ["Microseconds", "Whole call"], ([row["name"], figure(row.get("us", {}).get(OURS))] for row in rows)
    )


def _eager(rows: list[Row]) -> str:
    lines = []
    for row in rows:
        times = row.get("us", {})
        units = figure(times[OURS] / times[UNIT]) if times else ""
        lines.append([row["name"], figure(times.get(OURS)), units, figure(times.get("PyTorch"))])
    return _table(["Microseconds", "Whole call", f"In calls of `{UNIT}`", "PyTorch's own"], lines)


_TABLES: dict[str, Callable[[list[Row]], str]] = {
    "calls": _calls,
    "detector": partial(_before_and_after, "PyTorch"),
    "eager": _eager,
    "lidar": _times,
    "onnx": partial(_before_and_after, "ONNX Runtime"),
    "pictures": _times,
    "pytorch": partial(_before_and_after, "PyTorch"),
    "suppression": _times,
    "sweep": _summary,
}


# Rows whose names start so stand in the table of their subject.
_SECTIONS = {
    "calls": ("call/",),
    "lidar": ("in-boxes/", "backward/rotated-iou", "backward/iou3d"),
    "pictures": ("letterbox/", "masks/", "runs/"),
    "pytorch": ("train/", "model/"),
}


def section_of(name: str) -> str:
    starts = (section for section in _TABLES if name.startswith(_SECTIONS.get(section, f"{section}/")))
    return next(starts, "operators")


def tables_of(run: Run) -> dict[str, str]:
    """By the names that the manual marks them with, such as "cpu operators"."""
    sections: defaultdict[str, list[Row]] = defaultdict(list)
    for row in run["rows"]:
        sections[section_of(row["name"])].append(row)
    machine = run["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    tables = {}
    for section, rows in sections.items():
        if section == "operators":
            parts = [
                f"{machine['hardware']}; {machine['scans']} scans; {versions}.",
                _summary(rows),
                _times(rows),
            ]
        else:
            table = _TABLES[section]
            parts = [f"{machine['hardware']}:", table(rows)]
        tables[f"{run['device']} {section}"] = "\n\n".join(parts)
    return tables
