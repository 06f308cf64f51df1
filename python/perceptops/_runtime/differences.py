"""Says how two models' results differ.

Rounding lets detections of nearly equal score change places. Compared place by place, they would seem to
differ by the size of the picture, so rows are matched first, across all outputs that have them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROUNDING = 2e-3  # Of a column's largest value. It covers float16.
_MOST_MOVED_ROWS = 2048  # Matching takes the square of their number.
_SAMPLED_COLUMNS = 32


def describe_differences(before: Mapping[str, NDArray[Any]], after: Mapping[str, NDArray[Any]]) -> list[str]:
    """A line for each output, after one for each group of outputs whose rows changed places."""
    matched, lines = dict(after), []
    for rank in (1, 2):  # Rows lie along the first axis, or along the second after a batch.
        groups: dict[tuple[int, ...], list[str]] = {}
        for name, old in before.items():
            if old.ndim >= rank and old.size and old.shape == after[name].shape and old.dtype.kind in "biuf":
                groups.setdefault(old.shape[:rank], []).append(name)
        for rows, names in groups.items():
            order = _matching([before[name] for name in names], [matched[name] for name in names], rows)
            if moved := np.count_nonzero(order != np.arange(len(order))):
                for name in names:
                    matched[name] = matched[name].reshape(len(order), -1)[order].reshape(before[name].shape)
                lines.append(
                    f"{moved} of {len(order)} rows of {', '.join(names)} changed places, as rows of nearly "
                    "equal score may; they are compared in their old order"
                )
    return [*lines, *(f"{name}: {_difference(old, matched[name])}" for name, old in before.items())]


def _matching(old: list[NDArray[Any]], new: list[NDArray[Any]], rows: tuple[int, ...]) -> NDArray[np.intp]:
    """For each old row, the new one in its image that equals it up to rounding, or else one left over."""
    order = np.arange(np.prod(rows))
    columns = [_in_steps_of_rounding(*pair, len(order)) for pair in zip(old, new, strict=True)]
    wanted, found = (np.hstack(side) for side in zip(*columns, strict=True))
    changed = np.flatnonzero((np.abs(wanted - found) > 1).any(axis=1))
    if len(changed) > _MOST_MOVED_ROWS:
        return order
    for image in np.unique(changed // rows[-1]):
        places = changed[changed // rows[-1] == image]
        free, unmatched = list(places), []
        for place in places:
            distances = np.abs(found[free] - wanted[place]).max(axis=1)
            if distances.min() <= 1:
                order[place] = free.pop(distances.argmin())
            else:
                unmatched.append(place)
        order[unmatched] = free
    return order


def _in_steps_of_rounding(old: NDArray[Any], new: NDArray[Any], rows: int) -> list[NDArray[np.float64]]:
    """Some columns of each, in units such that a difference above 1 is more than rounding."""
    stride = -(-old.size // rows // _SAMPLED_COLUMNS)
    sides = [one.reshape(rows, -1)[:, ::stride].astype(np.float64) for one in (old, new)]
    sides = [np.nan_to_num(side, posinf=0, neginf=0) for side in sides]
    step = _ROUNDING * np.abs(sides[0]).max(axis=0) + 1e-30 if old.dtype.kind == "f" else 0.5
    return [side / step for side in sides]


def _difference(before: NDArray[Any], after: NDArray[Any]) -> str:
    if before.shape != after.shape:
        return f"the shape {list(before.shape)} became {list(after.shape)}"
    is_float = before.dtype.kind == "f"
    differs = (before != after) & ~(np.isnan(before) & np.isnan(after)) if is_float else before != after
    if not differs.any():
        return "equal"
    if not is_float:
        return f"{np.count_nonzero(differs)} of {before.size} values differ"
    gaps = np.abs(before[differs].astype(np.float64) - after[differs])
    scale = np.abs(before[np.isfinite(before)]).max(initial=0)
    line = f"differs by at most {gaps.max():.2g}, among values of up to {scale:.3g}"
    far = np.count_nonzero(gaps > _ROUNDING * scale)
    return f"{line}; {far} of {before.size} values differ by more than rounding" if far else line
