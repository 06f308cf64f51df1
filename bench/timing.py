"""Times a call, in microseconds."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

Call = Callable[[], Any]

_MIN_ROUNDS = 5
_PATIENCE_SECONDS = 0.5
_ROUND_SECONDS = 2e-4
_GPU_ROUND_SECONDS = 2e-2
_GRAPH_ROUNDS = 11
_GRAPH_MICROSECONDS = 4000
_MIN_TURNS = 3


def by_clock(call: Call, device: str, seconds: float) -> float:
    """The median wall time, Python's included. The call has been made before, so it is warm."""

    def round_of(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        synchronize(device)
        return (time.perf_counter() - start) / calls

    synchronize(device)
    began = time.perf_counter()
    times = [round_of(1)]
    calls = 1 + int((_ROUND_SECONDS if device == "cpu" else _GPU_ROUND_SECONDS) / times[0])
    while time.perf_counter() - began < seconds + (_PATIENCE_SECONDS if len(times) < _MIN_ROUNDS else 0):
        times.append(round_of(calls))
    return statistics.median(times) * 1e6


def by_graph(call: Call) -> float:
    """The median GPU time within a CUDA graph of repeated calls, which hides Python and the launches."""
    import torch

    cuda: Any = torch.cuda
    calls = min(max(int(_GRAPH_MICROSECONDS / by_clock(call, "cuda", 0)), 3), 50)
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        for _ in range(calls):
            call()
    events = [cuda.Event(enable_timing=True) for _ in range(_GRAPH_ROUNDS + 1)]
    for event in events:  # nothing waits in between, so the next replay is queued before one ends
        graph.replay()
        event.record()
    cuda.synchronize()
    return float(statistics.median(a.elapsed_time(b) for a, b in pairwise(events))) * 1e3 / calls


def medians_in_turns(timers: Sequence[Callable[[], float]], seconds: float, fewest: int) -> list[float]:
    """Each timer runs once and gives its seconds. They take turns, since the host's speed drifts."""
    rounds: list[list[float]] = []
    end = time.perf_counter() + seconds
    while len(rounds) < fewest or time.perf_counter() < end:
        rounds.append([timer() for timer in timers])
    return [statistics.median(times) * 1e6 for times in zip(*rounds, strict=True)]


def in_turns(calls: Mapping[str, Call], device: str, seconds: float) -> dict[str, float]:
    """The median wall time of each, to its result."""

    def once(call: Call) -> float:
        start = time.perf_counter()
        call()
        synchronize(device)
        return time.perf_counter() - start

    synchronize(device)
    timers = [partial(once, call) for call in calls.values()]
    return dict(zip(calls, medians_in_turns(timers, seconds, _MIN_TURNS), strict=True))


def synchronize(device: str) -> None:
    if device != "cpu":
        import torch

        torch.cuda.synchronize()
