"""`perceptops.Detector`: its inputs, streams and threads, on each device."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import numpy as np
import pytest
from PIL import Image

import perceptops
import planted_heads as planted
from onnx_models import helper
from planted_models import (
    DEVICES,
    ULTRALYTICS,
    records_of,
    save_constant,
    save_graph,
    save_yolo,
    skip_without_provider,
)

TASKS = ["detect", "segment", "pose", "obb"]
WHITE = np.full((160, 256, 3), 255, np.uint8)
BLUE = WHITE * np.uint8([0, 0, 1])


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=DEVICES)
def device(request):
    skip_without_provider(request.param)
    return request.param


def assert_planted(found, task="detect"):
    planted.assert_planted(records_of(found), task, 2, (0, -16))


def is_lit(number):
    return number % 3 != 1


@pytest.mark.parametrize("task", TASKS)
def test_each_task(device, task):
    detector = perceptops.Detector(save_yolo(task), device=device)
    found, empty = detector([WHITE, BLUE])
    assert_planted(found, task)
    assert (found.labels, found.size, found.anchors.tolist()) == (["cat", "dog"], (160, 256), planted.KEPT)
    assert (empty.boxes.shape, empty.labels) == ((0, 4), [])
    if task == "segment":
        np.testing.assert_array_equal(found.masks, [planted.mask_of(each) for each in records_of(found)])
        assert empty.masks.shape == (0, 160, 256)
    else:
        assert found.masks is None


@pytest.mark.parametrize(("task", "options"), [("pose", {"opset": 10}), ("segment", {"dtype": "float16"})])
def test_an_old_opset_and_halves(device, task, options):
    assert_planted(perceptops.Detector(save_yolo(task, **options), device=device)(WHITE), task)


def test_a_picture_in_any_form(device):
    detector = perceptops.Detector(save_yolo(), device=device)
    image = Image.fromarray(WHITE)
    image.save("a.png")
    deep = Image.fromarray(np.full((160, 256), 0xFF00, np.uint16))
    flipped = np.asfortranarray(WHITE * np.uint8([0, 0, 1]))[::-1, :, ::-1]
    for found in [
        *map(detector, [image, image.convert("L"), deep, "a.png", flipped]),
        *detector(WHITE[None]),
    ]:
        assert_planted(found)
    assert detector([]) == []


@pytest.mark.parametrize(
    ("picture", "error", "cause"),
    [
        (WHITE / 255, TypeError, "uint8, got float64"),
        (WHITE.transpose(2, 0, 1), ValueError, r"\[H,W,3\], got the shape \[3, 160, 256\]"),
        (WHITE[:0], ValueError, "shape"),
        (None, TypeError, "got NoneType"),
        ("nowhere.png", FileNotFoundError, "nowhere.png"),
    ],
)
def test_a_bad_picture_ends_a_stream_after_the_good_ones(picture, error, cause):
    detector = perceptops.Detector(save_yolo(batch="n"), device="cpu", batch_size=4)
    Image.fromarray(WHITE).save("a.png")
    results = detector.stream([WHITE, "a.png", BLUE, picture, "a.png"])
    assert [len(found) for found in islice(results, 3)] == [2, 2, 0]
    with pytest.raises(error, match=cause):
        next(results)


@pytest.mark.parametrize(("batch", "unrolled"), [(1, False), (3, False), ("n", False), ("n", True)])
def test_a_stream_keeps_its_order_while_the_source_reuses_its_memory(device, batch, unrolled):
    detector = perceptops.Detector(
        save_yolo("segment", batch=batch, unrolled=unrolled), device=device, batch_size=8
    )

    def camera(length):
        frame = WHITE.copy()
        for number in range(length):
            frame[:] = WHITE if is_lit(number) else BLUE
            yield frame

    for length in (9, 21):
        results = list(detector.stream(camera(length)))
        assert [len(found) for found in results] == [2 * is_lit(number) for number in range(length)]
        for found in filter(len, results):
            assert_planted(found, "segment")


def test_pictures_of_several_sizes_share_a_batch(device):
    detector = perceptops.Detector(save_yolo("segment", batch="n"), device=device, batch_size=8)
    small = WHITE[:80, :128]
    pictures = [WHITE, WHITE, small, BLUE, small, small, WHITE]
    for picture, found in zip(pictures, detector(pictures), strict=True):
        if picture is BLUE:
            assert found.runs == []
        else:
            scale = len(picture) // 80
            planted.assert_planted(records_of(found), "segment", scale, (0, -8 * scale))


def test_a_box_whose_mask_is_empty_is_dropped(device):
    head = planted.head("segment")
    head[0, 6:, planted.KEPT[0]] = 0
    model = save_constant(
        {"output0": head, "output1": planted.prototypes()}, metadata=ULTRALYTICS | {"task": "segment"}
    )
    found = perceptops.Detector(model, device=device)(WHITE)
    assert (found.labels, found.masks.sum()) == (["dog"], 32 * 32)


def test_a_stream_reads_only_a_few_batches_ahead(device):
    detector, pulled = perceptops.Detector(save_yolo(batch="n"), device=device, batch_size=4), count()
    assert len(list(islice(detector.stream(WHITE for _ in pulled), 5))) == 5
    assert next(pulled) <= 4 * 4
    assert_planted(detector(WHITE))


def test_several_threads_and_a_pickle(device):
    detector = pickle.loads(pickle.dumps(perceptops.Detector(save_yolo("pose", batch="n"), device=device)))

    def work(number):
        picture = WHITE if is_lit(number) else BLUE
        return detector([picture] * 6)[-1] if number % 5 == 0 else detector(picture)

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(work, range(60)))
    assert [len(found) for found in results] == [2 * is_lit(number) for number in range(60)]
    for found in filter(len, results):
        assert_planted(found, "pose")


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["torch", "cupy", "jax.numpy"])
def test_a_frame_on_the_gpu_is_answered_there(device, name):
    library = pytest.importorskip(name)
    put = (lambda array: library.from_numpy(array).cuda()) if name == "torch" else library.asarray
    detector = perceptops.Detector(save_yolo("segment", batch="n"), device=device)
    expected, white = detector(WHITE), put(WHITE)
    results = [detector(white), *detector.stream([white, put(BLUE), WHITE] * 6)]
    assert [len(found) for found in results] == [2] + [2, 0, 2] * 6
    for found in results[:2]:
        for field in ("boxes", "scores", "classes", "masks"):
            array = getattr(found, field)
            assert (type(array), array.__dlpack_device__()) == (type(white), white.__dlpack_device__())
            np.testing.assert_array_equal(array.tolist(), getattr(expected, field))


@pytest.mark.gpu
@pytest.mark.parametrize("task", TASKS)
def test_a_plain_model_runs_as_a_graph(task):
    skip_without_provider("cuda")
    assert len(perceptops.Detector(save_yolo(task))._pipeline.runner._graphs) == 1


def test_a_model_of_any_size_is_padded_only_to_its_stride(device):
    """Its one box is as large as its input."""
    nodes = [
        helper.make_node("Shape", ["images"], ["shape"]),
        helper.make_node("Cast", ["shape"], ["extents"], to=1),
        helper.make_node("MatMul", ["extents", "spread"], ["box"]),
        helper.make_node("Add", ["box", "rest"], ["output0"]),
    ]
    spread = np.zeros((4, 6), np.float32)
    spread[3, 2], spread[2, 3] = 0.25, 0.5
    constants = {"spread": spread, "rest": np.float32([[[0, 0, 0, 0, 0.9, 1]]])}
    ports = [("images", "float32", ["n", 3, "h", "w"])], [("output0", "float32", [1, 1, 6])]
    model = save_graph(nodes, constants, *ports, ULTRALYTICS | {"end2end": "True"})
    detector = perceptops.Detector(model, device=device)
    flat, tall = np.zeros((100, 256, 3), np.uint8), np.zeros((192, 128, 3), np.uint8)
    boxes = [found.boxes[0, 2:].tolist() for found in detector([flat, tall, tall, flat] * 2)]
    assert boxes == [[64, 50], [32, 96], [32, 96], [64, 50]] * 2
    assert perceptops.Detector(model, input_size=(128, 512))(flat).boxes[0, 2:] == pytest.approx(
        [28.1, 50], abs=0.1
    )


def test_limits_and_labels():
    model = save_yolo()
    assert perceptops.Detector(model, score_threshold=0.8, labels=["a", ""])(WHITE).labels == ["a"]
    assert perceptops.Detector(model, best_class_only=False, labels=["a", ""])(WHITE).labels == [
        "a",
        None,
        None,
    ]
    assert len(perceptops.Detector(model, iou_threshold=0.99)(WHITE)) == 3
    assert len(perceptops.Detector(model, max_output_boxes=1)(WHITE)) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"labels": ["a", "b", "c"]}, "the labels name 3 classes, but the head has 2"),
        ({"device": "gpu"}, "device: expected cpu, cuda"),
        ({"preset": "yolo"}, "preset: expected one of ultralytics"),
        ({"input_size": (64, 64)}, "the model's input is 128x96"),
        ({"batch_size": 0}, "batch_size: expected at least 1"),
        ({"score_threshold": float("nan")}, "score_threshold: expected at least 0"),
        ({"std": (0.229, 0.224, 0.225)}, "bytes of 0 to 255"),
        ({"mean": (1, 2)}, "takes 3 channels"),
    ],
)
def test_a_bad_argument_gets_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        perceptops.Detector(save_yolo(), **arguments)


@pytest.mark.parametrize(
    ("row", "cause", "remedy"),
    [
        ([0.25, 0.25, 0.5, 0.5, 0.9, 1], "pass `box_unit` fractions", {"box_unit": "fractions"}),
        ([48, 36, 32, 24, 0.9, 1], "pass `box_format` center", {"box_format": "center"}),
        ([32, 24, 64, 48, 2.2, 1], "pass `sigmoid`", {"sigmoid": True}),
    ],
)
def test_values_that_contradict_a_default_are_refused_and_the_flag_mends_it(row, cause, remedy):
    model = save_constant({"out": np.float32([[row]])})
    with pytest.raises(ValueError, match=cause):
        perceptops.Detector(model, preset="rt-detr")(WHITE)
    found = perceptops.Detector(model, preset="rt-detr", **remedy)(WHITE)
    np.testing.assert_allclose([*found.boxes[0], *found.scores], [64, 40, 128, 80, 0.9], atol=1e-3)


def test_onnx_runtimes_telemetry_is_off_before_it_loads():
    """The program ends at that import, so nothing is sent even if this fails."""
    program = """
import os, sys, perceptops
class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            sys.exit(f"set to {os.environ.get('ORT_DISABLE_TELEMETRY')}")
os.environ.pop("ORT_DISABLE_TELEMETRY")
sys.meta_path.insert(0, Watch())
perceptops.Detector
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr == "set to 1\n"
