"""Clouds that are NumPy's structured arrays, as ROS gives a PointCloud2."""

from typing import Any

import numpy as np

_AXES = ("x", "y", "z")


def is_records(cloud: Any) -> bool:
    return isinstance(cloud, np.ndarray) and cloud.dtype.names is not None


def as_rows(label: str, records: Any) -> Any:
    """[M,C]: x, y and z, then the other numeric fields in order. An organised cloud goes row by row."""
    from numpy.lib.recfunctions import structured_to_unstructured  # a slow import

    types = {name: records.dtype[name].base for name in records.dtype.names}
    numeric = [name for name, dtype in types.items() if dtype.kind in "biuf"]
    axes = [
        name for axis in _AXES for name in numeric if name.lower() == axis and not records.dtype[name].shape
    ]
    if [name.lower() for name in axes] != list(_AXES):
        raise ValueError(f"{label}: expected one numeric field each for x, y and z, got {', '.join(types)}")
    if records.ndim not in (1, 2):
        raise ValueError(f"{label}: expected records of shape [M] or [H,W], got {list(records.shape)}")
    names = axes + [name for name in numeric if name not in axes]
    dtype = np.result_type(np.float32, *(types[name] for name in names))
    return structured_to_unstructured(records.reshape(-1)[names], dtype)
