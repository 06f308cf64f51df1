"""Plain references for rotated boxes, by shapely, and for packed voxels. The benchmark uses them too."""

import numpy as np


def shapely_iou(a, b, by_volume=False):
    """Row by row, with broadcasting. Each pair is moved to the origin and scaled, to suit shapely's grid."""
    import shapely

    a, b = np.broadcast_arrays(np.float64(a), np.float64(b))
    flat_a, flat_b = (x if x.shape[-1] == 5 else x[..., [0, 1, 3, 4, 6]] for x in (a, b))
    unit = np.maximum(flat_a[..., 2:4], flat_b[..., 2:4]).max(-1, keepdims=True)

    def outline(box):
        x, y, w, h, angle = np.split(box, 5, -1)
        corners = (w * [1, -1, -1, 1] + 1j * h * [1, 1, -1, -1]) / 2 * np.exp(1j * angle)
        corners = (corners + ((x - flat_a[..., :1]) + 1j * (y - flat_a[..., 1:2]))) / unit
        return shapely.polygons(np.stack([corners.real, corners.imag], -1))

    first, second = outline(flat_a), outline(flat_b)
    shared = np.zeros(first.shape)
    near = np.hypot(*np.moveaxis(flat_a - flat_b, -1, 0)[:2]) < 1.5 * unit[..., 0]
    shared[near] = shapely.area(shapely.intersection(first[near], second[near], grid_size=1e-11))
    size_a, size_b = shapely.area(first), shapely.area(second)
    if by_volume:
        rise, half_a, half_b = b[..., 2] - a[..., 2], a[..., 5] / 2, b[..., 5] / 2
        shared *= (np.minimum(half_a, rise + half_b) - np.maximum(-half_a, rise - half_b)).clip(0)
        size_a, size_b = size_a * a[..., 5], size_b * b[..., 5]
    return shared / (size_a + size_b - shared)


def gaussian_iou(a, b, guard=1e-7):
    """ProbIoU of rows of five, from the Bhattacharyya distance in matrix form."""
    a, b = np.broadcast_arrays(np.float64(a), np.float64(b))

    def covariance(box):
        cos, sin = np.cos(box[..., 4]), np.sin(box[..., 4])
        axes = np.stack([np.stack([cos, -sin], -1), np.stack([sin, cos], -1)], -2) * box[..., None, 2:4]
        return axes @ axes.swapaxes(-1, -2) / 12

    total, offset = covariance(a) + covariance(b), (a - b)[..., :2]
    joint, own = np.linalg.det(total), a[..., 2:4].prod(-1) * b[..., 2:4].prod(-1) / 144
    apart = (offset * np.linalg.solve(total, offset[..., None])[..., 0]).sum(-1) * joint / (joint + guard) / 4
    distance = apart + np.log(joint / (4 * own + guard) + guard) / 2
    return (1 - np.sqrt(1 - np.exp(-distance.clip(guard, 100)) + guard)).clip(0)


def cars(rng, count, width=5):
    """About eight boxes around each object."""
    objects = max(count // 8, 1)
    of = rng.integers(objects, size=count)
    x, y = (rng.uniform(0, 4 * objects**0.5, (objects, 2))[of] + rng.normal(0, 0.4, (count, 2))).T
    length, across = ([3.9, 1.6] * rng.normal(1, 0.1, (count, 2))).T
    yaw = rng.uniform(-4, 4, objects)[of] + rng.normal(0, 0.2, count)
    if width == 5:
        return np.float32([x, y, length, across, yaw]).T.copy()
    rest = rng.random((width - 7, count))
    return np.float32([x, y, rng.normal(-1, 0.5, count), length, across, across, yaw, *rest]).T.copy()


def measured(a, b, overlap="iou"):
    """Any of the three measures of valid rows."""
    if overlap != "probiou":
        return shapely_iou(a, b, by_volume=overlap == "iou3d")
    return gaussian_iou(*(x if x.shape[-1] == 5 else x[..., [0, 1, 3, 4, 6]] for x in (a, b)))


def kept_rows(
    boxes,
    scores,
    *,
    labels=None,
    num_boxes=None,
    overlap="iou",
    greedy=True,
    score_threshold=0.25,
    iou_threshold=0.45,
    max_output_boxes=100,
    max_candidates=None,
    max_per_class=None,
    background_class=None,
    class_agnostic=False,
    best_class_only=False,
    strict=False,
):
    """`nms_rotated` of one image with boxes [A,W] and scores [A,C]: the kept anchors, and their classes."""
    passes = np.greater if strict else np.greater_equal
    classes = np.broadcast_to(np.arange(scores.shape[1]) if labels is None else labels[:, None], scores.shape)
    allowed = passes(scores, np.float32(-np.inf if score_threshold is None else score_threshold))
    anchor, column = np.nonzero((allowed & (classes != background_class))[:num_boxes])
    order = np.argsort(-scores[anchor, column], kind="stable")
    if best_class_only:
        order = order[np.sort(np.unique(anchor[order], return_index=True)[1])]
    anchor, label = anchor[order][:max_candidates], classes[anchor, column][order][:max_candidates]

    rows = boxes[anchor]
    read = rows if overlap == "iou3d" or rows.shape[1] == 5 else rows[:, [0, 1, 3, 4, 6]]
    sizes = read[:, 3:6] if overlap == "iou3d" else read[:, 2:4]
    is_solid = np.isfinite(read[:, :7]).all(1) & (sizes > 0).all(1)
    alive, kept = np.ones(len(rows), bool), []
    for i, row in enumerate(rows):
        if len(kept) == max_output_boxes:
            break
        if stays := alive[i] and (label[kept] == label[i]).sum() != max_per_class:
            kept.append(i)
        later = np.flatnonzero(alive & is_solid & (class_agnostic | (label == label[i])))
        if (stays or not greedy) and is_solid[i] and len(later := later[later > i]):
            shared = measured(row, rows[later], overlap)
            alive[later] = ~((shared > 0) & passes(shared, np.float32(iou_threshold)))
    return anchor[kept], label[kept]


def voxelize_packed(
    clouds, *, point_cloud_range, voxel_size, max_voxels=None, max_points_per_voxel=None, mean=False
):
    low, high = np.float32(point_cloud_range).reshape(2, 3)
    size = np.float32(voxel_size)
    rows, members, voxel_of_point = {}, [], []
    for sample, cloud in enumerate(clouds):
        earlier, cells = len(rows), np.floor((cloud[:, :3] - low) / size)
        inside = ((cells >= 0) & (cells < np.floor((high - low) / size + 0.5))).all(1)
        for point, (x, y, z), is_inside in zip(cloud, cells.tolist(), inside, strict=True):
            if is_inside and (sample, z, y, x) not in rows and len(rows) - earlier != max_voxels:
                rows[sample, z, y, x] = len(members)
                members.append([])
            row = rows.get((sample, z, y, x), -1)
            is_kept = row >= 0 and len(members[row]) != max_points_per_voxel
            voxel_of_point.append(row if is_kept else -1)
            if is_kept:
                members[row].append(point)
    voxels = np.zeros((len(rows), *([] if mean else [max_points_per_voxel]), clouds[0].shape[1]), np.float32)
    for voxel, points in zip(voxels, members, strict=True):
        voxel[: None if mean else len(points)] = np.float64(points).mean(0) if mean else points
    return voxels, np.int32(list(rows)), np.int32(list(map(len, members))), np.int32(voxel_of_point)
