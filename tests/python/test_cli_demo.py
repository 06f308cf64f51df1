"""`perceptops demo`, `perceptops doctor` and the frame around them."""

import re
import sys

import numpy as np
import pytest
from PIL import Image

import perceptops
from perceptops import _native


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results(done):
    """The report without its times."""
    assert done.returncode == 0, done.stderr
    return re.findall(r"^(\w+) +[\d.]+ ms +(.*)$", done.stdout, re.MULTILINE)


def test_built_in_input_feeds_all_five_operators(cli):
    report = dict(results(cli("demo")))
    assert list(report) == ["nms", "topk", "voxelize", "deformable_attention", "flatten_concat"]
    assert "6 detections" in report["nms"]  # The street holds six things.
    assert Image.open("perceptops-results/demo.png").width > 1000


def test_a_real_scan_and_a_real_head(cli, data):
    report = dict(results(cli("demo", data / "lidar/kitti_full_0.bin", data / "heads/yolox_coco_5001.npz")))
    assert "kitti_full_0.bin: 8,235 pillars" in report["voxelize"]
    assert "yolox_coco_5001.npz: 16 detections" in report["nms"]


@pytest.mark.gpu
def test_the_gpu_is_the_default_and_reports_what_the_cpu_does(cli):
    on_gpu = cli("demo")
    assert "on the GPU" in on_gpu.stdout
    assert results(on_gpu) == results(cli("demo", "--device", "cpu"))


def test_numpy_files_are_sorted_into_clouds_and_heads_and_a_bad_one_fails_the_run(cli):
    np.save("cloud.npy", np.ones((1, 50, 5)))
    np.save("head.npy", np.zeros((1, 84, 336)))
    done = cli("demo", "cloud.npy", "head.npy", "missing.bin")
    assert done.returncode == 1
    assert "cloud.npy: 1 pillar from 50 points" in done.stdout
    assert "head.npy: 0 detections" in done.stdout
    assert "missing.bin: No such file" in done.stderr


def test_asking_for_an_absent_gpu_says_why(cli, monkeypatch):
    monkeypatch.setattr(_native, "why_no_cuda", lambda: "no GPU was found")
    done = cli("demo", "--device", "cuda")
    assert (done.returncode, done.stderr) == (
        1,
        "perceptops: error: --device cuda cannot be used: no GPU was found\n",
    )


def test_a_missing_package_names_its_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    (tmp_path / "a.las").write_bytes(b"LASF")
    assert "pip install 'perceptops[clouds]'" in cli("voxelize", "a.las").stderr


def test_doctor_names_only_the_formats_that_need_a_missing_package(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    (line,) = (line for line in cli("doctor").stdout.splitlines() if "perceptops[clouds]" in line)
    assert line.split("absent")[0].strip() == "LAS and LAZ"


def test_doctor_tells_absent_from_broken(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    done = cli("doctor")
    assert done.returncode == 0, done.stdout
    assert re.search(r"^CPU +ok", done.stdout, re.MULTILINE)
    assert re.search(rf"^CUDA +{'absent' if _native.why_no_cuda() else 'ok'}", done.stdout, re.MULTILINE)
    assert re.search(r"^PyTorch +absent .*perceptops\[torch\]", done.stdout, re.MULTILINE)

    monkeypatch.setattr(perceptops, "topk", lambda x, k: perceptops.TopK(x, [0, 0]))
    done = cli("doctor")
    assert done.returncode == 1
    assert re.search(r"^CPU +BROKEN", done.stdout, re.MULTILINE)
