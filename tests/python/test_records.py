"""Structured arrays, as ROS gives a PointCloud2, are clouds."""

import numpy as np
import pytest

import perceptops
from operators import RANGE
from sample_calls import assert_same

GRID = {"point_cloud_range": RANGE, "voxel_size": (1, 1, 2), "max_voxels": 14, "max_points_per_voxel": 3}

LAYOUTS = {
    "padded": {
        "names": ["x", "y", "z", "intensity"],
        "formats": ["f4"] * 4,
        "offsets": [0, 4, 8, 16],
        "itemsize": 32,
    },
    "axes last": [("intensity", "u2"), ("z", "f4"), ("y", "f4"), ("x", "f4")],
    "packed, with a gap": [("x", "f4"), ("_", "V3"), ("y", "f4"), ("z", "f4"), ("intensity", "u1")],
    "big endian": [("X", ">f4"), ("Y", ">f4"), ("Z", ">f8"), ("intensity", ">i2")],
    "reversed": [("intensity", "f4"), ("z", "f4"), ("y", "f4"), ("x", "f4")],
}


@pytest.mark.parametrize("shape", [(24,), (4, 6), (0,)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_records_give_the_plain_clouds_voxels(layout, shape):
    points = np.float32(np.random.default_rng(0).uniform([0, -4, -3, 0], [8, 4, 1, 200], (*shape, 4)))
    points[..., 3] //= 1
    records = np.zeros(shape, np.dtype(LAYOUTS[layout]))
    fields = {name.lower(): name for name in records.dtype.names}
    for column, name in enumerate(["x", "y", "z", "intensity"]):
        records[fields[name]] = points[..., column]
    points = points.reshape(-1, 4)
    assert_same(perceptops.voxelize(records, **GRID), perceptops.voxelize(points, **GRID), 1e-6)
    assert_same(perceptops.voxelize_packed(records, **GRID), perceptops.voxelize_packed(points, **GRID))
    assert_same(
        perceptops.voxelize_packed([records, points], **GRID),
        perceptops.voxelize_packed([points] * 2, **GRID),
    )


def test_a_field_of_several_values_is_spread():
    records = np.array([((4, 5), 1, 2, 0)], [("normal", "f4", 2), ("x", "f4"), ("y", "f4"), ("z", "f4")])
    assert perceptops.voxelize_packed(records, **GRID).voxels[0, 0].tolist() == [1, 2, 0, 4, 5]


def test_records_without_the_axes_are_refused():
    with pytest.raises(ValueError, match=r"voxelize: points: expected .* x, y and z, got range, x, y"):
        perceptops.voxelize(np.zeros(2, [("range", "f4"), ("x", "f4"), ("y", "f4")]), **GRID)
