"""Runs a model and its changed copy on the same input."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from perceptops._runtime.differences import describe_differences
from perceptops._runtime.feeds import Arrays, read_feeds
from perceptops._runtime.session import open_session, run_session
from perceptops.onnx._model import files

_FEWEST_RUNS = 3
_MOST_RUNS = 200
_TIMED_SECONDS = 2.0


def compare_files(original: Path, copy: Path, samples: Sequence[str], *, cuda: bool | None) -> list[str]:
    """Lines on how each output differs, and on the time of each file."""

    def opened(path: Path) -> Any:
        return open_session(files.load(path), cuda=cuda, takes_turns=True, is_as_loaded=True)

    new = opened(copy)
    feeds, lines = read_feeds(new, samples, {})
    results, provider = run_session(new, feeds), new.get_providers()[0]
    try:
        old = opened(original)
        wanted = run_session(old, feeds)
    except RuntimeError as error:  # As with the float64 grids that some exporters write.
        (after,) = _time_sessions([new], feeds)
        return [*lines, f"nothing to compare with: {error}", f"{after * 1e3:.3f} ms after, on the {provider}"]
    before, after = _time_sessions([old, new], feeds)
    times = f"{before * 1e3:.3f} ms before, {after * 1e3:.3f} ms after ({before / after:.2f}x)"
    return [*lines, *describe_differences(wanted, results), f"{times}, on the {provider}"]


def _time_sessions(sessions: Sequence[Any], feeds: Arrays) -> list[float]:
    """The median seconds of a run of each warm session. They take turns, so that noise meets all alike."""
    times: list[list[float]] = [[] for _ in sessions]
    end = time.perf_counter() + _TIMED_SECONDS
    while len(times[0]) < _FEWEST_RUNS or (len(times[0]) < _MOST_RUNS and time.perf_counter() < end):
        for session, taken in zip(sessions, times, strict=True):
            start = time.perf_counter()
            run_session(session, feeds)
            taken.append(time.perf_counter() - start)
    return [median(taken) for taken in times]
