"""The flags that describe a head and limit its detections, which `nms`, `convert` and `detect` name alike."""

from dataclasses import fields, replace
from typing import Any

from typer import Context

from perceptops._detection.head import Layout, Stated, Task
from perceptops._detection.selection import Limits
from perceptops.cli._options import BoxFormat

_USUAL = Limits(0.25, 0.45, 100)


def _given(context: Context, kind: type[Stated | Limits]) -> dict[str, Any]:
    flags = {one.name: context.params.get(one.name) for one in fields(kind)}
    return {name: value for name, value in flags.items() if value not in (None, ())}


def stated_by(context: Context) -> Stated:
    given = _given(context, Stated)
    # The context holds a choice as it was typed.
    given |= {name: kind(given[name]) for name, kind in (("layout", Layout), ("task", Task)) if name in given}
    return Stated(**given, centered=context.params.get("box_format") == BoxFormat.CENTER)


def limits_by(context: Context, defaults: Limits = _USUAL) -> Limits:
    return replace(defaults, **_given(context, Limits))
