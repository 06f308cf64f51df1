"""The files that `perceptops detect` reads and writes: folders, pages, video and COCO's results."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from patch_finder import patch_finder, scene
from perceptops._detection.coco import CocoResults, compress
from perceptops._detection.drawing import draw_detections
from perceptops._detection.found import Found
from perceptops._io.pictures import open_picture, save_picture
from videos import av, write_video

PATCH = (8, 16, 32, 40)


@pytest.fixture
def detect(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patch_finder("m.onnx")
    Path("in").mkdir()
    return lambda *words: cli("detect", "m.onnx", "--preset", "rt-detr", "-o", "out", *words)


def result(name):
    return json.loads(Path(f"out/{name}.detections.json").read_text())


def lines(name):
    return [json.loads(line) for line in Path(f"out/{name}.detections.jsonl").read_text().splitlines()]


def test_a_folder_gives_every_picture_and_counts_the_other_files(detect):
    names = [f"a.{suffix}" for suffix in ("PNG", "jfif", "ppm", "jp2", "gif", "tga", "qoi", "webp")]
    for name in names:
        scene(PATCH).save(f"in/{name}")
    scene(PATCH).save("in/frame0001", "png")
    for name in ("a.txt", "b.txt", "._a.png", "a.eps"):
        Path("in", name).write_text("%!PS-Adobe")
    done = detect("in")
    assert done.returncode == 0, done.stderr
    assert "Passed over 4 other files: 2 .txt" in done.stdout
    for name in [*names, "frame0001"]:
        np.testing.assert_allclose(result(name)[0]["box"], PATCH, atol=1)


@pytest.mark.parametrize("suffix", ["tif", "gif", "png"])
def test_every_page_is_read(detect, suffix):
    first, *others = (scene((left, 16, left + 8, 40)) for left in (0, 8, 16))
    first.save(f"a.{suffix}", save_all=True, append_images=others)
    assert "3 pages" in detect(f"a.{suffix}").stdout
    assert [(row["image"], row["box"][0]) for row in result(f"a.{suffix}")] == [(0, 0), (1, 8), (2, 16)]
    assert Path(f"out/a.{suffix}.detections.2.png").exists()


def test_a_thumbnail_is_no_page(detect):
    small = scene((0, 0, 4, 4), (16, 16))
    scene(PATCH).save("a.jpg", "mpo", save_all=True, append_images=[small])
    small = small.copy()  # It keeps the settings of its last save.
    small.encoderinfo = {"tiffinfo": {254: 1}}
    scene(PATCH).save("a.tif", save_all=True, append_images=[small])
    assert detect("a.jpg", "a.tif").returncode == 0
    assert len(result("a.jpg")) == len(result("a.tif")) == 1


def test_a_video_gives_a_line_for_each_frame_and_a_drawn_video(detect):
    write_video(Path("in/a.mp4"), 6, turn=(-90,), times=[0, 1, 2, 5, 6, 7])
    for _ in range(2):  # The drawn video is no input.
        done = detect("in", "-o", "in/out")
        assert (done.returncode, done.stdout.count("6 frames")) == (0, 1), done.stderr
    assert detect("in").returncode == 0
    found = lines("a.mp4")
    assert [(line["frame"], round(line["time"] * 25)) for line in found] == list(
        enumerate([0, 1, 2, 5, 6, 7])
    )
    np.testing.assert_allclose(
        [line["detections"][0]["box"] for line in found], [[32, 0, 48, 16]] * 6, atol=1.5
    )
    with av.open("out/a.mp4.detections.mp4") as drawn:
        assert [(frame.height, frame.width) for frame in drawn.decode()] == [(64, 48)] * 6


def test_a_cut_video_keeps_its_good_frames_and_fails(detect):
    path = write_video(Path("a.mkv"))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    Path("empty.mp4").write_bytes(b"\0\0\0\x18ftypisom\0\0\2\0isommp41")
    done = detect("a.mkv", "empty.mp4")
    assert done.returncode == 1
    assert f"it ends with frame {len(lines('a.mkv')) - 1}," in done.stderr
    assert "empty.mp4: the " in done.stderr
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "a.mkv.detections.jsonl",
        "a.mkv.detections.mp4",
    ]


def test_a_videos_memory_does_not_grow_with_its_length(detect):
    def peak(count):
        write_video(Path("a.mp4"), count, codec="mpeg4")
        tracemalloc.start()
        assert detect("a.mp4", "--no-picture").returncode == 0
        bytes_at_most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return bytes_at_most

    short = peak(20)
    assert peak(200) < short + 5e5  # Its frames take 1.8 MB.


def annotations(images, categories, boxes=()):
    content = {
        "images": [{"id": id, "file_name": name, "width": 64, "height": 64} for id, name in images.items()],
        "categories": [{"id": id, "name": name} for id, name in categories.items()],
        "annotations": [{"id": n + 1, "area": 1, "iscrowd": 0, **box} for n, box in enumerate(boxes)],
    }
    Path("truth.json").write_text(json.dumps(content), encoding="utf-8-sig")
    return content


def score(truth, results, kind):
    coco, evaluation = pytest.importorskip("pycocotools.coco"), pytest.importorskip("pycocotools.cocoeval")
    known = coco.COCO()
    known.dataset = {"info": {}, **truth}
    known.createIndex()
    scores = evaluation.COCOeval(known, known.loadRes(results), kind)
    scores.evaluate(), scores.accumulate(), scores.summarize()
    return scores.stats[0]


def test_pycocotools_scores_the_results(detect):
    for folder, left in (("day", 8), ("night", 24)):
        Path("in", folder).mkdir()
        scene((left, 16, left + 24, 40)).save(f"in/{folder}/a.png")
    Path("labels.txt").write_text("cat\nRed_Patch\n")
    boxes = [
        {"image_id": id, "category_id": 90, "bbox": [left, 16, 24, 24]} for id, left in ((7, 8), (3, 24))
    ]
    truth = annotations({7: "day/a.png", 3: "night\\a.png"}, {90: "red patch", 4: "cat"}, boxes)
    done = detect("in", "--coco", "r.json", "--annotations", "truth.json", "--labels", "labels.txt")
    assert done.returncode == 0, done.stderr
    assert score(truth, "r.json", "bbox") == pytest.approx(1)


def test_without_annotations_the_name_is_the_id(detect):
    scene(PATCH).save("000139.png")
    assert detect("000139.png", "--coco", "r.json").returncode == 0
    assert json.loads(Path("r.json").read_text()) == [
        {"image_id": 139, "category_id": 1, "bbox": [8, 16, 24, 24], "score": 1}
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a.png", "a.png is no number, so it gives no image_id: pass --annotations"),
        ("1.png 01.png", "both have the image_id 1"),
        ("a.png --annotations truth.json", "does not name its classes"),
        (
            "a.png --annotations truth.json --labels other.txt",
            "no category is named sofa, and no class couch",
        ),
        ("1.png --annotations truth.json --labels same.txt", "list no pictures named like 1.png"),
        ("wide.png --annotations truth.json --labels same.txt", "80x64, but the annotations say 64x64"),
        ("a.png --annotations same.txt", "not COCO's annotations"),
        ("a.png --annotations truth.json --coco truth.json", "would overwrite the input"),
    ],
)
def test_ids_that_are_not_certain_are_refused(detect, words, cause):
    for name in ("a.png", "1.png", "01.png"):
        scene(PATCH).save(name)
    scene(PATCH, (80, 64)).save("wide.png")
    annotations({1: "a.png", 2: "wide.png"}, {1: "cat", 2: "couch"})
    Path("same.txt").write_text("cat\ncouch\n")
    Path("other.txt").write_text("cat\nsofa\n")
    done = detect("--coco", "r.json", *words.split())
    assert (done.returncode, Path("r.json").exists()) == (1, False)
    assert cause in done.stderr


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (37, 1), (301, 200)])
def test_a_drawing_is_saved_without_loss(tmp_path, size):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    save_picture(Image.fromarray(pixels), tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as saved:
        saved.verify()
    np.testing.assert_array_equal(open_picture(tmp_path / "a.png"), pixels)


def one_detection(**more):
    return Found(np.float32([PATCH]), np.float32([0.9]), np.int32([1]), np.int32([0]), (64, 64), **more)


def runs_of(mask):
    return np.diff(np.flatnonzero(np.diff(mask.T.ravel(), prepend=False)), prepend=0, append=mask.size)


def test_masks_and_keypoints_score_too_and_unnamed_classes_match_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = runs_of(np.asarray(scene(PATCH))[..., 0] == 255)
    points = np.random.default_rng(0).uniform(8, 32, (1, 17, 2)).astype(np.float32)
    known = {"image_id": 5, "category_id": 9, "bbox": [8, 16, 24, 24], "area": 1500, "num_keypoints": 17}
    known["segmentation"] = {"size": [64, 64], "counts": runs.tolist()}
    known["keypoints"] = np.insert(points, 2, 2, axis=2).ravel().tolist()
    truth = annotations({5: "a.png"}, {9: "b", 2: "a"}, [known])
    results = CocoResults([Path("a.png")], Path("truth.json"), {}, 2)
    results.add(Path("a.png"), one_detection(runs=[runs], keypoints=points))
    results.save(Path("r.json"))
    assert score(truth, "r.json", "segm") == score(truth, "r.json", "keypoints") == pytest.approx(1)


@pytest.mark.parametrize("share", [0, 1e-5, 0.01, 0.5, 1])
def test_runs_are_compressed_as_pycocotools_does(share):
    mask = np.random.default_rng(0).random((700, 900)) < share
    expected = pytest.importorskip("pycocotools.mask").encode(np.asfortranarray(mask))["counts"]
    assert compress(runs_of(mask)) == expected.decode()


def test_a_mask_is_drawn_where_it_lies_and_any_label_is_one_line():
    mask = np.zeros((64, 64), bool)
    mask[50:60, 40:44] = True
    found = one_detection(runs=[runs_of(mask)], labels=["two\nlines " * 10**5])
    drawn = np.asarray(draw_detections(Image.new("RGB", (64, 64)), found)).any(axis=2)
    np.testing.assert_array_equal(drawn[42:], mask[42:])
    assert drawn[40, 8:32].all()
