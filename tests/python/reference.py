"""The operators in plain NumPy, with the signatures of the Python API. Slow, and easy to check by eye.

Whatever feeds a comparison is float32, as the contract says. The rest is float64, rounded once at the end.
"""

from collections import namedtuple
from itertools import product

import numpy as np

Detections = namedtuple("Detections", "count boxes scores classes indices")
TopK = namedtuple("TopK", "values indices")
Voxels = namedtuple("Voxels", "features coords count points_per_voxel")
Boxes3D = namedtuple("Boxes3D", "boxes count")


def quiet(function):
    """NaNs and infinities are ordinary input."""
    return np.errstate(all="ignore")(function)


def _sigmoid(x):
    return 1 / (1 + np.exp(-x.astype(np.float64)))


def _sorted_corners(boxes):
    """A NaN spreads to both ends of its axis."""
    first, second = boxes[:, :2], boxes[:, 2:]
    return np.concatenate([np.minimum(first, second), np.maximum(first, second)], axis=1)


def _decode(boxes, anchors, box_format):
    """Corners [n,4] in float32."""
    if box_format == "corners":
        return boxes if anchors is None else _sorted_corners(boxes) + _sorted_corners(anchors)
    centre, size = boxes[:, :2], boxes[:, 2:]
    if anchors is not None:
        centre = centre * anchors[:, 2:] + anchors[:, :2]
        size = np.exp(size.astype(np.float64)).astype(np.float32) * anchors[:, 2:]
    return np.concatenate([centre - size / 2, centre + size / 2], axis=1)


def _overlaps(box, others, threshold):
    width = np.minimum(box[2], others[:, 2]) - np.maximum(box[0], others[:, 0])
    height = np.minimum(box[3], others[:, 3]) - np.maximum(box[1], others[:, 1])
    shared = width * height
    areas = (others[:, 2] - others[:, 0]) * (others[:, 3] - others[:, 1])
    iou = shared / ((box[2] - box[0]) * (box[3] - box[1]) + areas - shared)
    return (width > 0) & (shared > 0) & (iou >= np.float32(threshold))


def _suppress(corners, groups, iou_threshold, limit):
    """The positions that greedy suppression keeps. Only boxes of one group remove each other."""
    corners = _sorted_corners(corners)
    waiting, kept = np.arange(len(corners)), []
    while len(waiting) and len(kept) < limit:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        removed = (groups[waiting] == groups[best]) & _overlaps(
            corners[best], corners[waiting], iou_threshold
        )
        waiting = waiting[~removed]
    return np.array(kept, dtype=int)


@quiet
def nms(
    boxes,
    scores,
    *,
    anchors=None,
    score_threshold=0.25,
    iou_threshold=0.45,
    max_output_boxes=100,
    max_candidates=None,
    background_class=None,
    class_agnostic=False,
    sigmoid=False,
    box_format="corners",
):
    batched = scores.ndim > 2
    if not batched:
        boxes, scores = boxes[None], scores[None] if scores.ndim == 2 else scores[None, :, None]
    batch, anchor_count, class_count = scores.shape[:3]
    boxes = boxes if boxes.ndim == 4 else boxes[:, :, None]
    boxes = np.broadcast_to(boxes, (batch, anchor_count, class_count, 4))
    if anchors is not None:
        anchors = np.broadcast_to(anchors, (batch, anchor_count, 4)).astype(np.float32)
    lowest = np.float32(score_threshold)
    if sigmoid:
        lowest = np.float32(-np.inf if lowest < 0 else np.log(np.float64(lowest / (np.float32(1) - lowest))))
    lowest = np.array(lowest).astype(scores.dtype).astype(np.float32)

    rows = (batch, max_output_boxes)
    out = Detections(
        np.zeros(batch, np.int32),
        np.zeros((*rows, 4), boxes.dtype),
        np.zeros(rows, scores.dtype),
        np.zeros(rows, np.int32),
        np.zeros(rows, np.int32),
    )
    for image in range(batch):
        table = scores[image].reshape(anchor_count, class_count).astype(np.float32)
        anchor, label = np.nonzero((table >= lowest) & (np.arange(class_count) != background_class))
        best_first = np.argsort(-table[anchor, label], kind="stable")[: max_candidates or None]
        anchor, label = anchor[best_first], label[best_first]
        priors = None if anchors is None else anchors[image, anchor]
        corners = _decode(boxes[image, anchor, label].astype(np.float32), priors, box_format)
        kept = _suppress(corners, label * (not class_agnostic), iou_threshold, max_output_boxes)
        score = table[anchor[kept], label[kept]]
        out.count[image] = found = len(kept)
        out.boxes[image, :found] = corners[kept]
        out.scores[image, :found] = _sigmoid(score) if sigmoid else score
        out.classes[image, :found] = label[kept]
        out.indices[image, :found] = anchor[kept]
    return out if batched else Detections(*(part[0] for part in out))


@quiet
def topk(x, k, *, axis=-1, largest=True):
    comparable = x if x.dtype.kind in "iub" else x.astype(np.float64)
    _, rank = np.unique(comparable, return_inverse=True)  # NaNs come last, as one value
    rank = rank.reshape(x.shape)
    order = np.argsort(-rank if largest else rank, axis=axis, kind="stable")
    indices = np.take(order, np.arange(k), axis=axis)
    return TopK(np.take_along_axis(x, indices, axis), indices.astype(np.int32))


@quiet
def deformable_attention(value, spatial_shapes, level_start_index, sampling_locations, attention_weights):
    batch, pixels, heads, channels = value.shape
    total = np.zeros((batch, sampling_locations.shape[1], heads, channels))
    for level, (height, width) in enumerate(np.asarray(spatial_shapes).tolist()):
        start = int(level_start_index[level])
        if height <= 0 or width <= 0 or not 0 <= start <= pixels - height * width:
            continue
        image = value[:, start : start + height * width].reshape(batch, height, width, heads, channels)
        x = sampling_locations[:, :, :, level, :, 0].astype(np.float64) * width - 0.5
        y = sampling_locations[:, :, :, level, :, 1].astype(np.float64) * height - 0.5
        weight = attention_weights[:, :, :, level].astype(np.float64)
        for row, column in product([np.floor(y), np.floor(y) + 1], [np.floor(x), np.floor(x) + 1]):
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            n, _, m, _ = np.nonzero(inside)
            share = weight * (1 - np.abs(x - column)) * (1 - np.abs(y - row))
            sampled = image[n, row[inside].astype(int), column[inside].astype(int), m].astype(np.float64)
            terms = np.zeros((*inside.shape, channels))
            terms[inside] = share[inside][:, None] * sampled
            total += terms.sum(axis=3)
    return total.astype(value.dtype)


@quiet
def fused_deformable_attention(
    value,
    spatial_shapes,
    level_start_index,
    reference_points,
    offsets,
    logits,
    *,
    points_per_level=None,
    offset_scale=0.5,
):
    """Each sample becomes a level of its own. The C++ tests' reference has `discrete` too."""
    levels = len(spatial_shapes)
    points = np.array(points_per_level or [logits.shape[3] // levels] * levels)
    level = np.repeat(np.arange(levels), points)
    references = np.float64(reference_points)[:, :, None, level % reference_points.shape[2]]
    if references.shape[4] == 2:
        locations = references + offsets / spatial_shapes[level, ::-1].astype(np.float64)
    else:
        locations = references[..., :2] + offsets / points[level, None] * references[..., 2:] * offset_scale
    weights = np.exp(np.float64(logits) - logits.max(3, keepdims=True))
    weights /= weights.sum(3, keepdims=True)
    return deformable_attention(
        value, spatial_shapes[level], level_start_index[level], locations[..., None, :], weights[..., None]
    )


@quiet
def voxelize(
    points,
    num_points=None,
    *,
    point_cloud_range,
    voxel_size,
    max_voxels,
    max_points_per_voxel,
    num_features=None,
):
    batched = points.ndim == 3
    points = (points if batched else points[None]).astype(np.float32)
    batch, capacity, channels = points.shape
    given = (
        np.full(batch, capacity) if num_points is None else np.reshape(num_points, batch).clip(0, capacity)
    )
    width = channels + 6 if num_features is None else num_features
    bounds, size = np.array(point_cloud_range, np.float32), np.array(voxel_size, np.float32)
    low, high = bounds[:3], bounds[3:]
    out = Voxels(
        np.zeros((batch, max_voxels, max_points_per_voxel, width), np.float32),
        np.zeros((batch, max_voxels, 4), np.int32),
        np.zeros(batch, np.int32),
        np.zeros((batch, max_voxels), np.int32),
    )
    for n in range(batch):
        xyz = points[n, : given[n], :3]
        cells = np.floor((xyz - low) / size)
        counted = np.all((low <= xyz) & (xyz < high) & (cells < np.rint((high - low) / size)), axis=1)
        members = {}  # a dict keeps the order of each cell's first point
        for point, cell in zip(np.flatnonzero(counted), cells[counted].astype(int).tolist(), strict=True):
            members.setdefault(tuple(cell), []).append(point)
        for voxel, (x, y, z) in enumerate(list(members)[:max_voxels]):
            kept = points[n, members[x, y, z][:max_points_per_voxel]].astype(np.float64)
            from_mean = kept[:, :3] - kept[:, :3].mean(axis=0)
            from_centre = kept[:, :3] - (low + size * (np.array([x, y, z]) + 0.5))
            out.features[n, voxel, : len(kept)] = np.concatenate([kept, from_mean, from_centre], 1)[:, :width]
            out.coords[n, voxel] = 0, z, y, x
            out.points_per_voxel[n, voxel] = len(kept)
            out.count[n] += 1
    return out if batched else Voxels(*(part[0] for part in out))


def flatten_concat(inputs, *, axis=1):
    joined = np.concatenate([x.reshape(len(x), int(np.prod(x.shape[1:]))) for x in inputs], axis=1)
    return np.moveaxis(joined[:, :, None, None], 1, axis)


def pillar_scatter(features, coords, count, *, dense_shape):
    batch, pillars, channels = features.shape
    height, width = dense_shape
    dense = np.zeros((batch, channels, height, width), features.dtype)
    for n in range(batch):
        for pillar in range(min(int(count[n]), pillars)):
            y, x = coords[n, pillar, 2:].tolist()
            if y in range(height) and x in range(width):
                dense[n, :, y, x] = features[n, pillar]
    return dense


@quiet
def decode_boxes_3d(
    class_logits,
    deltas,
    direction_logits,
    *,
    point_cloud_range,
    anchors,
    anchor_bottom_height,
    score_threshold=0.0,
    dir_offset=0.78539,
    dir_limit_offset=0.0,
    num_dir_bins=2,
):
    batch, height, width, _ = class_logits.shape
    classes = len(anchor_bottom_height)
    grid = (batch, height, width, 2 * classes)
    logits = class_logits.reshape(*grid, classes).astype(np.float64)
    delta = deltas.reshape(*grid, 7).astype(np.float64)
    direction = direction_logits.reshape(*grid, 2)
    anchor = np.array(anchors, np.float64).reshape(2 * classes, 4)
    diagonal = np.sqrt(anchor[:, 0] ** 2 + anchor[:, 1] ** 2)
    period = 2 * np.pi / num_dir_bins
    angle = delta[..., 6] + anchor[:, 3]
    turns = np.floor((angle - dir_offset) / period + dir_limit_offset)

    rows = np.empty((*grid, 9), np.float32)
    x_low, y_low, _, x_high, y_high, _ = point_cloud_range
    rows[..., 0] = np.linspace(x_low, x_high, width)[:, None] + delta[..., 0] * diagonal
    rows[..., 1] = np.linspace(y_low, y_high, height)[:, None, None] + delta[..., 1] * diagonal
    rows[..., 2] = np.repeat(anchor_bottom_height, 2) + anchor[:, 2] * (delta[..., 2] + 0.5)
    rows[..., 3:6] = anchor[:, :3] * np.exp(delta[..., 3:6])
    rows[..., 6] = angle + period * ((direction[..., 0] <= direction[..., 1]) - turns)
    rows[..., 7] = logits.argmax(axis=-1)
    rows[..., 8] = _sigmoid(logits.max(axis=-1))

    out = Boxes3D(np.zeros((batch, height * width * 2 * classes, 9), np.float32), np.zeros(batch, np.int32))
    for n in range(batch):
        passing = rows[n][rows[n, ..., 8] >= np.float32(score_threshold)]
        out.count[n] = len(passing)
        out.boxes[n, : len(passing)] = passing
    return out
