"""A large output's padding is zero although no kernel writes it."""

import os
import subprocess
import sys

CODE = """
import numpy as np, perceptops
points = np.random.default_rng(0).uniform(0, 8, (2, 500, 4)).astype(np.float32)
grid = dict(point_cloud_range=[0, 0, 0, 8, 8, 8], voxel_size=[1, 1, 8], max_points_per_voxel=32)
small = perceptops.voxelize(points, max_voxels=64, num_features=10, **grid).features
for _ in range(2):
    large = perceptops.voxelize(points, max_voxels=15001, num_features=10, **grid).features
    assert large.nbytes > 32 << 20 and (large[:, :64] == small).all() and not large[:, 64:].any()
    large[:] = 1
    del large
"""


def test_padding_is_zero_in_memory_that_the_allocator_has_soiled():
    soiling = {"MALLOC_MMAP_MAX_": "0", "MALLOC_PERTURB_": "85"}
    subprocess.run([sys.executable, "-c", CODE], env=os.environ | soiling, check=True)
