"""`perceptops run` on LiDAR scans."""

from pathlib import Path

import numpy as np
import pytest

from onnx_models import library_or_skip, onnx, parsed

POINTS = np.random.default_rng(0).uniform([0, -40, -3, 0], [70, 40, 1, 1], (29, 4)).astype(np.float32)
PADDED = np.pad(POINTS, ((0, 21), (0, 0)))[None]
WITH_COUNT = "float[batch,50,4] points, int32[batch] num_points"


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a model that gives its inputs back. Gives them, or else the error."""
    library_or_skip()
    monkeypatch.chdir(tmp_path)
    POINTS.tofile("scan.bin")
    np.save("scan.npy", POINTS)
    np.save("named.npy", np.rec.fromarrays(POINTS.T[::-1], names="intensity,z,y,x"))
    np.savetxt("scan.csv", POINTS, "%.9g", ",", header="x,y,z,intensity", comments="")
    np.savetxt("map.csv", POINTS + np.float64([5e5, 5e6, 0, 0]), "%.3f", ",")
    np.column_stack([POINTS, np.arange(29) % 8]).astype(np.float32).tofile("sweep.pcd.bin")
    np.save("ten.npy", [10])

    def run(inputs, *arguments):
        names = [declaration.split()[1] for declaration in inputs.split(", ")]
        outputs = ", ".join(f"{declaration}_out" for declaration in inputs.split(", "))
        nodes = " ".join(f"{name}_out = Identity({name})" for name in names)
        onnx.save(parsed(f"g ({inputs}) => ({outputs}) {{ {nodes} }}"), "model.onnx")
        result = cli("run", "model.onnx", *arguments, "-o", "out.npz")
        if result.returncode:
            assert not Path("out.npz").exists()
            return result.stderr
        with np.load("out.npz") as saved:
            return [saved[f"{name}_out"].tolist() for name in names]

    return run


@pytest.mark.parametrize("file", ["scan.bin", "scan.csv", "scan.npy", "named.npy"])
@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("float[M,4] points", [POINTS]),
        ("float[1,M,4] cloud", [POINTS[None]]),
        ("float[1,M,4] points, int64 num_points", [POINTS[None], 29]),
        (WITH_COUNT, [PADDED, [29]]),
    ],
)
def test_a_scan_is_fitted_to_the_input(run, file, inputs, expected):
    assert run(inputs, file) == [np.array(one).tolist() for one in expected]


def test_the_user_settles_what_is_open(run):
    assert run(WITH_COUNT, "ten.npy", "scan.bin") == [PADDED.tolist(), [10]]
    assert run("float[M,4] points", "sweep.pcd.bin", "--fields", "1,2,3,4") == [POINTS.tolist()]
    assert run("float[M,4] a, float[N,4] b", "b=scan.bin", "scan.csv") == [POINTS.tolist()] * 2


@pytest.mark.parametrize(
    ("inputs", "arguments", "cause"),
    [
        ("float[1,50,4] points", ["scan.bin"], "29 points do not fill the input"),
        ("float[1,50,4] points, int32[1] mode", ["scan.bin", "ten.npy"], "29 points do not fill the input"),
        ("float[1,20,4] points, int32[1] num_points", ["scan.bin"], "has room for 20"),
        ("float[2,50,4] points, int32[2] num_points", ["scan.bin"], "takes several"),
        ("float[1,M,3] points", ["scan.bin"], "choose 3 with --fields"),
        ("float[1,M,5] points", ["scan.bin"], "a point has 4 values"),
        ("float[1,M,5] points", ["sweep.pcd.bin"], "insist with --fields 1,2,3,4,5"),
        ("float[1,M,4] points", ["map.csv"], "cannot hold the large values"),
        ("float[1,3,H,W] picture", ["scan.bin"], "no input could take its points"),
        ("float[1,3,H,W] picture", ["picture=scan.bin"], "takes no points"),
        ("float[M,4] a, float[N,4] b", ["scan.bin", "scan.csv"], "a and b could take its points: pass NAME="),
        (f"{WITH_COUNT}, float[1,50,4] more", ["points=scan.bin", "more=scan.csv"], "do not fill the input"),
    ],
)
def test_what_is_ambiguous_is_refused(run, inputs, arguments, cause):
    assert cause in run(inputs, *arguments)
