"""Times two builds of perceptops in turn, and fails if a row of the second is slower."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

from .results import OURS, Run, figure

_ROOT = Path(__file__).resolve().parents[1]
_SLOWER = 1.1


def _times(python: str, arguments: list[str]) -> dict[str, float]:
    """Each row's microseconds in that Python's perceptops. A row that fails there takes for ever."""
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "bench", *arguments, "--alone", "--output", folder]
        done = subprocess.run(command, cwd=_ROOT, capture_output=True, text=True)
        if not (written := list(Path(folder).glob("*.json"))):
            raise ValueError(f"the benchmark did not run in {python}:\n{done.stderr}")
        run: Run = json.loads(written[0].read_text())
    rows = [row for row in run["rows"] if "us" in row or "error" in row]
    return {row["name"]: row["us"][OURS] if "us" in row else math.inf for row in rows}


def report(old: dict[str, float], new: dict[str, float]) -> list[str]:
    """Prints the rows side by side, and gives those that fail or have become slower."""
    worse = []
    for name, after in new.items():
        before = old.get(name, math.inf)
        if math.isinf(after) or after > _SLOWER * before:
            worse.append(name)
        times = "".join(f"{figure(time) if math.isfinite(time) else 'fails':>12}" for time in (before, after))
        ratio = f"{after / before:8.2f}" if math.isfinite(before + after) else ""
        print(f"{name:40}{times}{ratio}{'  WORSE' * (name in worse)}")
    return worse


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m bench.compare", description=__doc__, epilog="Other arguments go to `python -m bench`."
    )
    parser.add_argument("old", help="the Python of an environment that has the earlier build")
    parser.add_argument("--new", default=sys.executable, help="that of the later build; default: this one")
    parser.add_argument(
        "--rounds", type=int, default=3, help="a row's least time counts; default: %(default)s"
    )
    options, passed_on = parser.parse_known_args(arguments)
    if options.rounds < 1:
        parser.error(f"--rounds: expected at least 1, got {options.rounds}")
    old: dict[str, float] = {}
    new: dict[str, float] = {}
    try:
        for python, least in [(options.old, old), (options.new, new)] * options.rounds:
            found = str(Path(python).absolute()) if "/" in python else python
            for name, time in _times(found, passed_on).items():
                least[name] = min(time, least.get(name, math.inf))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"{'Microseconds':40}{'Old':>12}{'New':>12}{'Ratio':>8}")
    return int(bool(report(old, new)))


if __name__ == "__main__":
    sys.exit(main())
