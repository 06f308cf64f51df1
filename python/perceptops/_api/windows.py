"""Windows, which users give as numbers or as a tensor."""

from typing import Any

import numpy as np

_LISTS = (tuple, list, np.ndarray)


def split_windows(function: str, argument: str, windows: Any) -> tuple[list[Any], Any]:
    """The numbers for an operator's attribute, and the tensor for its input. At most one of them has any.

    Numbers can be checked, and reach a GPU without a copy.
    """
    if isinstance(windows, np.ndarray) and windows.size > 0:
        windows = windows.tolist()
    if windows is None or hasattr(windows, "__dlpack__"):
        return [], windows
    is_nested = isinstance(windows, _LISTS) and len(windows) > 0 and isinstance(windows[0], _LISTS)
    rows = windows if is_nested else [windows]
    if not all(isinstance(row, _LISTS) and len(row) == 4 for row in rows):
        expected = "(left, top, width, height), or one for each image"
        raise ValueError(f"{function}: {argument}: expected {expected}, got {windows!r}")
    return [number for row in rows for number in row], None
