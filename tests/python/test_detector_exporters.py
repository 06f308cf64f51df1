"""Each exporter's files are read with its own preparation and limits, and other files are refused."""

import inspect
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import perceptops
import planted_heads as planted
import reference
from onnx_models import helper
from planted_models import DEVICES, ULTRALYTICS, save_constant, save_graph, skip_without_provider

F = np.float32
PICTURE = np.random.default_rng(0).integers(0, 256, (160, 256, 3), np.uint8)
MEAN, STD = F([0.485, 0.456, 0.406]), F([0.229, 0.224, 0.225])
STRETCHED = [64, 40, 128, 80]  # Where the input's box (32, 24, 64, 48) lies in a stretched picture.
ONE_BYTE = 1.1 / 255 / STD.min()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=DEVICES)
def detect(request):
    skip_without_provider(request.param)

    def run(model, picture=PICTURE, **arguments):
        detector = perceptops.Detector(model, device=request.param, **arguments)
        run.said = str(detector)
        return detector(picture)

    return run


def by_opencv(size):
    return pytest.importorskip("cv2").resize(PICTURE, size)


def by_pillow(size, resample=Image.Resampling.BILINEAR):
    return np.asarray(Image.fromarray(PICTURE).resize(size, resample))


def planes(values):
    return {"images": np.transpose(values, (2, 0, 1))}


def padded(values, above, below, fill):
    return np.pad(values, [(above, below), (0, 0), (0, 0)], constant_values=fill)


def assert_one(found, box, number=2, score=0.9):
    assert found.classes.tolist() == [number]
    np.testing.assert_allclose([*found.boxes[0], *found.scores], [*box, score], atol=1e-3)


def detr_outputs(names=("pred_boxes", "logits"), queries=4, found=1):
    logits = np.full((1, queries, 3), -9, F)
    logits[0, :found, 2] = np.log(9)
    return dict(zip(names, [np.full((1, queries, 4), (0.375, 0.375, 0.25, 0.25), F), logits], strict=True))


def test_yolov5_keeps_its_own_limits(detect):
    rows = np.zeros((1, 756, 7), F)
    rows[0, :2] = (48, 48, 40, 40, 1, 0, 0.9), (58, 48, 40, 40, 1, 0, 0.8)  # Their IoU is 0.6.
    metadata = {key: ULTRALYTICS[key] for key in ("names", "stride")}
    wanted = planes(padded(by_opencv((128, 80)), 8, 8, 114) / 255)
    assert_one(
        detect(save_constant({"output0": rows}, metadata=metadata, expects=wanted)), [56, 40, 136, 120], 1
    )
    assert "IoU 0.45, at most 1000" in detect.said


@pytest.mark.parametrize("classes", [2, 80])
def test_ultralytics_rt_detr_before_8_4_gets_no_nms(detect, classes):
    rows = np.full((1, 300, 4 + classes), 0.01, F)
    rows[0, :2, :6] = (0.375, 0.375, 0.25, 0.25, 0.9, 0.8), (0.375, 0.375, 0.25, 0.25, 0.7, 0)
    names = str(dict.fromkeys(range(classes), "c"))
    metadata = ULTRALYTICS | {"description": "Ultralytics rtdetr-l model trained on a.yaml", "names": names}
    found = detect(
        save_constant({"output0": rows}, metadata=metadata, expects=planes(by_opencv((128, 96)) / 255))
    )
    np.testing.assert_allclose(found.boxes, [STRETCHED] * 2)
    assert found.classes.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("entries", "row", "box"),
    [
        ({"head": "RTDETRDecoder"}, [0.375, 0.375, 0.25, 0.25], STRETCHED),
        ({"head": "Detect", "end2end": "True"}, [32, 24, 64, 48], [64, 32, 128, 80]),
        ({}, [32, 24, 64, 48], [64, 32, 128, 80]),
    ],
)
def test_a_data_sets_path_names_no_family(detect, entries, row, box):
    metadata = ULTRALYTICS | entries | {"description": "Ultralytics YOLO26n model trained on RT-DETR/a.yaml"}
    assert_one(detect(save_constant({"output0": F([[[*row, 0.9, 1]]])}, metadata=metadata)), box, 1)


@pytest.mark.parametrize("noted", [True, False])
def test_more_classes_than_anchors(detect, noted):
    head = np.zeros((1, 4 + 300, 252), F)
    head[0, :4], head[0, 10, 7] = 48, 0.9
    metadata = ULTRALYTICS | {"names": str(["c"] * 300)} if noted else None
    found = detect(save_constant({"output0": head}, metadata=metadata), preset="ultralytics", task="detect")
    assert_one(found, [48, 32, 144, 128], 6)


def test_a_head_of_undeclared_width_must_be_as_wide_as_its_metadata_implies():
    def detect(head):
        nodes = [
            helper.make_node("NonZero", ["extents"], ["hidden"]),
            helper.make_node("Reshape", ["hidden", "flat"], ["shape"]),
        ]
        nodes.append(helper.make_node("Reshape", ["head", "shape"], ["output0"]))
        constants = {"extents": np.isin(np.arange(300), head.shape), "flat": np.int64([-1]), "head": head}
        ports = [("images", "float32", [1, 3, 96, 128])], [("output0", "float32", ["b", "c", "a"])]
        return perceptops.Detector(save_graph(nodes, constants, *ports, ULTRALYTICS), device="cpu")(PICTURE)

    assert len(detect(planted.head("detect"))) == 2
    with pytest.raises(RuntimeError, match="Reshape"):
        detect(planted.head("pose"))


def test_rt_detrs_own_exporter(detect):
    outputs = {"labels": np.full((1, 150), 2), "boxes": np.full((1, 150, 4), (32, 24, 64, 48), F)}
    outputs["scores"] = np.linspace(0.9, 0.6, 150, dtype=F)[None]
    wanted = planes(by_pillow((128, 96)) / 255) | {"orig_target_sizes": [128, 96]}
    found = detect(save_constant(outputs, expects=wanted, others=[("orig_target_sizes", "int64", ["n", 2])]))
    np.testing.assert_allclose(found.boxes, [STRETCHED] * 150)


@pytest.mark.parametrize("noted", [True, False])
def test_rf_detr_with_a_mask_for_each_query(detect, noted):
    outputs = detr_outputs(("dets", "labels")) | {"masks": np.full((1, 4, 6, 8), -1, F)}
    outputs["masks"][0, 0, :3] = 1
    notes = {"outputs": {"pred_boxes": "dets", "pred_logits": "labels"}, "input_shape": [1, 3, 96, 128]}
    notes |= {"means": [0.5] * 3, "stds": [0.25] * 3, "class_id_to_name": {"2": "line"}}
    wanted = (by_opencv((128, 96)) / 255 - 0.5) / 0.25 if noted else (by_pillow((128, 96)) / 255 - MEAN) / STD
    metadata = {"rfdetr_inference": json.dumps(notes)} if noted else None
    found = detect(save_constant(outputs, metadata=metadata, expects=planes(wanted)))
    assert_one(found, STRETCHED)
    assert found.labels == (["line"] if noted else None)
    assert found.masks[0].mean(axis=1).tolist() == [1] * 80 + [0] * 80


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("Detr", {"shortest_edge": 100, "longest_edge": 150}),
        ("Yolos", {"shortest_edge": 100, "longest_edge": 1333}),
        ("RTDetr", {"height": 96, "width": 128}),
        ("RfDetr", {"height": 96, "width": 128}),
    ],
)
def test_a_config_prepares_a_picture_as_transformers_does(detect, name, size):
    pytest.importorskip("torchvision")
    processor = getattr(pytest.importorskip("transformers"), f"{name}ImageProcessor")(size=size)
    if name == "RfDetr" and "antialias=False" not in inspect.getsource(type(processor)):
        pytest.skip("this release of transformers smooths RF-DETR's pictures, unlike RF-DETR itself")
    processor.save_pretrained(".")
    for picture in (PICTURE, PICTURE[:, :101]):
        wanted = {"images": processor(Image.fromarray(picture), return_tensors="np")["pixel_values"]}
        model = save_constant(detr_outputs(), (1, 3, "h", "w"), expects=wanted, within=2 * ONE_BYTE)
        assert len(detect(model, picture, layout="detr")) == 1


def test_a_detr_of_fixed_size_is_padded_with_zeros_and_told_so(detect):
    wanted = planes(padded((by_pillow((128, 80)) / 255 - MEAN) / STD, 0, 16, 0))
    wanted["pixel_mask"] = np.arange(96)[:, None] < 80
    model = save_constant(detr_outputs(), expects=wanted, others=[("pixel_mask", "int64", [1, 96, 128])])
    assert_one(detect(model, preset="detr", layout="detr"), STRETCHED)


def test_a_config_as_editors_save_it(detect):
    path = Path("preprocessor_config.json")
    path.write_text('{"size": {"height": 96.0, "width": "128"}, "resample": "3"}', encoding="utf-16")
    wanted = planes((by_pillow((128, 96), Image.Resampling.BICUBIC) / 255 - MEAN) / STD)
    model = save_constant(detr_outputs(), (1, 3, "h", "w"), expects=wanted)
    assert_one(detect(model, layout="detr"), STRETCHED)
    path.write_text('{"size": 800, "image_mean": [NaN, 0, 0]}')
    with pytest.raises(ValueError, match=r"preprocessor_config\.json cannot be understood.*NaN"):
        detect(model, layout="detr")


@pytest.mark.parametrize(("model_type", "count"), [("rt_detr", 140), ("deformable_detr", 100)])
def test_a_detr_keeps_as_many_as_its_own_code(detect, model_type, count):
    Path("config.json").write_text(json.dumps({"model_type": model_type}))
    assert len(detect(save_constant(detr_outputs(queries=300, found=140)), preset="rt-detr")) == count


def test_torchvision_under_wrong_names_with_masks(detect):
    masks = np.zeros((2, 1, 160, 256), F)
    masks[1, 0, 40:80, 64:100] = 0.6
    outputs = {
        "scores": F([[0, 0, 9, 9], STRETCHED]),
        "boxes": np.int64([1, 2]),
        "labels": F([0.1, 0.9]),
        "4": masks,
    }
    model = save_constant(outputs, (3, "h", "w"), expects=planes(PICTURE / 255))
    found = detect(model, labels=["__background__", "a", "b"])
    assert_one(found, STRETCHED)
    np.testing.assert_array_equal(found.masks, masks[1] > 0.5)
    with pytest.raises(ValueError, match="class 0 is the background in torchvision"):
        detect(model, labels=["a", "b", "c"])
    with pytest.raises(ValueError, match="the model has a class 2, but the labels end at class 1"):
        detect(model, labels=["", "a"])


def test_torchvisions_keypoints(detect):
    outputs = {
        "a": F([[32, 24, 64, 48]]),
        "b": np.int64([2]),
        "c": F([0.9]),
        "d": np.ones((1, 4, 3), F),
        "e": np.ones((1, 4), F),
    }
    found = detect(save_constant(outputs, (3, 96, 128)))
    np.testing.assert_allclose(found.keypoints, np.full((1, 4, 3), (2, 160 / 96, 1)))
    assert "with e unused" in detect.said


def test_yolov7_lists_the_rows_of_all_images_together():
    rows = F([[1, 0, 0, 9, 9, 1, 0.8], [0, 32, 24, 64, 48, 2, 0.9]])
    first, second = perceptops.Detector(save_constant({"output": rows}, (2, 3, 96, 128)))([PICTURE] * 2)
    assert_one(first, [64, 32, 128, 80])
    assert second.classes.tolist() == [1]


def test_paddle_by_its_config(detect):
    outputs = {"nms.tmp_0": F([[2, 0.9, 32, 24, 64, 48], [1, 0.5, 0, 0, 9, 9]]), "nms.tmp_2": np.int32([2])}
    wanted = planes((by_opencv((128, 96)) / 255 - 0.5) / 0.25) | {
        "scale_factor": [1, 1],
        "im_shape": [96, 128],
    }
    others = [(name, "float32", ["n", 2]) for name in ("im_shape", "scale_factor")]
    model = save_constant(outputs, expects=wanted, others=others)
    with pytest.raises(ValueError, match="pass `preset`"):
        detect(model)
    Path("infer_cfg.yml").write_text("""
draw_threshold: 0.6
label_list: [a, b, c]
Preprocess:
- {type: Resize, interp: 1, keep_ratio: false, target_size: [96, 128]}
- {type: NormalizeImage, is_scale: true, mean: [0.5, 0.5, 0.5], std: [0.25, 0.25, 0.25]}
- {type: Permute}
""")
    assert_one(found := detect(model), STRETCHED)
    assert found.labels == ["c"]


def test_mmdeploy_by_its_pipeline_or_by_arguments(detect):
    outputs = {"dets": F([[[32, 24, 64, 48, 0.9], [0, 0, 0, 0, 0]]]), "labels": np.int64([[2, -1]])}
    steps = [
        {"type": "LoadImageFromFile"},
        {"type": "Resize", "size": [128, 128], "keep_ratio": True},
        {"type": "Pad", "size": [96, 128], "pad_val": {"img": [100, 100, 100]}},
        {"type": "Normalize", "mean": [10, 20, 30], "std": [2, 4, 8], "to_rgb": False},
    ]
    wanted = planes((padded(by_opencv((128, 80)), 0, 16, 100)[..., ::-1] - F([10, 20, 30])) / [2, 4, 8])
    model = save_constant(outputs, expects=wanted)
    found = detect(model, fit="corner", fill=100, swap_channels=True, mean=(10, 20, 30), std=(2, 4, 8))
    assert_one(found, [64, 48, 128, 96])
    Path("pipeline.json").write_text(json.dumps({"pipeline": {"tasks": [{"transforms": steps}]}}))
    assert_one(detect(model), [64, 48, 128, 96])


def test_tensorflow_gives_y_first_and_others_borrow_its_names(detect):
    outputs = {"detection_boxes:0": F([[[0.25, 0.125, 0.5, 0.75]] * 2]), "num_detections:0": F([1])}
    outputs |= {"detection_classes:0": F([[2, 1]]), "detection_scores:0": F([[0.9, 0.8]])}
    outputs |= {"raw_detection_boxes:0": np.zeros((1, 9, 4), F)}
    assert_one(
        detect(save_constant(outputs, (1, "h", "w", 3), "uint8", expects={"images": PICTURE})),
        [32, 40, 192, 80],
    )
    assert "with raw_detection_boxes:0 unused" in detect.said
    with pytest.raises(ValueError, match="pass `layout` tensorflow"):
        detect(model := save_constant(outputs), preset="rt-detr")
    assert_one(detect(model, preset="rt-detr", layout="tensorflow"), [32, 40, 192, 80])


def test_a_grey_model(detect):
    grey = np.asarray(Image.fromarray(PICTURE).convert("L").resize((128, 96), Image.Resampling.BILINEAR))
    model = save_constant(detr_outputs(), (1, 1, 96, 128), expects={"images": grey / 255})
    assert_one(detect(model, preset="rt-detr", layout="detr"), STRETCHED)


@pytest.mark.parametrize(
    ("shapes", "arguments", "cause"),
    [
        (
            {
                f"{kind}_{n}": (1, n, width)
                for n in (192, 48, 12)
                for kind, width in [("cls", 1), ("bbox", 4)]
            },
            {},
            "not served",
        ),
        (
            {f"{kind}_{n}": (1, n, width) for n in (192, 48) for kind, width in [("cls", 80), ("dis", 32)]},
            {},
            "not served",
        ),
        ({f"p{n}": (1, 255, n, n) for n in (16, 8)}, {}, "not served"),
        ({"batchno_classid_score_x1y1x2y2": (9, 7)}, {}, "not served"),
        ({"dets": (1, 9, 5), "labels": (1, 9)}, {"boxes": "dets", "scores": "labels"}, "leave out `layout`"),
        ({"logits": (1, 9, 3), "pred_boxes": (1, 9, 4)}, {}, "sigmoid or a softmax"),
        ({"out": (1, 756, 6)}, {}, "a class's score or its number"),
        ({"out": (1, 300, 9)}, {"layout": "finished"}, "pass `task`"),
    ],
)
def test_what_could_be_misread_is_refused(shapes, arguments, cause):
    outputs = {name: np.zeros(shape, np.int64 if name == "labels" else F) for name, shape in shapes.items()}
    with pytest.raises(ValueError, match=cause):
        perceptops.Detector(save_constant(outputs), preset="ultralytics", **arguments)


def plain_run(model, feeds):
    return (
        pytest.importorskip("onnxruntime")
        .InferenceSession(model, providers=["CPUExecutionProvider"])
        .run(None, feeds)
    )


def assert_same(found, boxes, scores, classes):
    """A GPU multiplies with fewer bits."""
    assert found.classes.tolist() == list(classes) != []
    np.testing.assert_allclose(found.scores, scores, atol=5e-3)
    np.testing.assert_allclose(found.boxes, boxes, atol=0.5)


@pytest.mark.parametrize("name", ["astronaut", "coffee"])
def test_the_real_yolox_equals_its_makers_recipe(detect, data, name):
    model, picture = (
        data / "models/yolox_nano.onnx",
        np.asarray(Image.open(data / f"images/{name}.png").convert("RGB")),
    )
    ratio = 416 / max(picture.shape)
    small = pytest.importorskip("cv2").resize(picture, (416, int(len(picture) * ratio)))
    (rows,) = plain_run(
        model, {"images": F(planes(padded(small, 0, 416 - len(small), 114)[..., ::-1])["images"][None])}
    )
    cells = F([(x, y, step) for step in (8, 16, 32) for y, x in np.ndindex(416 // step, 416 // step)])
    boxes = (
        np.concatenate([rows[..., :2] + cells[:, :2], np.exp(rows[..., 2:4])], -1) * cells[:, 2:] / F(ratio)
    )
    (count,), *kept = reference.nms(boxes, rows[..., 4:5] * rows[..., 5:], box_format="center")
    assert_same(detect(model, picture, preset="yolox"), *(array[0, :count] for array in kept[:3]))


@pytest.mark.parametrize("name", ["astronaut", "coffee"])
def test_the_real_deim_equals_its_makers_recipe(detect, data, name):
    model, picture = (
        data / "models/deimv2_hgnetv2_atto_coco.onnx",
        Image.open(data / f"images/{name}.png").convert("RGB"),
    )
    pixels = (
        F(planes(np.asarray(picture.resize((320, 320), Image.Resampling.BILINEAR)))["images"][None]) / 255
    )
    classes, boxes, scores = plain_run(
        model, {"images": pixels, "orig_target_sizes": np.int64([picture.size])}
    )
    kept = scores > 0.5
    assert_same(detect(model, picture), boxes[kept], scores[kept], classes[kept])


def test_the_real_face_detector_equals_its_makers_recipe(detect, data):
    model, picture = (
        data / "models/version-RFB-320.onnx",
        np.asarray(Image.open(data / "images/astronaut.png").convert("RGB")),
    )
    pixels = F(planes(pytest.importorskip("cv2").resize(picture, (320, 240)))["images"][None])
    scores, boxes = plain_run(model, {"input": (pixels - 127) / 128})
    (count,), *kept = reference.nms(boxes * 512, scores, score_threshold=0.7, background_class=0)
    assert_same(
        detect(model, picture, preset="ultraface", score_threshold=0.7),
        *(array[0, :count] for array in kept[:3]),
    )
    with pytest.raises(ValueError, match="offsets from anchors are not served"):
        detect(data / "models/version-RFB-320_without_postprocessing.onnx", preset="ultraface")
    with pytest.raises(ValueError, match="pass `background_class`"):
        detect(model, fit="stretch", mean=127, std=128)
