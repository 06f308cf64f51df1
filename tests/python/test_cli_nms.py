"""`perceptops nms`."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

BOXES = np.array([[10, 30, 50, 70], [12, 30, 52, 70], [60, 40, 90, 80]], np.float32)
SCORES = np.array([[0.9, 0.0], [0.8, 0.7], [0.0, 0.3]], np.float32)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("a.npz", boxes=BOXES, scores=SCORES)


def detect(cli, name, *flags):
    done = cli("nms", name, *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(Path(f"perceptops-results/{Path(name).name}.detections.json").read_text())


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("", [(0, 0), (1, 1), (2, 1)]),
        ("--class-agnostic", [(0, 0), (2, 1)]),
        ("--score-threshold 0.5", [(0, 0), (1, 1)]),
        ("--iou-threshold 0.95", [(0, 0), (1, 0), (1, 1), (2, 1)]),
        ("--background-class 0", [(1, 1), (2, 1)]),
        ("--max-output-boxes 1", [(0, 0)]),
        ("--sigmoid --score-threshold 0.7", [(0, 0)]),
        ("--score-threshold 1", []),
    ],
)
def test_flags(cli, flags, kept):
    assert [(found["anchor"], found["class"]) for found in detect(cli, "a.npz", *flags.split())] == kept


def test_detections_are_named_and_drawn_on_the_picture_beside_the_head(cli):
    Image.new("RGB", (100, 90), "white").save("a.png")
    Path("names.txt").write_bytes(b"\xef\xbb\xbfcat\r\ndog\r\n")
    best = detect(cli, "a.npz", "--labels", "names.txt", "--max-output-boxes", 1)
    assert best == [
        {"image": 0, "box": [10, 30, 50, 70], "score": 0.9, "class": 0, "label": "cat", "anchor": 0}
    ]
    drawn = Image.open("perceptops-results/a.npz.detections.png")
    assert drawn.size == (100, 90)
    assert drawn.getpixel((30, 50)) == (255, 255, 255) != drawn.getpixel((10, 50))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_labels_in_any_form_of_unicode(cli, encoding):
    Path("names.txt").write_bytes("K\xe4fer\r\ntraffic light \r\n\r\n".encode(encoding))
    found = detect(cli, "a.npz", "--labels", "names.txt")
    assert [each["label"] for each in found] == ["K\xe4fer", "traffic light", "traffic light"]


def test_a_batch_gets_a_picture_for_each_image(cli):
    np.savez("two.npz", boxes=[BOXES, BOXES], scores=[SCORES * 0, SCORES])
    assert [found["image"] for found in detect(cli, "two.npz")] == [1, 1, 1]
    assert len(list(Path("perceptops-results").glob("two.npz.detections.[01].png"))) == 2


@pytest.mark.parametrize("batch", [(), (1,)])
def test_one_class_needs_no_axis(cli, batch):
    np.savez("one.npz", boxes=BOXES.reshape(*batch, 3, 4), scores=SCORES.max(axis=1).reshape(*batch, 3))
    assert [(found["anchor"], found["class"]) for found in detect(cli, "one.npz")] == [(0, 0), (2, 0)]


def raw_head(layout):
    """A 128-pixel model's one object: class 2, score 0.5, centre (72, 56), 32 wide and 16 tall."""
    rows = np.zeros((1, 336 * (3 if layout == "yolov5" else 1), 85), np.float32)
    rows[0, 256 + 3 * 8 + 4, [0, 1, 2, 3, 4, 7]] = 72, 56, 32, 16, 1, 0.5
    if layout == "yolox":  # That row is cell (4, 3) of the grid of stride 16.
        rows[0, :, :4] = -1
        rows[0, 284, :4] = 0.5, 0.5, np.log(2), 0
    return np.delete(rows, 4, axis=2).transpose(0, 2, 1) if layout == "yolov8" else rows


@pytest.mark.parametrize(
    ("layout", "margin"), [("yolox", 0), ("yolox-decoded", 0), ("yolov5", 64), ("yolov8", 64)]
)
def test_a_raw_heads_letterbox_is_undone(cli, layout, margin):
    np.save("raw.npy", raw_head(layout))
    flags = "--layout", layout, "--input-size", 128, 128
    (found,) = detect(cli, "raw.npy", *flags)
    assert (found["class"], found["score"], found["box"]) == (2, 0.5, pytest.approx([56, 48, 88, 64]))
    Image.new("RGB", (256, 128)).save("wide.jpg")
    (found,) = detect(cli, "raw.npy", "--image", "wide.jpg", *flags)
    assert found["box"] == pytest.approx([112, 96 - margin, 176, 128 - margin])


@pytest.mark.parametrize(
    ("arrays", "flags", "cause"),
    [
        ({"head": np.ones((1, 300, 9))}, "", "--layout"),
        ({"head": -np.ones((1, 420, 85))}, "", "--input-size"),
        ({"head": -np.ones((1, 420, 85))}, "--input-size 96 96 --layout yolox", "189 anchors, not 420"),
        ({"head": np.ones(7)}, "", "expected one YOLO head"),
        ({"a": BOXES, "b": BOXES}, "", "pass --boxes NAME"),
        ({"boxes": BOXES, "scores": SCORES[:2]}, "", "nms: "),
        ({"boxes": BOXES, "scores": np.array([None] * 3)}, "", "never loaded"),
        ({"boxes": BOXES, "scores": SCORES}, "--image nowhere.png", "nowhere.png: No such file"),
    ],
)
def test_a_bad_head_gets_its_cause(cli, arrays, flags, cause):
    np.savez("bad.npz", **arrays)
    done = cli("nms", "bad.npz", *flags.split())
    assert done.returncode == 1
    assert cause in done.stderr
    assert not Path("perceptops-results").exists()


def test_real_heads(cli, data):
    heads = [data / "heads" / f"{name}.npz" for name in ("yolox_astronaut", "yolox_coffee", "rfb320_coffee")]
    astronaut, coffee, faces = cli("nms", *heads, "--image", data / "images").stdout.splitlines()
    assert ": 1 detection, read as boxes and scores of 80 classes" in astronaut
    assert ": 2 detections," in coffee
    assert "--background-class 0" in faces


def test_a_real_raw_head_gives_the_decoded_ones_detections(cli, data):
    onnxruntime = pytest.importorskip("onnxruntime")
    picture = data / "images/coffee.png"
    canvas = Image.new("RGB", (416, 416), (114, 114, 114))
    canvas.paste(Image.open(picture).resize((416, 277), Image.Resampling.BILINEAR))
    session = onnxruntime.InferenceSession(data / "models/yolox_nano.onnx")
    pixels = np.asarray(canvas, np.float32).transpose(2, 0, 1)[None, ::-1]
    np.save("raw.npy", session.run(None, {session.get_inputs()[0].name: pixels})[0])
    found, expected = detect(cli, "raw.npy", "--image", picture), detect(cli, data / "heads/yolox_coffee.npz")
    assert [each["class"] for each in found] == [each["class"] for each in expected]
    # The stored head came from another library's resizing.
    np.testing.assert_allclose([each["box"] for each in found], [each["box"] for each in expected], atol=8)
