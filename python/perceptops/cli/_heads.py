"""The flags that describe a head and limit its detections, which `nms`, `convert` and `demo` name alike."""

from dataclasses import fields
from typing import Any

from typer import Context

from perceptops._detection.head import BoxFormat, BoxUnit, Layout, Stated, Task
from perceptops._detection.limits import Limits

_CHOICES = {"layout": Layout, "task": Task, "box_format": BoxFormat, "box_unit": BoxUnit}


def _given(context: Context, kind: type[Stated | Limits]) -> dict[str, Any]:
    flags = {one.name: context.params.get(one.name) for one in fields(kind)}
    return {name: value for name, value in flags.items() if value not in (None, ())}


def stated_by(context: Context) -> Stated:
    given = _given(context, Stated)
    if given.get("box_format") == BoxFormat.CORNERS:  # As the default, it must not overrule a model's makers.
        del given["box_format"]
    # The context holds a choice as it was typed.
    return Stated(**given | {name: kind(given[name]) for name, kind in _CHOICES.items() if name in given})


def limits_by(context: Context) -> Limits:
    return Limits(**_given(context, Limits))
