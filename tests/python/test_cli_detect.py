"""`perceptops detect`, and `convert --nms` on the same models."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import planted_heads as planted
from onnx_models import helper, onnx
from planted_models import save_constant, save_graph, save_yolo

TASKS = ["detect", "segment", "pose", "obb"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (256, 160), "white").save("a.png")


def save_model(nodes, constants, outputs):
    """A model that takes a picture and pays it no heed."""
    constants = {name: np.float32(array) for name, array in constants.items()}
    save_graph(
        nodes,
        constants,
        [("images", "float32", (1, 3, 96, 128))],
        [(name, "float32", None) for name in outputs],
    )


def detect(cli, model, picture="a.png", *flags):
    done = cli("detect", model, picture, *flags)
    assert done.returncode == 0, done.stderr
    found = json.loads(Path(f"perceptops-results/{Path(picture).name}.detections.json").read_text())
    return done.stdout, [each | {"score": round(each["score"], 5)} for each in found]


def assert_planted(found, task):
    planted.assert_planted(found, task, 2, (0, -16))


@pytest.mark.parametrize("task", TASKS)
def test_metadata_says_it_all(cli, task):
    save_yolo(task)
    said, found = detect(cli, "m.onnx")
    assert "letterboxed as RGB, by the model's metadata" in said
    assert "input 128x96; score 0.25, IoU 0.7, at most 300" in said
    assert [each["label"] for each in found] == ["cat", "dog"]
    assert_planted(found, task)
    drawn = Image.open("perceptops-results/a.png.detections.png")
    assert drawn.size == (256, 160)
    assert (drawn.getpixel((70, 66)) != (255, 255, 255)) == (task == "segment")


@pytest.mark.parametrize("task", TASKS)
def test_without_metadata_the_graph_shows_the_head_but_not_the_preparation(cli, task):
    save_yolo(task, noted=False)
    assert "pass --preset with one of ultralytics, yolox" in cli("detect", "m.onnx", "a.png").stderr
    assert_planted(detect(cli, "m.onnx", "a.png", "--preset", "ultralytics")[1], task)


@pytest.mark.parametrize("noted", [True, False])
@pytest.mark.parametrize("task", TASKS)
def test_a_converted_model_is_finished_and_finds_the_same(cli, task, noted):
    save_yolo(task, noted=noted)
    done = cli("convert", "m.onnx", "done.onnx", "--nms", *["--best-class-only"] * (task == "detect"))
    assert "head of 2 classes" in done.stdout, done.stderr
    onnx.checker.check_model("done.onnx", full_check=True)
    said, found = detect(cli, "done.onnx", "a.png", "--preset", "ultralytics")
    assert "read as finished" in said
    assert_planted(found, task)
    assert "already ends in an NMS node" in cli("convert", "done.onnx", "twice.onnx", "--nms").stderr


@pytest.mark.parametrize(("model_type", "score"), [("detr", 0.75), ("rt_detr", 0.9)])
def test_a_detr_by_its_configs_before_and_after_convert(cli, model_type, score):
    logits = np.full((1, 20, 3), (-30.0, -30, np.log(3) if model_type == "detr" else -30))
    logits[0, [3, 8], 1] = np.log(9)
    nodes = [helper.make_node("Identity", [name[0]], [name]) for name in ("logits", "pred_boxes")]
    save_model(nodes, {"l": logits, "p": np.full((1, 20, 4), 0.5)}, ["logits", "pred_boxes"])
    Path("config.json").write_text(json.dumps({"model_type": model_type, "id2label": {"1": "cup"}}))
    Path("preprocessor_config.json").write_text(json.dumps({"size": {"height": 96, "width": 128}}))
    assert cli("convert", "m.onnx", "done.onnx", "--nms").returncode == 0
    for model in ("m.onnx", "done.onnx"):
        found = [(each["label"], each["score"], each["box"]) for each in detect(cli, model)[1]]
        assert found == [("cup", score, [64, 40, 192, 120])] * 2


def test_class_numbers_from_an_argmax_are_no_scores(cli):
    _, scores = np.split(planted.head("detect").transpose(0, 2, 1), [4], axis=2)
    centres, sizes = np.split(planted.head("detect").transpose(0, 2, 1)[..., :4], 2, axis=2)
    nodes = [
        helper.make_node("ReduceMax", ["s"], ["best"], axes=[2]),
        helper.make_node("ArgMax", ["s"], ["index"], axis=2),
        helper.make_node("Cast", ["index"], ["number"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Concat", ["b", "best", "number"], ["output"], axis=2),
    ]
    save_model(nodes, {"b": np.dstack([centres - sizes / 2, centres + sizes / 2]), "s": scores}, ["output"])
    assert "read as deepstream head" in cli("convert", "m.onnx", "done.onnx", "--nms").stdout
    for model in ("m.onnx", "done.onnx"):
        assert_planted(detect(cli, model, "a.png", "--preset", "ultralytics")[1], "detect")


def test_scores_straight_from_a_layer_need_the_sigmoid(cli):
    boxes, scores = np.split(planted.head("detect"), [4], axis=1)
    nodes = [
        helper.make_node("MatMul", ["one", "l"], ["s"]),
        helper.make_node("Concat", ["b", "s"], ["out"], axis=1),
    ]
    logits = np.log(np.float64(scores) + 1e-12) - np.log1p(-np.float64(scores))
    save_model(nodes, {"b": boxes, "one": np.eye(2), "l": logits}, ["out"])
    assert "pass --sigmoid" in cli("convert", "m.onnx", "done.onnx", "--nms").stderr
    done = cli("detect", "m.onnx", "a.png", "a.png", "--preset", "ultralytics")
    assert done.stderr.count("pass --sigmoid") == 1
    assert cli("convert", "m.onnx", "done.onnx", "--nms", "--sigmoid", "--best-class-only").returncode == 0
    assert_planted(detect(cli, "done.onnx", "a.png", "--preset", "ultralytics")[1], "detect")


def test_a_bad_picture_costs_only_its_own_result_and_drawings_are_not_read_again(cli):
    save_yolo("detect")
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:-40])
    Path("page.jpg").write_text("<html>")
    for _ in range(2):
        done = cli("detect", "m.onnx", ".")
        assert "a.png: 2 detections" in done.stdout
        assert "page.jpg: the file is damaged, or no kind of picture" in done.stderr
        assert "2 of 3 files failed" in done.stderr


def test_pictures_are_turned_upright_and_16_bits_are_scaled():
    from perceptops._io.pictures import open_picture

    exif = Image.Exif()
    exif[274] = 6  # The camera was on its side.
    Image.new("RGB", (40, 20)).save("side.jpg", exif=exif)
    assert open_picture(Path("side.jpg")).size == (20, 40)
    Image.fromarray(np.full((2, 2), 0x8000, np.uint16)).save("deep.png")
    assert open_picture(Path("deep.png")).getpixel((0, 0)) == (128, 128, 128)


def test_flags_prepare_a_picture_and_name_the_classes(cli):
    wanted = np.full((3, 96, 128), 9.0)
    wanted[:, :80] = 255
    wanted = (wanted - np.reshape([1, 2, 3], (3, 1, 1))) / np.reshape([2, 4, 8], (3, 1, 1))
    save_constant(
        {"out": np.float32([[[32, 24, 64, 48, 0.9, 1]]])}, (1, 3, "h", "w"), expects={"images": wanted}
    )
    Path("names.txt").write_text("\nperson\nbicycle\n")
    flags = "--input-size 128 96 --fit corner --fill 9 --mean 1 2 3 --std 2 4 8 --labels names.txt"
    (found,) = detect(cli, "m.onnx", "a.png", *flags.split())[1]
    assert (found["box"], found["label"]) == ([64, 48, 128, 96], "person")
