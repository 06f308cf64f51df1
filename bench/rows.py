"""The operators' rows of the benchmark, by name."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .generators import (
    Reshape,
    attention,
    efficientdet,
    fused_attention,
    lidar,
    pillars,
    pillars_head,
    ssd,
    topk,
    yolo,
)
from .geometry import ROWS as GEOMETRY_ROWS
from .lidar import ROWS as LIDAR_ROWS
from .lidar import suppression
from .pictures import ROWS as PICTURE_ROWS
from .scans import KITTI, NUSCENES
from .workload import Array, Workload

Rows = dict[str, Callable[[], Workload]]

_RTDETR_LEVELS = ((80, 80), (40, 40), (20, 20))
_BEVFORMER_LEVELS = ((116, 200), (58, 100), (29, 50), (15, 25))

DEPLOYED: Rows = {
    "nms/yolo-b1": yolo,
    "nms/yolo-b32-fp16": partial(yolo, 32, "float16"),
    "nms/yolo-eval-b1": partial(yolo, score_threshold=0.001, max_output_boxes=300),
    "nms/yolo-eval-b16-fp16": partial(yolo, 16, "float16", score_threshold=0.001, max_output_boxes=300),
    "nms/efficientdet-b4": partial(efficientdet, 4),
    "nms/crowd-b1": partial(
        yolo,
        anchors=25200,
        classes=1,
        objects=400,
        score_threshold=0.1,
        iou_threshold=0.5,
        max_output_boxes=1000,
    ),
    "topk/detr-b8": partial(topk, (8, 24000), 300),
    "topk/vocab-b1": partial(topk, (1, 128256), 50),
    "topk/vocab-b64-bf16": partial(topk, (64, 128256), 50, "bfloat16"),
    "topk/sparse-attention": partial(topk, (64, 131072), 2048),
    "topk/router-bf16": partial(topk, (16384, 256), 8, "bfloat16"),
    "topk/retrieval": partial(topk, (1, 2**24), 10000),
    "topk/middle-axis-fp16": partial(topk, (32, 4096, 64), 16, "float16", axis=1),
    "topk/4x8192-k512": partial(topk, (4, 8192), 512),
    "topk/1x131072-k2048": partial(topk, (1, 131072), 2048),
    "topk/1024x32768-k2048": partial(topk, (1024, 32768), 2048),
    "topk/256x131072-k512-bf16": partial(topk, (256, 131072), 512, "bfloat16"),
    "attention/encoder": attention,
    "attention/encoder-fp16": partial(attention, 1, "float16"),
    "attention/decoder-fp16": partial(attention, 1, "float16", queries=900),
    "attention/rtdetr-b8-fp16": partial(attention, 8, "float16", _RTDETR_LEVELS, queries=300),
    "attention/bevformer-fp16": partial(attention, 6, "float16", _BEVFORMER_LEVELS, queries=4000, points=8),
    "fused/encoder-fp16": partial(fused_attention, 1, "float16"),
    "fused/dfine-b8-fp16": partial(
        fused_attention, 8, "float16", _RTDETR_LEVELS, queries=300, points=(3, 6, 3)
    ),
    "voxelize/kitti-b1": partial(lidar, KITTI),
    "voxelize/kitti-b4": partial(lidar, KITTI, 4),
    "voxelize/nuscenes-b1": partial(lidar, NUSCENES),
    "concat/ssd-b1": partial(ssd, 1),
    "concat/ssd-b32": partial(ssd, 32),
    "pillars/scatter-fp16": partial(pillars, "float16"),
    "pillars/decode": pillars_head,
    **LIDAR_ROWS,
    **GEOMETRY_ROWS,
    **PICTURE_ROWS,
}


def _tiny_cloud() -> Workload:
    workload = lidar(KITTI, max_voxels=8, max_points_per_voxel=4)
    return Workload("voxelize", {"points": workload.tensors["points"][:, :16]}, workload.options)


# So small that nearly all of the time is the call's own.
SMALL_CALLS: Rows = {
    "call/nms": partial(yolo, anchors=12, classes=1, objects=1, max_output_boxes=4),
    "call/topk": partial(topk, (1, 16), 2),
    "call/attention": partial(attention, levels=[(2, 2)], queries=1, points=1),
    "call/voxelize": _tiny_cloud,
    "call/concat": lambda: Workload("flatten_concat", {"inputs": [np.ones((1, 4)), np.zeros((1, 2))]}),
    "call/decode": partial(pillars_head, 1, 1),
}


def _sorted(x: Array) -> Array:
    return np.sort(x.reshape(len(x), -1)).reshape(x.shape)


def _uniform(x: Array) -> Array:
    return np.random.default_rng(1).random(x.shape, "float32")


def _in_one_cell(scan: Array) -> Array:
    scan[::4, :3] = [10.0, 0.05, 0.0]
    return scan


_DISTRIBUTIONS: dict[str, Reshape] = {
    "equal": lambda x: np.full_like(x, 0.5),
    "rising": _sorted,
    "falling": lambda x: _sorted(x)[:, ::-1],
    "near-0": lambda x: _uniform(x) ** 16 * 1e-3,
    "near-1": lambda x: 1 - _uniform(x) * 1e-4,
    "two-values": lambda x: _uniform(x).round(),
}

# Ties at the cut, and neighbours that are alike. Each is made from normal values.
_TOPK_VALUES: dict[str, Reshape] = {
    "normal": np.asarray,
    "masked": lambda x: np.where(np.arange(x.shape[1]) <= x.shape[1] // 200, x, -np.inf),
    "sparse": lambda x: (x - 3.5).clip(0),
    "quantised": lambda x: (4 * x).round(),
    "saturated": lambda x: 1 / (1 + np.exp(-8 - 2 * x)),
    "smooth": lambda x: x.cumsum(1),
}


def _sweep() -> Rows:
    rows: Rows = {}
    for batch in (1, 8, 64):
        rows[f"nms/batch-{batch}"] = partial(yolo, batch, anchors=2100)
        rows[f"attention/batch-{batch}"] = partial(attention, batch, levels=[(32, 32), (16, 16)], queries=100)
    for anchors in (1000, 10000, 100000):
        rows[f"nms/anchors-{anchors}"] = partial(yolo, anchors=anchors)
    for classes in (1, 10, 1200):
        rows[f"nms/classes-{classes}"] = partial(yolo, classes=classes)
    for keep in (1, 1000, 5000):
        rows[f"nms/keep-{keep}"] = partial(yolo, score_threshold=0.001, max_output_boxes=keep)
    rows["nms/all-pass-no-cap"] = partial(
        yolo, anchors=2100, classes=4, score_threshold=0.0, max_candidates=None
    )
    for name, reshape in _DISTRIBUTIONS.items():
        rows[f"nms/{name}"] = partial(yolo, score_threshold=0.0, reshape=reshape)
        rows[f"topk/{name}"] = partial(topk, (8, 2**17), 256, reshape=reshape)
    for name, reshape in _TOPK_VALUES.items():
        rows[f"topk/7x70001-{name}"] = partial(topk, (7, 70001), 1000, reshape=reshape)
        rows[f"topk/256x32768-{name}"] = partial(topk, (256, 32768), 2048, reshape=reshape)
    for length in (8, 64, 1024, 2**14, 2**20):
        rows[f"topk/length-{length}"] = partial(topk, (2**20 // length, length), min(length // 4, 32))
    for k in (1, 16, 256, 4096, 2**16):
        rows[f"topk/k-{k}"] = partial(topk, (8, 2**16), k)
    for length, inner, k in ((4, 2**16, 2), (80, 6400, 1), (80, 6400, 5), (2**17, 3, 100)):
        rows[f"topk/axis-{length}x{inner}-k-{k}"] = partial(topk, (2, length, inner), k, axis=1)
    for dtype in ("float16", "bfloat16"):
        rows[f"topk/{dtype}"] = partial(topk, (8, 2**17), 256, dtype)
    decoder = partial(attention, levels=_RTDETR_LEVELS, queries=900)
    for channels in (16, 24, 32, 64, 128):
        rows[f"attention/channels-{channels}"] = partial(decoder, channels=channels)
    rows["attention/bfloat16"] = partial(decoder, dtype="bfloat16")
    rows["attention/scattered"] = partial(decoder, spread=30)
    rows["voxelize/crowded-cell"] = partial(lidar, KITTI, reshape=_in_one_cell)
    rows["voxelize/shuffled"] = partial(lidar, KITTI, reshape=np.random.default_rng(1).permutation)
    rows["voxelize/10x-points"] = partial(lidar, KITTI, reshape=lambda scan: np.tile(scan, (10, 1)))
    rows["voxelize/few-voxels"] = partial(lidar, KITTI, max_voxels=1000)
    rows["voxelize/fine-grid"] = partial(
        lidar,
        NUSCENES,
        point_cloud_range=[-54, -54, -5, 54, 54, 3],
        voxel_size=[0.075, 0.075, 0.2],
        max_points_per_voxel=10,
    )
    for count in (250, 2500, 10000):
        rows[f"rotated/boxes-{count}"] = partial(suppression, count, max_output_boxes=count)
    by_operator = sorted(rows, key=lambda name: name.partition("/")[0])
    return {f"sweep/{name}": rows[name] for name in by_operator}


SWEEP = _sweep()
