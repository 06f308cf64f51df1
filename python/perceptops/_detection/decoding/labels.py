"""A user's names for the classes, which must fit the head."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from perceptops._detection.decoding.finished import Kept
from perceptops._detection.head import Head, Layout
from perceptops._detection.heads.exporters import exporter_named
from perceptops._io.errors import Unsettled
from perceptops._io.text import read_labels

Labels = str | PathLike[str] | Sequence[str]
_NO_CLASS = ("", "background", "bg", "n/a", "none", "unlabeled", "unlabelled", "???")


def names_of(labels: Labels, head: Head) -> dict[int, str]:
    names = read_labels(Path(labels)) if isinstance(labels, str | PathLike) else list(labels)
    spare = head.layout is Layout.DETR_SOFTMAX  # The last name may be that of "none".
    if head.classes and not head.classes <= len(names) <= head.classes + spare:
        raise Unsettled(
            f"the labels name {len(names)} classes, but the head has {head.classes}",
            "pass `labels` with a line for each class, blank if it has no name",
        )
    exporter = exporter_named(head.exporter)
    if (
        exporter
        and exporter.counts_from_one
        and not head.classes
        and names
        and names[0].strip("_").lower() not in _NO_CLASS
    ):
        raise Unsettled(
            f"class 0 is the background in {exporter.name}, but the labels call it {names[0]!r}",
            f"start `labels` with a blank line, or insist with `num_classes` {len(names)}",
        )
    return dict(enumerate(names))


def expect_named(kept: Kept, names: Mapping[int, str]) -> None:
    """A finished head shows how many classes it has only by those that it finds."""
    if len(kept.classes) and (last := int(kept.classes.max())) >= len(names):
        raise Unsettled(
            f"the model has a class {last}, but the labels end at class {len(names) - 1}",
            "pass `labels` with a line for each class, from class 0 on",
        )
