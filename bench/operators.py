"""Measures one operator's row: ours, and each peer that is installed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import perceptops

from . import lidar, pictures
from .checks import check
from .peers import PEERS
from .peers.peer import NoSuchCallError, Peer
from .results import OURS, Row, Settings
from .timing import Call, by_clock, by_graph
from .workload import Workload


def _time(call: Call, settings: Settings, capturable: bool = True) -> float:
    if settings.device == "cuda" and capturable:
        return by_graph(call)
    return by_clock(call, settings.device, settings.seconds)


def measure(make: Callable[[], Workload], settings: Settings, *, with_peers: bool = True) -> Row:
    workload = make()
    ours = partial(getattr(perceptops, workload.operator), **workload.on(settings.device), **workload.options)
    result = ours()
    (lidar.CHECKS | pictures.CHECKS).get(workload.operator, check)(workload, result)
    capturable = workload.operator not in ("voxelize_packed", "mask_runs")  # they wait for their counts
    row: Row = {"us": {OURS: _time(ours, settings, capturable)}, "notes": []}
    if with_peers:
        add_peers(row, PEERS.get(workload.operator, []), workload, result, settings)
    return row


def add_peers(row: Row, peers: list[Peer], workload: Workload, result: Any, settings: Settings) -> None:
    """Times each peer whose result agrees with ours. The row's notes say why another did not run."""
    for peer in peers:
        if settings.device not in peer.devices:
            continue
        if missing := peer.missing():
            row["notes"].append(f"{peer.name} did not run: {', '.join(missing)} is not installed")
            continue
        try:
            call = peer.prepare(workload, settings)
            peer.verify(call(), result)
            row["us"][peer.name] = _time(call, settings, peer.capturable)
            del call  # with its session, whose threads would go on spinning
        except NoSuchCallError:
            continue
        except Exception as error:  # another library's failure must not cost the row
            row["notes"].append(f"{peer.name} did not run: {type(error).__name__}: {error}")
