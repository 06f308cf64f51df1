"""Real detectors on real pictures, and a PointPillars graph on a real scan."""

import numpy as np
import pytest
from PIL import Image

import reference
from onnx_models import assert_outputs, expected_of, helper, make_model, onnx, plugin_node, run_model
from sample_calls import NMS

YOLOX_SIDE = 416
FACE_NMS = {"score_threshold": 0.3, "iou_threshold": 0.3, "max_output_boxes": 20, "background_class": 0}


def yolox_input(picture):
    scale = YOLOX_SIDE / max(picture.size)
    canvas = Image.new("RGB", (YOLOX_SIDE, YOLOX_SIDE), (114, 114, 114))
    canvas.paste(picture.resize([int(side * scale) for side in picture.size], Image.Resampling.BILINEAR))
    return np.ascontiguousarray(np.float32(canvas)[None, :, :, ::-1].transpose(0, 3, 1, 2))


def face_input(picture):
    pixels = np.float32(picture.resize((320, 240), Image.Resampling.BILINEAR))
    return np.ascontiguousarray((pixels[None].transpose(0, 3, 1, 2) - 127) / 128)


def face_priors():
    levels = [(40, 30, [10, 16, 24]), (20, 15, [32, 48]), (10, 8, [64, 96]), (5, 4, [128, 192, 256])]
    priors = [
        ((x + 0.5) / width, (y + 0.5) / height, side / 320, side / 240)
        for width, height, sides in levels
        for y in range(height)
        for x in range(width)
        for side in sides
    ]
    return np.float32(priors).clip(0, 1)[None]


@pytest.mark.parametrize(("name", "classes"), [("astronaut", [0]), ("coffee", [41, 60])])
def test_yolox_with_nms_appended(cli, data, tmp_path, name, classes):
    raw, converted = data / "models/yolox_nano.onnx", tmp_path / "yolox_nms.onnx"
    assert cli("convert", raw, converted, "--nms", "--layout", "yolox").returncode == 0
    assert onnx.load(converted).graph.node[-1].op_type == "EfficientNMS_TRT"
    feeds = {"images": yolox_input(Image.open(data / f"images/{name}.png").convert("RGB"))}
    count, *detections = run_model(converted, feeds)
    assert sorted(detections[2][0, : count.item()]) == classes

    (rows,) = run_model(raw, feeds)
    cells = [
        (x, y, step) for step in (8, 16, 32) for y, x in np.ndindex(YOLOX_SIDE // step, YOLOX_SIDE // step)
    ]
    cells = np.float32(cells)
    boxes = np.concatenate([rows[..., :2] + cells[:, :2], np.exp(rows[..., 2:4])], -1) * cells[:, 2:]
    expected = reference.nms(boxes, rows[..., 4:5] * rows[..., 5:], box_format="center")
    assert_outputs(detections, expected[1:4])


def test_raw_face_model_with_fused_anchors_matches_the_full_model(cli, data, tmp_path):
    picture = Image.open(data / "images/astronaut.png").convert("RGB")
    crowd = Image.fromarray(np.tile(picture, (2, 2, 1)))

    fused = onnx.load(data / "models/version-RFB-320_without_postprocessing.onnx")
    constants = {"variances": np.float32([0.1, 0.1, 0.2, 0.2]), "priors": face_priors()}
    for name, array in constants.items():
        fused.graph.node.append(
            helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(array))
        )
    node = plugin_node(
        "EfficientNMS_TRT", ["deltas", "scores", "priors"], NMS | FACE_NMS | {"box_coding": 1}, domain=""
    )
    fused.graph.node.extend([helper.make_node("Mul", ["boxes", "variances"], ["deltas"]), node])
    del fused.graph.output[:]
    fused.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output)

    full, converted = data / "models/version-RFB-320.onnx", tmp_path / "faces.onnx"
    flags = [word for name, value in FACE_NMS.items() for word in (f"--{name.replace('_', '-')}", value)]
    assert cli("convert", full, converted, "--nms", *flags).returncode == 0

    for image, faces in ((picture, 1), (crowd, 4)):
        feeds = {"input": face_input(image)}
        scores, boxes = run_model(full, feeds)
        expected = expected_of("EfficientNMS_TRT", [boxes, scores], NMS | FACE_NMS)
        assert (expected[2] > 0.9).sum() == faces
        assert_outputs(run_model(fused, feeds), expected)
        assert_outputs(run_model(converted, feeds), expected)


def test_pointpillars_on_a_kitti_scan(data):
    extent = [0.0, -39.68, -3.0, 69.12, 39.68, 1.0]
    voxel = {
        "max_num_points_per_voxel": 32,
        "max_voxels": 10000,
        "point_cloud_range": extent,
        "voxel_feature_num": 10,
        "voxel_size": [0.16, 0.16, 4.0],
    }
    scatter = {"dense_shape": [496, 432]}
    sizes = [(3.9, 1.6, 1.56), (0.8, 0.6, 1.73), (1.76, 0.6, 1.73)]
    decode = {
        "point_cloud_range": extent,
        "anchors": [value for size in sizes for angle in (0.0, 1.57) for value in (*size, angle)],
        "anchor_bottom_height": [-1.78, -0.6, -0.6],
        "score_thresh": 0.6,
    }
    rng = np.random.default_rng(0)
    heads = {"logits": 18, "deltas": 42, "directions": 12}
    weights = {name: rng.normal(0, 0.1, (8, width)).astype(np.float32) for name, width in heads.items()}
    weights["encoder"] = rng.normal(0, 0.1, (10, 8)).astype(np.float32)
    nodes = [
        plugin_node("VoxelGeneratorPlugin", ["points", "num_points"], voxel, domain="", name="voxels"),
        helper.make_node("MatMul", ["voxels_features", "encoder"], ["encoded"]),
        helper.make_node("ReduceMax", ["encoded"], ["pillars"], axes=[2], keepdims=0),
        plugin_node(
            "PillarScatterPlugin",
            ["pillars", "voxels_coords", "voxels_count"],
            scatter,
            domain="",
            name="map",
        ),
        helper.make_node("MaxPool", ["map_output"], ["pooled"], kernel_shape=[4, 4], strides=[4, 4]),
        helper.make_node("Transpose", ["pooled"], ["cells"], perm=[0, 2, 3, 1]),
        *(helper.make_node("MatMul", ["cells", name], [f"{name}_out"]) for name in heads),
        plugin_node(
            "DecodeBbox3DPlugin", [f"{name}_out" for name in heads], decode, domain="", name="decoded"
        ),
    ]
    scan = np.fromfile(data / "lidar/kitti_full_0.bin", np.float32).reshape(1, -1, 4)
    feeds = {
        "points": np.pad(scan, [(0, 0), (0, 204800 - scan.shape[1]), (0, 0)]),
        "num_points": np.int32([scan.shape[1]]),
    }
    outputs = [*nodes[0].output, *(f"{name}_out" for name in heads), *nodes[-1].output]
    actual = run_model(make_model(nodes, feeds, outputs, constants=weights, opset=11), feeds)

    features, coords, count = expected_of("VoxelGeneratorPlugin", list(feeds.values()), voxel)
    assert count.tolist() == [8235]
    assert_outputs(actual[:3], [features, coords, count])
    pillars = (features @ weights["encoder"]).max(2).astype(np.float32)
    (dense,) = expected_of("PillarScatterPlugin", [pillars, coords, count], scatter)
    cells = dense.reshape(1, 8, 124, 4, 108, 4).max((3, 5)).transpose(0, 2, 3, 1)
    assert_outputs(actual[3:6], [cells @ weights[name] for name in heads])
    # From the graph's own logits, so that the rounding of a product cannot move a score across the threshold.
    assert_outputs(actual[6:], expected_of("DecodeBbox3DPlugin", actual[3:6], decode))
    assert 100 < actual[7].item() < 124 * 108 * 6
