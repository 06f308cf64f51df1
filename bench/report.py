"""Refreshes the manual's tables and chart from the benchmark's JSON files."""

import argparse
import json
import re
from pathlib import Path

from perceptops._io.atomic import atomic_path

from .chart import draw
from .plugins import add_plugin_times
from .results import Run, fastest_other
from .tables import section_of, tables_of

_PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"


def write_chart(runs: list[Run], path: Path) -> bool:
    """Draws the operators' rows, or in their absence the others. False if no row has a peer."""
    compared = list(dict.fromkeys(row["name"] for run in runs for row in run["rows"] if fastest_other(row)))
    names = [name for name in compared if section_of(name) == "operators"] or compared
    if names:
        with atomic_path(path) as scratch:
            draw([run for run in runs if any(row["name"] in names for row in run["rows"])], names, scratch)
    return bool(names)


def refresh(page: Path, runs: list[Run]) -> None:
    """Replaces what stands between `<!-- table: NAME -->` and `<!-- end -->`, for each table of the runs."""
    tables = {name: table for run in runs for name, table in tables_of(run).items()}
    text = re.sub(
        r"<!-- table: (.+?) -->\n.*?<!-- end -->",
        lambda old: (
            f"<!-- table: {old[1]} -->\n{tables[old[1]]}\n<!-- end -->" if old[1] in tables else old[0]
        ),
        page.read_text(),
        flags=re.DOTALL,
    )
    if text != page.read_text():
        with atomic_path(page) as scratch:
            scratch.write_text(text)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m bench.report", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="JSON files of `python -m bench`")
    parser.add_argument("--stock", type=Path, help="JSON with the times of our TensorRT plugins and NVIDIA's")
    parser.add_argument(
        "--page",
        type=Path,
        default=_PAGE,
        help="the page that has the chart; the pages beside it are refreshed too",
    )
    options = parser.parse_args(arguments)
    try:
        runs: list[Run] = [json.loads(path.read_text()) for path in options.results]
        for path, run in zip(options.results, runs, strict=True):
            if not isinstance(run, dict) or run.keys() != Run.__annotations__.keys():
                raise ValueError(f"{path}: expected a file that `python -m bench` wrote")
            if options.stock and run["device"] == "cuda":
                add_plugin_times(run, options.stock)
        for page in sorted(options.page.parent.glob("*.md")):
            refresh(page, runs)
        if any(section_of(row["name"]) == "operators" for run in runs for row in run["rows"]):
            write_chart(runs, options.page.with_suffix(".png"))
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
