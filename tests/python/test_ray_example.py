"""The Ray Data example, on one local node, against this process."""

import importlib.util
import runpy
import subprocess
import sys

import numpy as np
import pytest

from manual import ROOT


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs Ray: ./test --all installs it")
def test_ray_gives_the_single_process_result(manual_block, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    random = np.random.default_rng(0)
    (tmp_path / "scans").mkdir()
    scans = [tmp_path / f"scans/{number}.bin" for number in range(5)]
    for number, scan in enumerate(scans):
        random.uniform((0, -9, -3, 0), (20, 9, 1, 1), (400 * number + 1, 4)).astype(np.float32).tofile(scan)

    _, script, *words = manual_block.commands()[-1]
    done = subprocess.run(
        [sys.executable, ROOT / script, *words], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr

    voxelize_scan = runpy.run_path(str(ROOT / script))["voxelize_scan"]
    expected = [voxelize_scan({"path": f"scans/{scan.name}", "bytes": scan.read_bytes()}) for scan in scans]
    assert all(row["count"] > 0 for row in expected)
    assert (
        sorted(parquet.read_table(tmp_path / "results").to_pylist(), key=lambda row: row["path"]) == expected
    )
