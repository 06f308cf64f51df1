"""`perceptops nms` reads each kind of saved head rightly, or refuses it and names the flag."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import planted_heads as planted


@pytest.fixture
def nms(cli, tmp_path, monkeypatch):
    """Gives what the command said, and its detections if it has any."""
    monkeypatch.chdir(tmp_path)

    def run(flags="", **arrays):
        np.savez("h.npz", **arrays)
        done = cli("nms", "h.npz", *flags.split())
        if done.returncode:
            return done.stderr, None
        return done.stdout, json.loads(Path("perceptops-results/h.npz.detections.json").read_text())

    return run


def scored(found):
    return [(each["class"], round(each["score"], 3)) for each in found]


def quiet(anchors, width):
    rows = np.zeros((1, anchors, width), np.float32)
    rows[..., :2], rows[..., 2:4] = np.random.default_rng(0).uniform(0, 640, (anchors, 2)), 16
    return rows


@pytest.mark.parametrize("task", ["segment", "pose", "obb"])
def test_the_values_show_the_task_and_the_size_and_extras_follow_their_box(nms, task):
    arrays = {"head": planted.head(task)} | ({"protos": planted.prototypes()} if task == "segment" else {})
    said, found = nms(**arrays)
    assert f"read as yolov8 {task} head of 2 classes" in said
    assert "input 128x96" in said
    planted.assert_planted(found, task)
    Image.new("RGB", (256, 160)).save("wide.png")
    planted.assert_planted(nms("--image wide.png", **arrays)[1], task, 2, (0, -16))


def test_a_mask_without_prototypes_keeps_its_coefficients(nms):
    assert "pass --task" in nms(head=planted.head("segment"))[0]
    _, found = nms("--task segment", head=planted.head("segment"))
    coefficients = [each["mask_coefficients"] for each in found]
    np.testing.assert_allclose(coefficients, planted.extras("segment")[planted.KEPT], rtol=1e-6)


def test_a_detection_head_offers_every_class_unless_told(nms):
    assert scored(nms(head=planted.head("detect"))[1]) == [(0, 0.9), (1, 0.7), (1, 0.5)]
    planted.assert_planted(nms("--best-class-only", head=planted.head("detect"))[1], "detect")


def test_angles_that_look_like_scores_need_the_task(nms):
    head = planted.head("obb")
    head[:, -1] = 0.6
    assert "pass --task" in nms(head=head)[0]
    assert nms("--task obb", head=head)[1][0]["rotated_box"] == [40, 40, 32, 16, 0.6]


def test_logits_need_the_sigmoid(nms):
    head = planted.head("detect")
    head[:, 4:] = np.log(head[:, 4:] + 1e-9) - np.log1p(-head[:, 4:])
    said, found = nms(head=head)
    assert found is None
    assert "--sigmoid" in said
    assert scored(nms("--sigmoid --best-class-only", head=head)[1]) == [(0, 0.9), (1, 0.7)]


def test_boxes_as_fractions_become_pixels(nms):
    head = planted.head("detect")
    head[0, :4] /= np.tile(planted.SIZE, 2)[:, None]
    assert "pass --box-unit fractions" in nms("--input-size 128 96", head=head)[0]
    said, found = nms("--best-class-only --input-size 128 96 --box-unit fractions", head=head)
    assert "boxes as fractions" in said
    np.testing.assert_allclose([each["box"] for each in found], planted.CORNERS, atol=1e-4)


def test_81_classes_are_no_objectness(nms):
    head = quiet(8400, 85)
    head[0, 7, 84], head[0, 9, 4] = 0.9, 0.8
    assert scored(nms(head=head.transpose(0, 2, 1))[1]) == [(80, 0.9), (0, 0.8)]


@pytest.mark.parametrize(("rows", "kind", "kept"), [(25200, "deepstream", 2), (300, "finished", 3)])
def test_rows_with_a_class_number(nms, rows, kind, kept):
    head = np.zeros((1, rows, 6), np.float32)
    head[0, :3] = (100, 100, 200, 200, 0.9, 0), (100, 100, 200, 200, 0.6, 16), (101, 100, 200, 200, 0.5, 0)
    said, found = nms(head=head)
    if kind == "deepstream":  # So many rows may be those of a YOLOv5 with one class.
        assert "pass --layout" in said
        said, found = nms("--layout deepstream", head=head)
    assert f"read as {kind}" in said
    assert scored(found) == [(0, 0.9), (16, 0.6), (0, 0.5)][:kept]
    assert found[0]["box"] == [100, 100, 200, 200]


def test_separate_class_numbers(nms):
    _, found = nms(boxes=[[0, 0, 9, 9]] * 3, scores=[0.9, 0.8, 0.7], classes=[4, 4, 2])
    assert scored(found) == [(4, 0.9), (2, 0.7)]


def test_a_lone_class_of_yolov7_scores_by_its_objectness(nms):
    head = quiet(25200, 6)
    head[..., 5], head[0, 7, 4] = 0.5, 0.9
    assert "--layout" in nms(head=head)[0]
    assert scored(nms("--layout yolov7", head=head)[1]) == [(0, 0.9)]


@pytest.mark.parametrize("layout", ["detr", "detr-softmax"])
def test_a_detr_keeps_its_best_queries_even_where_they_overlap(nms, layout):
    logits = np.full((1, 20, 4), -9, np.float32)
    if layout == "detr-softmax":
        logits[..., -1] = 0
    logits[0, 3, 1], logits[0, 8, 1] = np.log(9), np.log(3)
    Image.new("RGB", (200, 100)).save("h.png")
    arrays = {"logits": logits, "pred_boxes": np.full((1, 20, 4), (0.5, 0.5, 0.25, 0.5), np.float32)}
    assert "pass --layout detr" in nms(**arrays)[0]
    said, found = nms(f"--layout {layout}", **arrays)
    assert f"read as {layout} head" in said
    assert scored(found) == [(1, 0.9), (1, 0.75)]
    assert [each["box"] for each in found] == [[75, 25, 125, 75]] * 2


def test_an_anchor_count_does_not_give_the_inputs_size(nms):
    head = np.full((1, 3024, 85), 0, np.float32)
    head[..., 2:4] = -1
    head[0, 64 * 3 + 50, :6] = 0, 0, 0, 0, 1, 1
    assert "384x384 or 512x288 or 576x256 or 768x192): pass --input-size" in nms(head=head)[0]
    assert nms("--input-size 512 288", head=head)[1][0]["box"] == [396, 20, 404, 28]


def test_decoded_boxes_lie_on_the_grids_of_only_one_input(nms):
    cells = np.concatenate(
        [planted.CELLS[planted.CELLS[:, 2] == step] for step in (8, 16, 32) for _ in range(3)]
    )
    head = np.c_[(cells[:, :2] + 0.5) * cells[:, 2:], np.full((len(cells), 5), 0.1)]
    assert "read as yolov5 head of 2 classes, input 128x96" in nms(head=head)[0]


def test_the_saved_outputs_of_a_known_exporter(nms):
    rows = np.float32([[1, 0, 0, 9, 9, 1, 0.8], [0, 32, 24, 64, 48, 2, 0.9]])
    said, found = nms(output=rows)
    assert "as YOLOv7 exports it" in said
    assert [(each["image"], each["class"], each["box"]) for each in found] == [
        (0, 2, [32, 24, 64, 48]),
        (1, 1, [0, 0, 9, 9]),
    ]
    Image.new("RGB", (200, 100)).save("h.png")
    outputs = {"boxes": [[[0.1, 0.6, 0.3, 0.9]]], "scores": [[0.9]], "classes": [[1]], "extra": [1.0]}
    said, (found,) = nms(**{f"detection_{name}": array for name, array in outputs.items()})
    assert found["box"] == pytest.approx([120, 10, 180, 30])
    assert "with detection_extra unused" in said


def test_labels_must_fit_the_head(nms):
    Path("names.txt").write_text("background\ncat\ndog\n")
    assert (
        "the labels name 3 classes, but the head has 2"
        in nms("--labels names.txt", head=planted.head("detect"))[0]
    )
