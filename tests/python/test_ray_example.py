"""The Ray Data example, on one local node, against this process."""

import importlib.util
import subprocess
import sys

import pytest

import perceptops
from manual import ROOT
from patch_finder import patch_finder, scene


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs Ray: ./test --all installs it")
def test_ray_gives_the_single_process_result(manual_block, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    patch_finder(tmp_path / "model.onnx")
    (tmp_path / "pictures").mkdir()
    names = [f"pictures/{number}.png" for number in range(5)]
    for number, name in enumerate(names):
        scene((8 * number, 16, 8 * number + 24, 40)).save(tmp_path / name)

    _, script, *words = manual_block.commands()[-1]
    done = subprocess.run(
        [sys.executable, ROOT / script, *words], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr

    found = perceptops.Detector(tmp_path / "model.onnx", preset="rt-detr")(
        [tmp_path / name for name in names]
    )
    rows = sorted(parquet.read_table(tmp_path / "results").to_pylist(), key=lambda row: row["path"])
    assert [(row["path"], row["box"]) for row in rows] == [
        (name, one.boxes[0].tolist()) for name, one in zip(names, found, strict=True)
    ]
    assert [row["box"][0] for row in rows] == [0, 8, 16, 24, 32]
