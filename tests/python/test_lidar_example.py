"""The example that goes from a scan to final boxes in one ONNX file."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest

import reference
from lidar_reference import kept_rows
from manual import ROOT
from torch_support import needs_onnxruntime, torch


@pytest.fixture
def example():
    needs_onnxruntime()
    pytest.importorskip("matplotlib")
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples/lidar/scan_to_boxes.py")))


def made_up_scan():
    return np.random.default_rng(0).uniform([5, -9, -2, 0], [25, 9, 1, 1], (3000, 4)).astype(np.float32)


def assert_gives_the_references_boxes(example, model, scan):
    pytest.importorskip("shapely")
    network = example.seeded_network()
    with torch.no_grad():
        voxels = reference.voxelize(scan[None], **example.PILLARS)
        pillars = network.encode(torch.from_numpy(voxels.features)).numpy()
        canvas = reference.pillar_scatter(pillars, voxels.coords, voxels.count, dense_shape=example.MAP_SHAPE)
        head = [x.numpy() for x in network.predict(torch.from_numpy(canvas))]
    rows, count = reference.decode_boxes_3d(*head, **example.ANCHORS)
    rows = rows[0, : count[0]]
    expected = rows[kept_rows(rows, rows[:, 8:], **example.SUPPRESSION)[0]]

    boxes = example.detect(model, scan)
    assert 10 < len(boxes) == len(expected) < len(rows) / 2
    # Rounding may swap two rows of nearly one score, so each is compared with its nearest.
    assert np.abs(expected[:, None] - boxes).max(axis=2).min(axis=1).max() < 1e-4


def test_it_writes_one_file_of_plugin_nodes_and_a_picture(example, manual_block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made_up_scan().tofile("scan.bin")
    ((_, script, *words),) = manual_block.commands()
    runpy.run_path(str(ROOT / script))["main"](words)

    nodes = pytest.importorskip("onnx").load("pointpillars.onnx").graph.node
    assert [node.op_type for node in nodes if node.domain == "TRT"] == [
        "VoxelGeneratorPlugin",
        "PillarScatterPlugin",
        "DecodeBbox3DPlugin",
        "PerceptopsRotatedNMS",
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["boxes.png", "pointpillars.onnx", "scan.bin"]
    assert_gives_the_references_boxes(example, "pointpillars.onnx", made_up_scan())


def test_a_real_scan_gives_the_references_boxes(example, data, tmp_path):
    example.export(example.seeded_network(), tmp_path / "model.onnx")
    scan = np.fromfile(data / "lidar/kitti_full_0.bin", np.float32).reshape(-1, 4)
    assert_gives_the_references_boxes(example, tmp_path / "model.onnx", scan)


def test_a_scan_of_five_values_a_point_is_refused(example, tmp_path, capsys):
    np.pad(made_up_scan(), [(0, 0), (0, 1)]).tofile(tmp_path / "five.bin")
    with pytest.raises(SystemExit):
        example.main([str(tmp_path / "five.bin")])
    assert "expected a KITTI .bin file" in capsys.readouterr().err
