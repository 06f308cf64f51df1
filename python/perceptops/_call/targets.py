"""Brings results into the tensors that a caller passed as `out`."""

from typing import Any

from perceptops._call.library import Library
from perceptops._operators import OPERATORS


def unwritten(name: str, outputs: list[Any], targets: list[Any]) -> list[int]:
    """The positions of the targets that the kernels did not write to."""
    if len(targets) != len(outputs):
        raise ValueError(f"{name}: out: expected {len(outputs)} tensors, got {len(targets)}")
    return [i for i, target in enumerate(targets) if target is not None and target is not outputs[i]]


def deliver(library: Library, name: str, outputs: list[Any], targets: list[Any]) -> list[Any]:
    """Copies to the unwritten targets, but only once all of them are checked."""
    pending = unwritten(name, outputs, targets)
    for i in pending:
        label = f"{name}: out" + (f" for {OPERATORS[name].outputs[i].name}" if len(outputs) > 1 else "")
        _check(library, label, outputs[i], targets[i])
    for i in pending:
        library.copy_to(targets[i], outputs[i])
    return [
        library.give([x])[0] if target is None else target for x, target in zip(outputs, targets, strict=True)
    ]


def _check(library: Library, label: str, output: Any, target: Any) -> None:
    library.check_target(label, target)
    if library.type_of(target) != library.type_of(output):
        raise TypeError(f"{label}: expected {library.type_of(output)}, got {library.type_of(target)}")
    if tuple(target.shape) != tuple(output.shape):
        raise ValueError(f"{label}: expected shape {list(output.shape)}, got {list(target.shape)}")
