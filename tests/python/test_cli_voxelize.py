"""`perceptops voxelize`."""

import numpy as np
import pytest
from PIL import Image

import perceptops

CLOUD = np.random.default_rng(0).integers((8, -160, -16, 0), (400, 160, 0, 8), (500, 4)) / 8


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", CLOUD)


def result(name):
    with np.load(f"perceptops-results/{name}.voxels.npz") as arrays:
        return dict(arrays)


def test_the_result_is_the_operators_without_padding(cli):
    flags = "--range 0 -20 -2 40 20 0 --voxel-size 4 4 1"
    flags += " --max-voxels 50 --max-points-per-voxel 3 --num-features 7"
    done = cli("voxelize", "a.npy", *flags.split())
    assert done.returncode == 0
    assert "50 voxels (the limit: --max-voxels raises it)" in done.stdout
    expected = perceptops.voxelize(
        CLOUD,
        point_cloud_range=(0, -20, -2, 40, 20, 0),
        voxel_size=(4, 4, 1),
        max_voxels=50,
        max_points_per_voxel=3,
        num_features=7,
    )
    for name in ("features", "coords", "points_per_voxel"):
        np.testing.assert_array_equal(result("a.npy")[name], getattr(expected, name))


@pytest.mark.parametrize(
    ("preset", "cell"), [("kitti", (248, 62)), ("nuscenes", (256, 306)), ("waymo", (234, 265))]
)
def test_presets(cli, preset, cell):
    np.save("one.npy", [[10.05, 0.05, 0.0]])
    assert cli("voxelize", "one.npy", "--preset", preset).returncode == 0
    assert result("one.npy")["coords"].tolist() == [[0, 0, *cell]]


def test_a_fitted_grid_holds_every_finite_point_even_in_map_coordinates(cli):
    far = CLOUD + np.array([5e5, -5e6, 0, 0])
    np.save("far.npy", np.vstack([far, [np.nan, np.inf, 0, 0]]))
    assert cli("voxelize", "far.npy").returncode == 0
    voxels = result("far.npy")
    kept = voxels["features"][np.arange(32) < voxels["points_per_voxel"][:, None], :3] + voxels["origin"]
    assert sorted(kept.tolist()) == sorted(far[:, :3].tolist())


@pytest.mark.parametrize(
    ("start", "step", "dtype"),
    [(1.7e9, 0.025, "f8"), (1.7e18, 2**14, "u8"), (4e9, 1, "u4"), (-4e5, 1e-4, "f8")],
)
def test_absolute_times_are_counted_from_their_start(cli, start, step, dtype):
    cloud = np.zeros(6, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("time", dtype), ("range", "f8")])
    cloud["x"], cloud["range"] = np.arange(6), np.linspace(9000.1, 90000.1, 6)
    cloud["time"][:5] = start + step * np.arange(5)  # The last beam did not return.
    np.save("timed.npy", cloud)
    assert f"field time counted from {start:.0f} ->" in cli("voxelize", "timed.npy").stdout
    voxels = result("timed.npy")
    assert voxels["field_offsets"].tolist() == [0, 0, 0, start, 0]
    np.testing.assert_allclose(voxels["features"][:5, 0, 3], step * np.arange(5), atol=1e-6)


def test_an_organised_cloud_says_so_and_other_files_are_counted(cli, tmp_path):
    np.save("a.npy", CLOUD.reshape(20, 25, 4))
    for name in ("notes.md", "more.md", "LICENSE"):
        (tmp_path / name).touch()
    said = cli("voxelize", ".").stdout
    assert "Passed over 3 other files: 2 .md, 1 without suffix" in said
    assert "20 rows of 25 points as one cloud" in said


def test_a_cloud_out_of_range_names_the_flags(cli, tmp_path):
    np.save("behind.npy", -CLOUD)
    done = cli("voxelize", "behind.npy", "--preset", "kitti")
    assert done.returncode == 1
    assert all(
        words in done.stderr for words in ("behind.npy", "every point is out", "--preset fit", "--range")
    )
    assert not (tmp_path / "perceptops-results").exists()


def test_a_wild_point_that_no_grid_can_hold_names_the_flag(cli):
    np.save("wild.npy", np.vstack([CLOUD, [1e30, 0, 0, 0]]))
    assert "to 1e+30" in cli("voxelize", "wild.npy").stderr
    assert cli("voxelize", "wild.npy", "--range", 0, -20, -2, 50, 20, 0).returncode == 0


def test_a_bad_file_fails_the_run_but_not_the_others(cli, tmp_path):
    (tmp_path / "cut.bin").write_bytes(b"12345")
    done = cli("voxelize", "cut.bin", "missing.pcd.bin", "a.npy", "--no-picture")
    assert done.returncode == 1
    assert "missing.pcd.bin: No such file" in done.stderr
    assert "2 of 3 files failed" in done.stderr
    assert [path.name for path in (tmp_path / "perceptops-results").iterdir()] == ["a.npy.voxels.npz"]


def test_a_reader_that_panics_costs_only_its_own_file(cli, tmp_path, monkeypatch):
    class PanicException(BaseException):
        """As Rust's bindings raise it."""

    def panic(*_, **__):
        raise PanicException("capacity overflow")

    monkeypatch.setattr(pytest.importorskip("laspy"), "open", panic)
    (tmp_path / "0.laz").write_bytes(b"LASF" + bytes(300))
    done = cli("voxelize", "0.laz", "a.npy")
    assert "0.laz: the file is cut off, damaged or not LAZ (capacity overflow)" in done.stderr
    assert (done.returncode, len(result("a.npy")["coords"]) > 0) == (1, True)


def test_an_empty_folder_is_reported_and_the_others_go_on(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    done = cli("voxelize", "empty", "a.npy")
    assert done.returncode == 1
    assert "empty: the folder holds no .bin" in done.stderr
    assert "a.npy: " in done.stdout


def test_linked_folders_are_followed_once_and_a_broken_link_is_reported(cli, tmp_path):
    for folder in ("scans", "elsewhere"):
        (tmp_path / folder).mkdir()
    np.save("elsewhere/b.npy", CLOUD)
    for link, target in {
        "day": "../elsewhere",
        "same-day": "../elsewhere",
        "up": "..",
        "c.npy": "gone",
    }.items():
        (tmp_path / "scans" / link).symlink_to(target)
    done = cli("voxelize", "scans", "--no-picture")
    assert [line.partition(":")[0] for line in done.stdout.splitlines()] == ["scans/day/b.npy"]
    assert "scans/c.npy: No such file" in done.stderr


def test_the_result_says_which_columns_it_used_and_an_error_names_the_flag(cli, tmp_path):
    (tmp_path / "a.csv").write_text("label;z;y;x\ncar;1;2;3,000\n")
    assert "pass --decimal-mark . or --decimal-mark ," in cli("voxelize", "a.csv").stderr
    assert "columns x y z of 4" in cli("voxelize", "a.csv", "--decimal-mark", ",").stdout
    assert result("a.csv")["fields"].tolist() == ["x", "y", "z"]
    assert result("a.csv")["features"][0, 0, :3].tolist() == [3, 2, 1]


def test_a_failed_write_leaves_the_earlier_result(cli, tmp_path, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in (tmp_path / "perceptops-results").iterdir()}

    def write_half(path, **_):
        path.write_bytes(b"half")
        raise OSError("the disk is full")

    cli("voxelize", "a.npy")
    before = files()
    monkeypatch.setattr(np, "savez_compressed", write_half)
    assert "the disk is full" in cli("voxelize", "a.npy").stderr
    assert files() == before


def test_files_of_one_name_keep_their_folders_and_results_are_not_read_again(cli, tmp_path):
    for count in (1, 2):
        (tmp_path / f"drive{count}").mkdir()
        np.save(f"drive{count}/0.npy", CLOUD[:count])
    for _ in range(2):
        assert len(cli("voxelize", ".").stdout.splitlines()) == 3
    assert [len(result(f"drive{count}/0.npy")["coords"]) for count in (1, 2)] == [1, 2]


def test_the_picture_has_forward_up_and_left_left(cli):
    np.save("one.npy", [[60.0, 30.0, 0.0]])
    cli("voxelize", "one.npy", "--preset", "kitti")
    plan = np.asarray(Image.open("perceptops-results/one.npy.voxels.png"))[:432]
    assert np.argwhere((plan != plan[0, 0]).any(axis=-1)).tolist() == [[431 - 375, 495 - 435]]


@pytest.mark.parametrize(
    ("name", "summary"),
    [
        ("kitti_full_0.bin", "8,235 pillars from 115,384 points, kitti grid"),
        ("kitti_full_1.bin", "120,268 points, kitti grid"),
        ("kitti_front_0.bin", "20,285 points, kitti grid"),
        ("nuscenes_0.bin", "34,688 points, nuscenes grid"),
        ("velodyne_binary.pcd", "69,088 points"),
        ("velodyne_binary.ply", "69,792 points"),
        ("lamppost_ascii.pcd", "1,771 points"),
        ("car6_binary_compressed.pcd", "10,031 points"),
    ],
)
def test_real_scans_need_no_flag(cli, data, name, summary):
    if "compressed" in name:
        pytest.importorskip("lzf")
    done = cli("voxelize", data / "lidar" / name)
    assert done.returncode == 0, done.stderr
    assert summary in done.stdout
