"""One small node for each operator, with the CPU's answer. NVIDIA's plugins take those of their names too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import perceptops

BATCH = 2
_RANGE = [0.0, -4.0, -3.0, 8.0, 4.0, 1.0]


@dataclass(frozen=True)
class Sample:
    node: str
    attributes: dict[str, Any]
    inputs: dict[str, NDArray[Any]]
    expected: Sequence[NDArray[Any]]
    unbatched: tuple[str, ...] = ()  # inputs whose first axis is not the batch


def _uniform(*shape: int, low: float = 0, high: float = 1) -> NDArray[np.float32]:
    return np.random.default_rng(shape).uniform(low, high, (BATCH, *shape)).astype(np.float32)


def _nms() -> Sample:
    boxes, scores = _uniform(300, 4), _uniform(300, 5)
    shared: dict[str, Any] = {"score_threshold": 0.5, "iou_threshold": 0.45, "max_output_boxes": 50}
    found = perceptops.nms(boxes, scores, **shared)
    return Sample(
        "EfficientNMS_TRT",
        {**shared, "background_class": -1, "score_activation": 0, "class_agnostic": 0, "box_coding": 0},
        {"boxes": boxes, "scores": scores},
        [found.count[:, None], found.boxes, found.scores, found.classes],
    )


def _other_nms() -> list[Sample]:
    """Each image and class fills its rows, so the nodes' ways of padding do not show."""
    boxes, scores = np.sort(_uniform(300, 2, 2), 2).reshape(BATCH, 300, 4), _uniform(300, 5)
    rule: dict[str, Any] = {"score_threshold": 0.5, "iou_threshold": 0.45}
    count, kept, best, classes, anchors = perceptops.nms(
        boxes, scores, **rule, max_output_boxes=50, strict=True
    )
    count = count[:, None]
    by_class = [
        perceptops.nms(boxes, x, **rule, max_output_boxes=10, strict=True) for x in np.split(scores, 5, 2)
    ]
    head = {
        "head": np.dstack([boxes, scores]).swapaxes(1, 2).copy(),
        "thresholds": np.array([0.5, 0.45], np.float32),
    }
    shared = {"boxes": boxes[:, :, None], "scores": scores}
    nvidia = {"shareLocation": 1, "backgroundLabelId": -1, "numClasses": 5, "topK": 300, "keepTopK": 50}
    mmdeploy = {"background_label_id": -1, "num_classes": 5, "topk": 300, "keep_topk": 50}
    return [
        Sample(
            "PerceptopsHeadNMS",
            {"max_output_boxes": 50, "box_coding": 0, "strict": 1},
            head,
            [count, kept, best, classes, anchors],
            ("thresholds",),
        ),
        Sample(
            "PerceptopsOnnxNMS",
            {**rule, "max_output_boxes_per_class": 10},
            {"boxes": boxes, "scores": scores.swapaxes(1, 2).copy()},
            [
                np.stack([x.count for x in by_class], 1),
                np.stack([x.indices for x in by_class], 1).astype(np.int64),
            ],
        ),
        Sample(
            "BatchedNMSDynamic_TRT",
            {**nvidia, "scoreThreshold": 0.5, "iouThreshold": 0.45},
            shared,
            [count, kept, best, classes.astype(np.float32)],
        ),
        Sample("TRTBatchedNMS", {**rule, **mmdeploy}, shared, [np.dstack([kept, best]), classes]),
    ]


def _topk() -> Sample:
    x = _uniform(3000)
    return Sample("TopkLastDim", {"type_id": 0, "k": 20, "is_largest": 1}, {"x": x}, perceptops.topk(x, 20))


def _attention() -> Sample:
    inputs: dict[str, NDArray[Any]] = {
        "value": _uniform(60, 2, 32),
        "spatial_shapes": np.array([[6, 8], [3, 4]], np.int32),
        "level_start_index": np.array([0, 48], np.int32),
        "sampling_locations": _uniform(10, 2, 2, 4, 2),
        "attention_weights": _uniform(10, 2, 2, 4),
    }
    expected = [perceptops.deformable_attention(**inputs)]
    return Sample(
        "MultiscaleDeformableAttnPlugin_TRT", {}, inputs, expected, ("spatial_shapes", "level_start_index")
    )


def _fused_attention() -> Sample:
    plain = _attention()
    inputs: dict[str, Any] = {name: plain.inputs[name] for name in ("value", *plain.unbatched)} | {
        "reference_points": _uniform(10, 1, 4),
        "offsets": _uniform(10, 2, 8, 2, low=-3, high=3),
        "logits": _uniform(10, 2, 8),
    }
    attributes: dict[str, Any] = {"points_per_level": [5, 3]}
    expected = [perceptops.fused_deformable_attention(*inputs.values(), **attributes)]
    return Sample("PerceptopsFusedDeformableAttention", attributes, inputs, expected, plain.unbatched)


def _voxelize() -> Sample:
    points, counts = _uniform(500, 4, low=-4, high=8), np.array([500, 400], np.int32)
    shared: dict[str, Any] = {"point_cloud_range": _RANGE, "voxel_size": [0.5, 0.5, 4.0], "max_voxels": 256}
    return Sample(
        "VoxelGeneratorPlugin",
        {**shared, "max_num_points_per_voxel": 32, "voxel_feature_num": 10},
        {"points": points, "num_points": counts},
        perceptops.voxelize(points, counts, **shared, max_points_per_voxel=32)[:3],
    )


def _concat() -> Sample:
    inputs = {"first": _uniform(3, 4, 5), "second": _uniform(7, 4, 5)}
    expected = [perceptops.flatten_concat(inputs.values())]
    return Sample("FlattenConcat_TRT", {"axis": 1, "ignoreBatch": 0}, inputs, expected)


def _pillar_scatter() -> Sample:
    features, coords, count = (
        _uniform(16, 64),
        np.zeros((BATCH, 16, 4), np.int32),
        np.array([16, 9], np.int32),
    )
    coords[..., 2], coords[..., 3] = np.divmod(np.arange(16) * 3, 8)
    return Sample(
        "PillarScatterPlugin",
        {"dense_shape": [6, 8]},
        {"features": features, "coords": coords, "count": count},
        [perceptops.pillar_scatter(features, coords, count, dense_shape=(6, 8))],
    )


def _unbatched_pillar_scatter() -> Sample:
    batched = _pillar_scatter()
    inputs = {name: array[:1] if name == "count" else array[0] for name, array in batched.inputs.items()}
    return Sample(
        "PPScatterPlugin", batched.attributes, inputs, [batched.expected[0][:1]], (*inputs, "output_0")
    )


def _decode_boxes() -> Sample:
    inputs = {
        "class_logits": _uniform(6, 8, 2, low=-2, high=2),
        "deltas": _uniform(6, 8, 14),
        "direction_logits": _uniform(6, 8, 4),
    }
    shared: dict[str, Any] = {
        "point_cloud_range": _RANGE,
        "anchors": [3.9, 1.6, 1.5, 0.0, 3.9, 1.6, 1.5, 1.57],
        "anchor_bottom_height": [-1.78],
        "dir_offset": 0.78539,
        "dir_limit_offset": 0.0,
        "num_dir_bins": 2,
    }
    expected = perceptops.decode_boxes_3d(*inputs.values(), **shared, score_threshold=0.5)
    return Sample("DecodeBbox3DPlugin", {**shared, "score_thresh": 0.5}, inputs, expected)


def _stand_ins() -> list[Sample]:
    upright, rotated = np.sort(_uniform(300, 2, 2), 2).reshape(BATCH, 300, 4), _uniform(300, 5, low=1, high=9)
    scores = _uniform(300, 1)
    rule: dict[str, Any] = {
        "iou_threshold": 0.45,
        "score_threshold": None,
        "max_output_boxes": 300,
        "strict": True,
    }
    return [
        Sample(
            node,
            {"iou_threshold": 0.45},
            {"boxes": boxes, "scores": scores[..., 0]},
            [
                found.count,
                np.where(np.arange(300) < found.count[:, None], found.indices, -1).astype(np.int64),
            ],
        )
        for node, boxes, found in [
            ("PerceptopsTorchvisionNMS", upright, perceptops.nms(upright, scores, **rule)),
            ("PerceptopsMmcvRotatedNMS", rotated, perceptops.nms_rotated(rotated, scores, **rule)),
        ]
    ]


def _rotated_iou() -> Sample:
    a, b = _uniform(8, 5, high=3)
    return Sample(
        "PerceptopsRotatedIoU", {}, {"a": a, "b": b}, [perceptops.rotated_iou(a, b)], ("a", "b", "output_0")
    )


def _rotated_nms() -> list[Sample]:
    boxes, scores = _uniform(300, 5, low=1, high=9), _uniform(300, 5)
    inputs = {"boxes": boxes, "scores": scores}
    shared: dict[str, Any] = {"score_threshold": 0.5, "iou_threshold": 0.45}
    count, *by_area = perceptops.nms_rotated(boxes, scores, **shared, max_output_boxes=50)
    own = Sample(
        "PerceptopsRotatedNMS", {**shared, "max_output_boxes": 50}, inputs, [count[:, None], *by_area]
    )

    # Each image fills its rows, so mmdeploy's other padding does not show.
    mmdeploy = {
        **shared,
        "keep_topk": 50,
        "topk": -1,
        "num_classes": 5,
        "background_label_id": -1,
        "clip_boxes": 0,
    }
    dets = [np.dstack(by_area[:2]), by_area[2]]

    found = perceptops.nms_rotated(boxes, scores, **shared, max_output_boxes=50, overlap="probiou")
    centres, sizes, angles = np.split(found.boxes, [2, 4], axis=2)
    corners = np.dstack([centres - sizes / 2, centres + sizes / 2, angles])
    efficient = {**own.attributes, "background_class": -1, "score_activation": 0, "box_coding": 1}
    return [
        own,
        Sample("TRTBatchedRotatedNMS", mmdeploy, {**inputs, "boxes": boxes[:, :, None]}, dets),
        Sample(
            "EfficientRotatedNMS_TRT",
            efficient,
            inputs,
            [found.count[:, None], corners, found.scores, found.classes],
        ),
    ]


def _pictures() -> list[Sample]:
    """In float16, as `convert` leaves them: TensorRT's plugins can have neither uint8 nor bool."""
    frames, maps = _uniform(30, 40, 3, high=256).astype(np.uint8), _uniform(5, 8, 9, low=-1)
    pixels, masks = perceptops.letterbox(frames, (24, 24)), perceptops.instance_masks(maps, (24, 24))
    size = {"size": [24, 24]}
    return [
        Sample("PerceptopsLetterbox", size, {"images": frames.astype(np.float16)}, pixels),
        Sample("PerceptopsInstanceMasks", {**size, "dtype": 1}, {"maps": maps}, [masks.astype(np.float16)]),
    ]


def samples() -> list[Sample]:
    return [
        _nms(),
        *_other_nms(),
        _topk(),
        _attention(),
        _fused_attention(),
        _voxelize(),
        _concat(),
        _pillar_scatter(),
        _unbatched_pillar_scatter(),
        _decode_boxes(),
        _rotated_iou(),
        *_rotated_nms(),
        *_stand_ins(),
        *_pictures(),
    ]
