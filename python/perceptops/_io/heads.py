"""A detector's outputs, saved in NumPy's formats."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from perceptops._io.arrays import expect_numbers, read_arrays

HEAD_SUFFIXES = (".npz", ".npy")
_MOST_POINT_VALUES = 16
_SEPARATE = (("boxes", "scores"), ("pred_boxes", "logits"))
_BESIDE = ("anchors", "classes", "labels")


def _batched(arrays: dict[str, NDArray[Any]], boxes_name: str, scores_name: str) -> dict[str, NDArray[Any]]:
    boxes, scores = arrays[boxes_name], arrays[scores_name]
    # One class may lack its axis. [B,A] is told from [A,C] with a box for each class by A being the longer.
    if scores.shape == boxes.shape[:-1] and (
        scores.ndim == 1 or (scores.ndim == 2 and len(scores) < scores.shape[1])
    ):
        scores = scores[..., None]
    if scores.ndim == 2:
        boxes, scores = boxes[None], scores[None]
    # Beside scores for several classes, labels are their names or the truth.
    beside = {name: arrays[name] for name in _BESIDE if name in arrays and arrays[name].dtype.kind in "fiu"}
    beside = {
        name: array if name == "anchors" else array.reshape(scores.shape)
        for name, array in beside.items()
        if name == "anchors" or array.size == scores.size
    }
    if "anchors" in beside and beside["anchors"].ndim == 2:
        beside["anchors"] = beside["anchors"][None]
    others = {
        name: array for name, array in arrays.items() if name not in _BESIDE and array.dtype.kind in "fiu"
    }
    return others | {boxes_name: boxes, scores_name: scores} | beside


def read_head(path: Path) -> dict[str, NDArray[Any]]:
    """The outputs by name, with a batch axis where boxes and scores leave that out."""
    arrays = read_arrays(path)
    if names := next((pair for pair in _SEPARATE if arrays.keys() >= set(pair)), None):
        arrays = _batched(arrays, *names)
    return {name: expect_numbers(name, array) for name, array in arrays.items()}


def is_head(path: Path, fits_a_grid: Callable[[int], bool]) -> bool:
    """Tells a head from a cloud, since both come in NumPy's formats."""
    if path.suffix.lower() not in HEAD_SUFFIXES:
        return False
    arrays = read_arrays(path)
    if len(arrays) > 1:
        return "points" not in arrays
    (array,) = arrays.values()
    if array.ndim < 2:
        return False
    columns, rows = sorted(array.shape[-2:])
    return columns > _MOST_POINT_VALUES or (array.ndim == 3 and columns > 4 and fits_a_grid(rows))
