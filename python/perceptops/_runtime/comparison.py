"""Runs a model and its changed copy on the same input."""

import time
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perceptops._runtime.session import run_session

_FEWEST_RUNS = 3
_MOST_RUNS = 200


def describe_difference(before: NDArray[Any], after: NDArray[Any]) -> str:
    if before.shape != after.shape:
        return f"the shape {list(before.shape)} became {list(after.shape)}"
    is_float = before.dtype.kind == "f"
    differs = (before != after) & ~(np.isnan(before) & np.isnan(after)) if is_float else before != after
    if not differs.any():
        return "equal"
    if not is_float:
        return f"{np.count_nonzero(differs)} of {before.size} values differ"
    largest = np.abs(before[differs].astype(np.float64) - after[differs]).max()
    scale = np.abs(before[np.isfinite(before)]).max(initial=0)
    return f"differs by at most {largest:.2g}, among values of up to {scale:.3g}"


def time_sessions(sessions: Sequence[Any], feeds: dict[str, NDArray[Any]], seconds: float) -> list[float]:
    """The median seconds of a run of each warm session. They take turns, so that noise meets all alike."""
    times: list[list[float]] = [[] for _ in sessions]
    end = time.perf_counter() + seconds
    while len(times[0]) < _FEWEST_RUNS or (len(times[0]) < _MOST_RUNS and time.perf_counter() < end):
        for session, taken in zip(sessions, times, strict=True):
            start = time.perf_counter()
            run_session(session, feeds)
            taken.append(time.perf_counter() - start)
    return [median(taken) for taken in times]
