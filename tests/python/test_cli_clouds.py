"""The cloud readers: every format gives the same points, and a bad file gets its cause."""

import pickle
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from perceptops import read_cloud

# Eighths are exact in every format.
POINTS = np.random.default_rng(0).integers((8, -160, -16, 0), (400, 160, 0, 8), (60, 4)) / 8
ROWS = [[f"{value:g}" for value in point] for point in POINTS]
PCD = "VERSION 0.7\nFIELDS x y z i\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH 60\nPOINTS 60\nDATA {}\n"
PLY = (
    "ply\nformat {} 1.0\nelement vertex 60\n"
    + "".join(f"property float {n}\n" for n in "xyzi")
    + "end_header\n"
)
BYTES = POINTS.astype("<f4").tobytes()
FACES = "element face 2\nproperty list uchar int vertex_indices\n"
FACE_BYTES = struct.pack("<B3iB4i", 3, 0, 1, 2, 4, 0, 1, 2, 3)


def binary_ply(before, after):
    header = PLY.format("binary_little_endian").replace("element", before + "element")
    return header.replace("end_header", after + "end_header").encode()


def text(separator=",", rows=ROWS, end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_cloud(tmp_path / name, **options).points


def scan(columns, count):
    """Shuffled points whose columns differ, as real ones do."""
    low, high = (0, -40, -3, 0, 0, 50)[:columns], (70, 40, 1, 1, 32, 60)[:columns]
    return np.random.default_rng(1).uniform(low, high, (count, columns)).astype(np.float32)


SAME_CLOUD = {
    "commas.csv": text(),
    "semicolons.csv": text(";"),
    "tabs.tsv": text("\t"),
    "bars.txt": text("|"),
    "aligned.xyz": "  " + text("  \t ", end=" \n  "),
    "comma-and-space.csv": text(", "),
    "trailing-separator.csv": text(end=",\n"),
    "header.csv": "x,y,z,intensity\n" + text(),
    "other-names.csv": "east,north,up,gain\n" + text(),
    "units.csv": "X (m),Y (m),Z (m),Gain\n" + text(),
    "cloudcompare.asc": "//X Y Z Intensity\n60\n" + text(" "),
    "title.xyz": "Scan 3 of 5\n\nx y z i\n" + text(" "),
    "bom-crlf.csv": "\ufeffx,y,z,i\r\n" + text(end="\r\n"),
    "cr.csv": text(end="\r"),
    "blank-rows.csv": "\n,,,\n" + text(end="\n\n,,,\n"),
    "comments.xyz": "# 1 2 3 4\n" + text(" ") + "# end\n",
    "utf16.txt": text("\t").encode("utf-16"),
    "latin1.csv": ("H\xf6he\n" + text()).encode("latin-1"),
    "decimal-commas.csv": text(";").replace(".", ","),
    "quoted.csv": '"x","y","z","i"\n' + text(rows=[[f'"{cell}"' for cell in row] for row in ROWS]),
    "reordered.csv": "i,z,label,x,y\n" + text(rows=[[i, z, "car", x, y] for x, y, z, i in ROWS]),
    "pandas.csv": ",x,y,z,i\n" + text(rows=[[str(n), *row] for n, row in enumerate(ROWS)]),
    "pandas-unnamed.csv": ",0,1,2,3\n"
    + text(rows=[[str(n), *map(str, row)] for n, row in enumerate(POINTS)]),
    "joined.csv": "x,y,z,i\n" + text(rows=ROWS[:30]) + "x,y,z,i\n" + text(rows=ROWS[30:]),
    "ascii.pcd": PCD.format("ascii") + text(" "),
    "untidy.pcd": "\ufeff" + PCD.format("ascii") + text("\t", end=" \r\n\r\n"),
    "binary.pcd": PCD.format("binary").encode() + POINTS.astype("<f4").tobytes(),
    "ascii.ply": PLY.format("ascii") + text(" ", end="\r\n\r\n"),
    "little.ply": PLY.format("binary_little_endian").encode() + POINTS.astype("<f4").tobytes(),
    "big.ply": PLY.format("binary_big_endian").encode() + POINTS.astype(">f4").tobytes(),
    "matlab.txt": "% x y z\n" + text(" "),
    "r-write-table.txt": '"x" "y" "z" "i"\n' + text(" ", [[f'"{n}"', *row] for n, row in enumerate(ROWS, 1)]),
    "pandas-whole-column.csv": "0,1,2,3\n"
    + text(rows=[[f"{x:.3f}", *rest] for x, (_, *rest) in zip(POINTS[:, 0], ROWS, strict=True)]),
    "timestamps.csv": text(rows=[["2024-01-01T00:00:00", *row] for row in ROWS]),
    "two-scans.pts": "30\n" + text(" ", ROWS[:30]) + "30\n" + text(" ", ROWS[30:]),
    "utf32.txt": text(" ").encode("utf-32"),
    "version-5.pcd": PCD.format("ascii").replace("0.7", ".5") + text(" "),
    "oldest.pcd": "COLUMNS x y z i\nPOINTS 60\nDATA ascii\n" + text(" "),
    "brackets.pcd": PCD.format("binary").replace(" i\n", " Roughness_(0.1)\n").encode() + BYTES,
    "padded.pcd": b"FIELDS x y z _ i\nSIZE 4 4 4 1 4\nTYPE F F F U F\nCOUNT 1 1 1 4 1\n"
    + b"POINTS 60\nDATA binary\n"
    + np.insert(POINTS, 3, 7, axis=1).astype("<f4").tobytes(),
    "latin1.ply": (PLY.format("ascii").replace("element", "comment M\xfcnchen\nelement") + text(" ")).encode(
        "latin-1"
    ),
    "pcl.ply": binary_ply("", "element face 0\nelement camera 1\nproperty float view_px\n")
    + BYTES
    + bytes(4),
    "triangles-and-quads.ply": binary_ply("", FACES) + BYTES + FACE_BYTES,
    "faces-first.ply": binary_ply(FACES, "") + FACE_BYTES + BYTES,
    "list-in-a-vertex.ply": binary_ply("", "property list uchar uchar views\n")
    + b"".join(
        point.astype("<f4").tobytes() + bytes([n % 3] * (1 + n % 3)) for n, point in enumerate(POINTS)
    ),
    "UPPER.BIN": POINTS.astype("<f4").tobytes(),
}


@pytest.mark.parametrize("name", SAME_CLOUD)
def test_every_spelling_gives_the_same_points(tmp_path, name):
    np.testing.assert_array_equal(read(tmp_path, name, SAME_CLOUD[name]), POINTS)


@pytest.mark.parametrize(
    "array",
    [
        POINTS,
        POINTS[None],
        POINTS.reshape(4, 15, 4),
        POINTS.astype(">f4"),
        np.rec.fromarrays(POINTS.T[::-1], names="i,z,y,x"),
    ],
    ids=["plain", "batch of one", "organised", "big-endian", "records"],
)
def test_numpy_files(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "a.npz", points=array, pose=np.eye(4))
    for name in ("a.npy", "a.npz"):
        np.testing.assert_array_equal(read_cloud(tmp_path / name).points, POINTS)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_las_keeps_map_coordinates_and_notices_a_cut(tmp_path, name):
    laspy = pytest.importorskip("laspy")
    points = POINTS * (1, 1, 1, 8) + (5e5, 5e6, 100, 0)
    cloud = laspy.create(point_format=3)
    cloud.header.offsets, cloud.header.scales = (5e5, 5e6, 0), (0.125,) * 3
    cloud.x, cloud.y, cloud.z, cloud.intensity = points.T
    cloud.write(tmp_path / name)
    np.testing.assert_array_equal(read_cloud(tmp_path / name).points, points)
    with pytest.raises(ValueError, match="cut off"):
        read(tmp_path, name, (tmp_path / name).read_bytes()[: -cloud.point_format.size])


def test_a_damaged_count_in_a_las_header_is_refused_at_once(tmp_path):
    laspy = pytest.importorskip("laspy")
    cloud = laspy.create(point_format=3, file_version="1.2")
    cloud.x, cloud.y, cloud.z = POINTS.T[:3]
    cloud.write(tmp_path / "a.las")
    for offset, things in ((100, "variable-length records"), (107, "points")):
        content = bytearray((tmp_path / "a.las").read_bytes())
        struct.pack_into("<I", content, offset, 2**31)
        with pytest.raises(ValueError, match=f"promises 2147483648 {things}"):
            read(tmp_path, "b.las", content)


def test_compressed_pcd(tmp_path):
    lzf = pytest.importorskip("lzf")
    block = lzf.compress(POINTS.T.astype("<f4").tobytes(), 2 * len(BYTES))
    content = PCD.format("binary_compressed").encode() + struct.pack("<II", len(block), len(BYTES)) + block
    np.testing.assert_array_equal(read(tmp_path, "a.pcd", content), POINTS)
    with pytest.raises(ValueError, match="cut off"):
        read(tmp_path, "a.pcd", content[:-40])


def test_a_colour_packed_in_a_float_becomes_its_number(tmp_path):
    records = POINTS.astype("<f4")
    records.view("<u4")[:, 3] = 0xFFC08040  # Opaque orange is a NaN.
    content = PCD.format("binary").replace(" i\n", " rgb\n").encode() + records.tobytes()
    assert set(read(tmp_path, "a.pcd", content)[:, 3]) == {0xC08040}


def test_text_takes_little_more_memory_than_its_numbers(tmp_path):
    (tmp_path / "a.csv").write_text(text() * 500)
    tracemalloc.start()
    points = read_cloud(tmp_path / "a.csv").points
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(points) == 30000
    assert peak < 3 * points.nbytes


@pytest.mark.parametrize("columns", [3, 4, 5])
def test_a_bin_that_divides_every_way_is_told_by_its_values(tmp_path, columns):
    points = scan(columns, 600)
    np.testing.assert_array_equal(read(tmp_path, "a.bin", points.tobytes()), points)


def test_beams_that_take_turns_do_not_make_a_point_wider(tmp_path):
    points = np.tile(scan(4, 4), (100, 1))[:397] + scan(4, 397) / 1000
    np.testing.assert_array_equal(read(tmp_path, "a.bin", points.tobytes()), points)


def test_flags_settle_what_the_file_leaves_open(tmp_path):
    assert read(tmp_path, "a.bin", np.ones(20, "f4").tobytes(), columns=5).shape == (4, 5)
    assert read(tmp_path, "a.pcd.bin", np.ones(20, "f4").tobytes()).shape == (4, 5)
    np.testing.assert_array_equal(read(tmp_path, "a.csv", text(), fields="4,2,1"), POINTS[:, [3, 1, 0]])
    assert read(tmp_path, "a.csv", "0,1,2\n4,5,6\n", skip_lines=0).tolist() == [[0, 1, 2], [4, 5, 6]]
    assert read(tmp_path, "a.csv", "0,1,2\n4,5,6\n", skip_lines=1).tolist() == [[4, 5, 6]]
    assert read(tmp_path, "a.csv", "1,234;5;6\n", decimal_mark=".").tolist() == [[1234, 5, 6]]
    assert read(tmp_path, "a.csv", "1,234;5.000,5;6\n", decimal_mark=",").tolist() == [[1.234, 5000.5, 6]]
    named = read(tmp_path, "a.csv", "gain,north,east,up\n" + text(), fields="East,north,up")
    np.testing.assert_array_equal(named, POINTS[:, [2, 1, 3]])


BAD = {
    "ambiguous.bin": (np.ones(20, "f4").tobytes(), "`columns` 4 or `columns` 5"),
    "cut-in-a-value.bin": (scan(4, 600).tobytes()[:-1], "cut off"),
    "cut-to-a-multiple-of-five.bin": (scan(4, 600).tobytes()[:-20], "points of 4: the file is cut off"),
    "six.bin": (scan(6, 600).tobytes(), "`columns` 6"),
    "ten.bin": (
        np.hstack([scan(3, 2000), np.random.default_rng(2).random((2000, 7), "f4")]).tobytes(),
        "`columns` 10",
    ),
    "big-endian.bin": (scan(4, 601).astype(">f4").tobytes(), "no likely float32"),
    "integers.bin": ((scan(4, 600) * 100).astype("i4").tobytes(), "no likely float32"),
    "cut.pts": ("90\n" + text(" "), "promises 90 points and 60 follow"),
    "gaps.csv": ("x,y,z,i,ring\n1.5,2,3,77,1\n4.5,5,6,,2\n7.5,8,9,,3\n", "line 3: .* column i with `fields`"),
    "row-numbers.csv": (text(rows=[[str(n), *row] for n, row in enumerate(ROWS, 5)]), "counts the rows"),
    "time-first.csv": ("time,east,north,up\n" + text(), "time is among the first three"),
    "point-or-names.csv": ("0,1,2\n4,5,6\n7,8,9\n", "`skip_lines` 0 for a point"),
    "picture.pcd": (PCD.format("ascii").replace("x y z i", "r g b a") + text(" "), "one each of x, y and z"),
    "float64.bin": (scan(4, 600).astype(np.float64).tobytes(), "float64"),
    "empty.bin": (b"", "empty"),
    "cut.csv": (text() + "1.5,2", "line 61: expected 4 values, found 2: the file is cut off"),
    "word.csv": (text() + "1,abc,3,4\n" + text(), "line 61: 'abc' is not a number"),
    "bad-first-point.csv": ("1,abc,3,4\n" + text(), "line 1: 'abc'"),
    "spreadsheet-error.csv": (text() + "#DIV/0!,2,3,4\n", "line 61: '#DIV/0!'"),
    "units-in-cells.csv": (text(rows=[[x + "m", *rest] for x, *rest in ROWS]), "line 1: .* is not a number"),
    "thousands.csv": ("1,234;5;6\n7;8;9\n", "line 1: the comma in 1,234"),
    "two-marks.csv": ("1,25;5.5;6\n7;8;9\n", "line 1: the comma in 1,25"),
    "no-z.csv": ("x,y,height,i\n" + text(), "`fields`"),
    "two-columns.csv": ("1,2\n3,4\n", "three numbers"),
    "header-only.csv": ("x,y,z\n", "three numbers"),
    "binary.csv": (bytes(range(256)), "three numbers"),
    "cut.pcd": (SAME_CLOUD["binary.pcd"][:-16], "promises 60 points and 59 follow"),
    "cut-ascii.pcd": (PCD.format("ascii") + text(" ", ROWS[:9]), "cut off"),
    "junk.pcd": ("hello", "not PCD"),
    "cut.ply": (SAME_CLOUD["little.ply"][:-16], "cut off"),
    "cut-ascii.ply": (PLY.format("ascii") + text(" ", ROWS[:9]), "cut off"),
    "cut-in-a-row.ply": (PLY.format("ascii") + text(" ", ROWS[:59]) + "1 2", "cut off"),
    "cut-header.ply": (PLY.format("ascii")[:40], "cut off"),
    "pickle.npy": (pickle.dumps(POINTS), "not a NumPy"),
    "cloud.obj": ("v 1 2 3", r"\.pcd, \.ply"),
}


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_feather_as_argoverse_and_pandas_write_it(tmp_path, compression):
    pyarrow, feather = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.feather")
    columns = {"sensor": ["up"] * 60, "i": POINTS[:, 3], "row": np.arange(60)}
    columns |= {axis: POINTS[:, column].astype("f2") for column, axis in enumerate("xyz")}
    table = pyarrow.table(columns, metadata={"pandas": '{"index_columns": ["row"]}'})
    feather.write_feather(table, tmp_path / "a.feather", compression=compression, chunksize=7)
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.feather").points, POINTS)
    with pytest.raises(ValueError, match="cut off, damaged or not Feather"):
        read(tmp_path, "cut.feather", (tmp_path / "a.feather").read_bytes()[:-30])


def test_an_image_for_each_field_is_no_organised_cloud(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((4, 16, 64)))
    with pytest.raises(ValueError, match=r"\[H,W,C\], but the shape is \[4, 16, 64\]"):
        read_cloud(tmp_path / "a.npy")


@pytest.mark.parametrize(("stamp", "dtype"), [("u2", "f4"), ("f4", "f4"), ("u4", "f8"), ("f8", "f8")])
def test_the_points_have_the_narrowest_type_that_holds_the_files(tmp_path, stamp, dtype):
    np.save(tmp_path / "a.npy", np.ones(5, [("t", stamp), ("x", "f4"), ("y", "f4"), ("z", "f4")]))
    assert read_cloud(str(tmp_path / "a.npy")).points.dtype == dtype
    assert read_cloud(tmp_path / "a.npy", fields=["z", "y", 2]).names == ["z", "y", "x"]


@pytest.mark.parametrize("option", [{"columns": 0}, {"skip_lines": -1}, {"decimal_mark": ";"}], ids=str)
def test_a_bad_argument_is_named(tmp_path, option):
    with pytest.raises(ValueError, match=f"read_cloud: {next(iter(option))}: expected"):
        read(tmp_path, "a.csv", text(), **option)


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_gets_its_cause(tmp_path, name):
    content, cause = BAD[name]
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, name, content)


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_nothing_is_unpickled(tmp_path, save):
    class Witness:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    with (tmp_path / "a.npy").open("wb") as file:
        save(file, np.array([Witness()]))
    with pytest.raises(ValueError, match="never loaded"):
        read_cloud(tmp_path / "a.npy")
    assert not (tmp_path / "unpickled").exists()
