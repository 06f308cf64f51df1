"""Seeded inputs that look like what deployed models produce."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import perceptops

from . import scans
from .workload import Array, Workload

PILLARS: dict[scans.Sensor, dict[str, Any]] = {
    scans.KITTI: {
        "point_cloud_range": [0, -39.68, -3, 69.12, 39.68, 1],
        "voxel_size": [0.16, 0.16, 4],
        "max_voxels": 40000,
        "max_points_per_voxel": 32,
    },
    scans.NUSCENES: {
        "point_cloud_range": [-51.2, -51.2, -5, 51.2, 51.2, 3],
        "voxel_size": [0.2, 0.2, 8],
        "max_voxels": 30000,
        "max_points_per_voxel": 20,
    },
}
DETR_LEVELS = ((100, 167), (50, 84), (25, 42), (13, 21))

Reshape = Callable[[Array], Array]

_PICTURE = 640
_BOXES_PER_OBJECT = 12
_PADDED_POINTS = 204800


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)


def _normal(rng: np.random.Generator, shape: Sequence[int], mean: float = 0, spread: float = 1) -> Array:
    values = rng.standard_normal(shape, "float32")
    values *= spread
    values += mean
    return values


def _detector_head(
    rng: np.random.Generator, batch: int, anchors: int, classes: int, objects: int
) -> list[Array]:
    """Centres, sizes and logits: faint clutter everywhere, and a cluster of sure boxes on each object."""
    centres = rng.uniform(0, _PICTURE, (batch, anchors, 2))
    sizes = rng.uniform(8, 160, (batch, anchors, 2))
    logits = _normal(rng, (batch, anchors, classes), -11, 1.7)

    clusters = (batch, objects, _BOXES_PER_OBJECT)
    image = np.arange(batch)[:, None, None]
    chosen = np.stack([rng.choice(anchors, clusters[1:], replace=False) for _ in range(batch)])
    extents = rng.uniform(20, 200, (batch, objects, 1, 2)) / max(1, np.sqrt(objects / 30))
    places = rng.uniform(0, _PICTURE, (batch, objects, 1, 2))
    labels = rng.geometric(0.3, (batch, objects, 1)).clip(max=classes) - 1
    centres[image, chosen] = places + extents * _normal(rng, (*clusters, 2), 0, 0.04)
    sizes[image, chosen] = extents * _normal(rng, (*clusters, 2), 1, 0.05)
    logits[image, chosen, labels] = _normal(rng, clusters, 0.5, 1.2)
    return [centres, sizes, logits]


def yolo(
    batch: int = 1,
    dtype: str = "float32",
    *,
    anchors: int = 8400,
    classes: int = 80,
    objects: int = 30,
    reshape: Reshape = np.asarray,
    **options: Any,
) -> Workload:
    centres, sizes, logits = _detector_head(_rng(), batch, anchors, classes, objects)
    tensors = {
        "boxes": np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1),
        "scores": reshape(1 / (1 + np.exp(-logits))),
    }
    usual = {"score_threshold": 0.25, "iou_threshold": 0.65, "max_output_boxes": 100, "max_candidates": 5000}
    return Workload("nms", tensors, usual | options, dtype)


def efficientdet(batch: int) -> Workload:
    """Logits, and boxes as deltas from anchors."""
    rng, count = _rng(), 49104
    centres, sizes, logits = _detector_head(rng, batch, count, 90, 30)
    anchors = rng.uniform([0, 0, 32, 32], [_PICTURE, _PICTURE, 256, 256], (1, count, 4))
    places, extents = anchors[..., :2], anchors[..., 2:]
    deltas = np.concatenate([(centres - places) / extents, np.log(sizes / extents)], axis=-1)
    options = {"score_threshold": 0.05, "iou_threshold": 0.5, "max_output_boxes": 100, "max_candidates": 5000}
    tensors = {"boxes": deltas, "scores": logits, "anchors": anchors}
    return Workload("nms", tensors, options | {"sigmoid": True, "box_format": "center"})


def topk(
    shape: Sequence[int], k: int, dtype: str = "float32", axis: int = -1, reshape: Reshape = np.asarray
) -> Workload:
    return Workload("topk", {"x": reshape(_normal(_rng(), shape))}, {"k": k, "axis": axis}, dtype)


def _maps_and_places(
    rng: np.random.Generator, batch: int, levels: Sequence[tuple[int, int]], queries: int | None
) -> tuple[dict[str, Array], Array]:
    """The level tables, and each query's place: its own pixel, or a random one in a decoder."""
    shapes = np.array(levels, "int32")
    sizes = shapes.prod(axis=1, dtype="int32")
    tables = {"spatial_shapes": shapes, "level_start_index": np.cumsum(sizes, dtype="int32") - sizes}
    if queries is not None:
        return tables, rng.random((batch, queries, 2))
    grids = [np.meshgrid((np.arange(w) + 0.5) / w, (np.arange(h) + 0.5) / h) for h, w in levels]
    return tables, np.concatenate([np.stack(grid, axis=-1).reshape(1, -1, 2) for grid in grids], axis=1)


def attention(
    batch: int = 1,
    dtype: str = "float32",
    levels: Sequence[tuple[int, int]] = DETR_LEVELS,
    *,
    queries: int | None = None,
    points: int = 4,
    channels: int = 32,
    spread: float = 2.5,
    extent: float = 1,
) -> Workload:
    """A query samples about `spread` pixels around its place. The places cover `extent` of each side."""
    rng, heads = _rng(), 8
    tables, places = _maps_and_places(rng, batch, levels, queries)
    shapes = tables["spatial_shapes"]
    samples = (batch, places.shape[1], heads, len(levels), points)
    locations = _normal(rng, (*samples, 2), 0, spread)
    locations /= shapes[:, None, ::-1]
    locations += (places * extent + (1 - extent) / 2)[:, :, None, None, None]
    weights = np.exp(_normal(rng, samples))
    tensors = {
        "value": _normal(rng, (batch, int(shapes.prod(axis=1).sum()), heads, channels)),
        **tables,
        "sampling_locations": locations,
        "attention_weights": weights / weights.sum(axis=(-2, -1), keepdims=True),
    }
    return Workload("deformable_attention", tensors, {}, dtype)


def fused_attention(
    batch: int = 1,
    dtype: str = "float32",
    levels: Sequence[tuple[int, int]] = DETR_LEVELS,
    *,
    queries: int | None = None,
    points: Sequence[int] = (4, 4, 4, 4),
) -> Workload:
    """An encoder has a reference point for each level, and a decoder one box. Autocast keeps them wide."""
    rng, heads = _rng(), 8
    tables, places = _maps_and_places(rng, batch, levels, queries)
    if queries is None:
        references = np.tile(places[:, :, None], (batch, 1, len(levels), 1))
    else:
        references = np.concatenate([places, rng.uniform(0.02, 0.4, places.shape)], axis=2)[:, :, None]
    samples = (batch, places.shape[1], heads, sum(points))
    tensors = {
        "value": _normal(rng, (batch, sum(h * w for h, w in levels), heads, 32)),
        **tables,
        "reference_points": references,
        "offsets": _normal(rng, (*samples, 2), 0, 2.5),
        "logits": _normal(rng, samples),
    }
    options = {"points_per_level": list(points)}
    return Workload("fused_deformable_attention", tensors, options, dtype, in_float32=("reference_points",))


def lidar(sensor: scans.Sensor, batch: int = 1, reshape: Reshape = np.asarray, **options: Any) -> Workload:
    """Each further cloud of a batch is the first, moved by up to a metre."""
    rng = _rng()
    scan = reshape(scans.scan_of(sensor, rng))
    clouds = np.zeros((batch, max(len(scan), _PADDED_POINTS), sensor.channels), "float32")
    for index, cloud in enumerate(clouds):
        cloud[: len(scan)] = scan
        if index > 0:
            cloud[: len(scan), :2] += rng.uniform(-1, 1, 2)
    tensors = {"points": clouds, "num_points": np.full(batch, len(scan), "int32")}
    return Workload("voxelize", tensors, PILLARS[sensor] | {"num_features": 10} | options)


def ssd(batch: int) -> Workload:
    """The class heads of SSD on MobileNet."""
    rng = _rng()
    boxes = [19 * 19 * 3, *(side * side * 6 for side in (10, 5, 3, 2, 1))]
    return Workload("flatten_concat", {"inputs": [_normal(rng, (batch, n * 91, 1, 1)) for n in boxes]})


def pillars(dtype: str) -> Workload:
    scan = lidar(scans.KITTI)
    voxels = perceptops.voxelize(**scan.tensors, **scan.options)
    tensors = {"features": _normal(_rng(), (1, 40000, 64)), "coords": voxels.coords, "count": voxels.count}
    return Workload("pillar_scatter", tensors, {"dense_shape": (496, 432)}, dtype)


def pillars_head(height: int = 248, width: int = 216) -> Workload:
    """PointPillars' cars, pedestrians and cyclists."""
    rng = _rng()
    tensors = {
        "class_logits": _normal(rng, (1, height, width, 6 * 3), -7, 1.5),
        "deltas": _normal(rng, (1, height, width, 6 * 7), 0, 0.3),
        "direction_logits": _normal(rng, (1, height, width, 6 * 2)),
    }
    bodies = ([3.9, 1.6, 1.56], [0.8, 0.6, 1.73], [1.76, 0.6, 1.73])
    options = {
        "point_cloud_range": PILLARS[scans.KITTI]["point_cloud_range"],
        "anchors": [[*body, yaw] for body in bodies for yaw in (0, 1.57)],
        "anchor_bottom_height": [-1.78, -0.6, -0.6],
        "score_threshold": 0.1,
    }
    return Workload("decode_boxes_3d", tensors, options)
