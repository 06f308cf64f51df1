"""`accelerate` on Ultralytics' `YOLO`, with seeded weights. Its `predict` is the outside check."""

import copy
import functools
import pickle
import pkgutil
import sys
import warnings

import numpy as np
import pytest

import perceptops.torch
from manual import ROOT
from other_libraries import imported
from release_guard import released
from swapped_models import edited
from torch_support import DEVICES, Recorder, torch

sys.path.append(str(ROOT))
from bench.detectors import frame, seeded_yolo

MODELS = ["yolo11n", "yolo11n-seg", "yolo11n-pose", "yolo11n-obb", "yolo26n", "yolo26n-seg", "yolo26n-obb"]


ALIKE = [frame(203, 361, seed) for seed in range(2)]
MIXED = [frame(203, 361), frame(90, 47), frame(256, 256), frame(203, 361, 1)]


@functools.cache
def _seeded(name):
    imported("ultralytics")
    return seeded_yolo(name, ALIKE, (128, 128), 0.2)


def pair(name):
    original, swapped = copy.deepcopy(_seeded(name)), copy.deepcopy(_seeded(name))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "accelerate")
        assert perceptops.torch.accelerate(swapped) == 2
        assert perceptops.torch.accelerate(swapped) == 0
    return swapped, original


shared_pair = functools.cache(pair)


def assert_same_results(swapped, original, source, method="predict", device="cpu", **options):
    """Returns how many were found, and whether we selected them."""
    options = {"imgsz": 128, "verbose": False, "device": device} | options
    expected = getattr(original, method)(source, **options)
    with Recorder() as recorder:
        results = getattr(swapped, method)(source, **options)
    for ours, theirs in zip(results, expected, strict=True):
        assert (type(ours), ours.path, ours.names) == (type(theirs), theirs.path, theirs.names)
        assert np.array_equal(ours.orig_img, theirs.orig_img)
        for key in ("boxes", "obb", "keypoints", "masks"):
            one, other = getattr(ours, key), getattr(theirs, key)
            assert type(one) is type(other)
            if other is not None:
                assert (one.orig_shape, one.data.dtype, one.shape) == (
                    other.orig_shape,
                    other.data.dtype,
                    other.shape,
                )
                # A mask's logit within rounding of 0 may fall on either side.
                assert (one.data != other.data).sum() <= (1e-5 * other.data.numel() if key == "masks" else 0)
    return sum(map(len, results)), any("nms" in op.name() for op, _ in recorder.calls)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_the_results_are_the_same_to_the_last_bit(name, device):
    for frames in (ALIKE, MIXED):
        found, is_ours = assert_same_results(*shared_pair(name), frames, device=device)
        assert found >= 10
        assert is_ours or "26" in name


@pytest.mark.parametrize("name", ["yolo26n", "yolo26n-seg", "yolo26n-pose"])
def test_an_end_to_end_head(name):
    swapped, original = pair(name)
    for options in ({}, {"classes": list(range(0, 80, 2)), "max_det": 7}):
        found, has_nms = assert_same_results(swapped, original, MIXED, nms=False, **options)
        assert found
        assert not has_nms


@pytest.mark.parametrize("name", ["yolo11n-seg", "yolo11n-obb"])
@pytest.mark.parametrize(
    "options",
    [
        {"conf": 1.0},
        {"conf": 0.01, "max_det": 1000, "iou": 0.3},
        {"iou": 0.0},
        {"max_det": 3},
        {"classes": [1, 2, 3, 5, 8, 13, 21, 34, 55]},
        {"classes": []},
        {"agnostic_nms": True, "iou": 0.2},
        {"rect": False},
        {"imgsz": (96, 160)},
        {"retina_masks": True},
    ],
    ids=str,
)
def test_options(name, options):
    assert_same_results(*shared_pair(name), ALIKE, **options)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["yolo11n-seg", "yolo11n-pose", "yolo11n-obb"])
def test_half_precision(name):
    assert assert_same_results(*pair(name), ALIKE, device="cuda", quantize=16, max_det=1)[0]


def test_every_kind_of_source(tmp_path):
    picture = imported("PIL.Image").fromarray(ALIKE[0])
    picture.save(tmp_path / "frame.png")
    views = ALIKE[0][::-1, 3:200, ::-1], ALIKE[0][..., 0], frame(5, 300)
    for source in (picture, tmp_path, *views, torch.rand(2, 3, 64, 96)):
        assert_same_results(*shared_pair("yolo11n"), source)
    assert_same_results(*shared_pair("yolo11n"), ALIKE, augment=True)


@pytest.mark.parametrize("name", ["yolo11n", "yolo11n-seg"])
def test_the_onnx_back_end(name, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    path = copy.deepcopy(_seeded(name)).export(format="onnx", imgsz=128, simplify=False)
    swapped, original = (imported("ultralytics").YOLO(path, task=_seeded(name).task) for _ in range(2))
    assert perceptops.torch.accelerate(swapped) == 2
    assert all(assert_same_results(swapped, original, ALIKE[0]))


def test_tracking_goes_on_after_the_swap():
    pytest.importorskip("lap")
    swapped, original = (copy.deepcopy(_seeded("yolo11n")) for _ in range(2))
    frames = [np.roll(ALIKE[0], shift, 1) for shift in range(3)]
    tracks = []
    for model in (swapped, original):
        results = []
        for each in frames:
            results += model.track(
                each, persist=True, imgsz=128, verbose=False, device="cpu", tracker="bytetrack.yaml"
            )
            perceptops.torch.accelerate(swapped)
        tracks.append([result.boxes.data for result in results])
    assert tracks[0][-1].shape[1] == 7
    torch.testing.assert_close(*tracks, rtol=0, atol=0)


def test_a_released_pickle_finds_its_names():
    imported("ultralytics")
    names = [entry["name"] for entry in released("pickled name") if "ultralytics" in entry["name"]]
    assert names
    assert all(callable(pkgutil.resolve_name(name)) for name in names)


def test_it_copies_pickles_and_saves_a_plain_checkpoint(tmp_path):
    swapped, original = pair("yolo11n")
    assert all(assert_same_results(pickle.loads(pickle.dumps(copy.deepcopy(swapped))), original, ALIKE))
    assert assert_same_results(original, original, ALIKE)[1] is False
    swapped.save(tmp_path / "saved.pt")
    assert b"perceptops" not in (tmp_path / "saved.pt").read_bytes()


def test_an_edited_function_is_kept_and_named(monkeypatch):
    earlier, original = pair("yolo11n")
    later, nms = copy.deepcopy(original), imported("ultralytics.utils.nms")
    monkeypatch.setattr(nms, "non_max_suppression", edited(nms.non_max_suppression, "i[:max_det]", "i[:2]"))
    with pytest.warns(UserWarning, match="now runs its own code"):
        assert assert_same_results(earlier, original, ALIKE) == (4, False)
    with pytest.warns(UserWarning, match="selection of detections in YOLO.*`non_max_suppression` is edited"):
        assert perceptops.torch.accelerate(later) == 1
    assert assert_same_results(later, original, ALIKE) == (4, False)


def test_a_predictor_of_ones_own_keeps_its_code():
    class Predictor(imported("ultralytics.models.yolo.detect").DetectionPredictor):
        def pre_transform(self, im):
            return super().pre_transform([255 - x for x in im])

    class Yolo(imported("ultralytics").YOLO):
        @property
        def task_map(self):
            return {"detect": super().task_map["detect"] | {"predictor": Predictor}}

    swapped, original = pair("yolo11n")
    assert assert_same_results(swapped, original, ALIKE, predictor=Predictor)[0]
    swapped, original = (copy.deepcopy(_seeded("yolo11n")) for _ in range(2))
    swapped.__class__ = original.__class__ = Yolo
    with pytest.warns(UserWarning, match="preparation of pictures in Yolo.*`pre_transform` is edited"):
        assert perceptops.torch.accelerate(swapped) == 1
    assert all(assert_same_results(swapped, original, ALIKE))


def test_an_unknown_release_is_declined(monkeypatch):
    monkeypatch.setattr(imported("ultralytics"), "__version__", "9.0.0")
    with pytest.warns(UserWarning, match="release 9.0.0 of Ultralytics is unknown"):
        assert perceptops.torch.accelerate(copy.deepcopy(_seeded("yolo11n"))) == 0


def test_a_classifier_is_declined():
    with pytest.warns(UserWarning, match="its predictor is ClassificationPredictor"):
        assert perceptops.torch.accelerate(imported("ultralytics").YOLO("yolo11n-cls.yaml")) == 0


def test_the_manuals_example(manual_block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _seeded("yolo11n-seg").save("yolo11n-seg.pt")
    imported("PIL.Image").fromarray(ALIKE[0]).save("street.jpg")
    with Recorder() as recorder:
        exec(manual_block.code, {})
    assert {op.name() for op, _ in recorder.calls} >= {"perceptops::nms", "perceptops::instance_masks"}
