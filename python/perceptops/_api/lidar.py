"""From points to padded voxels, and from a head to boxes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perceptops._api.annotations import Numbers
from perceptops._api.far_decode import decode_if_far
from perceptops._api.far_voxels import call_anywhere
from perceptops._api.records import as_rows, is_records
from perceptops._call import call, gather

_DERIVED_FEATURES = 6


class Voxels(NamedTuple):
    """What `voxelize` makes. Unused rows are zero."""

    features: Any
    """[N,V,P,F]: float32, or float64 for float64 points that float32 cannot hold."""
    coords: Any
    """int32 [N,V,4], as (0, z, y, x)."""
    count: Any
    """int32 [N]."""
    points_per_voxel: Any
    """int32 [N,V]."""


class Boxes3D(NamedTuple):
    """What `decode_boxes_3d` finds, in anchor order. Rows past a count are zero."""

    boxes: Any
    """[N,H*W*A,9], as x, y, z, three sizes, yaw, class, score: float32, or float64 far from the origin."""
    count: Any
    """int32 [N]."""


def voxelize(
    points: Any,
    num_points: Any = None,
    *,
    point_cloud_range: Numbers,
    voxel_size: Numbers,
    max_voxels: int,
    max_points_per_voxel: int,
    num_features: int | None = None,
) -> Voxels:
    """Groups points into voxels. Voxels are numbered by their first point, and each keeps its first points.

    Args:
        points: [N,M,C], x y z first. With [M,C] the call is for one cloud, and no result has the axis N.
            A structured array with the fields x, y and z is one cloud too.
        num_points: [N], or a number for one cloud; clamped to 0..M. None for all points.
        point_cloud_range: Three minima, then three maxima.
        voxel_size: Along x, y and z.
        max_voxels: V.
        max_points_per_voxel: P.
        num_features: F, the first so many of a point's C values, xyz minus its voxel's mean, and xyz minus
            its cell's centre. None for all C + 6.
    """
    if is_records(points):
        points = as_rows("voxelize: points", points)
    elif isinstance(points, (list, tuple)) and _is_ragged(points):
        raise ValueError(
            "voxelize: points: expected shape [N,M,C] or [M,C], got clouds of different lengths. "
            "Pass them to voxelize_packed, or pad them into one array and pass num_points"
        )
    points, num_points = gather("voxelize", [points, num_points])
    if points.ndim not in (2, 3):
        raise ValueError(f"voxelize: points: expected shape [N,M,C] or [M,C], got {list(points.shape)}")
    batchless: tuple[int, ...] = ()
    if points.ndim == 2:
        batchless = (0, 1) if num_points is not None and num_points.ndim == 0 else (0,)
    attributes = {
        "point_cloud_range": point_cloud_range,
        "voxel_size": voxel_size,
        "max_voxels": max_voxels,
        "max_points_per_voxel": max_points_per_voxel,
        "num_features": points.shape[-1] + _DERIVED_FEATURES if num_features is None else num_features,
    }
    inputs = [points] if num_points is None else [points, num_points]
    return Voxels(*call_anywhere("voxelize", inputs, attributes, batchless))


def _is_ragged(items: Sequence[Any]) -> bool:
    return len(items) > 1 and np.ndim(items[0]) == 2 and len({len(cloud) for cloud in items}) > 1


def decode_boxes_3d(
    class_logits: Any,
    deltas: Any,
    direction_logits: Any,
    *,
    point_cloud_range: Numbers,
    anchors: Numbers | Sequence[Numbers],
    anchor_bottom_height: Numbers,
    score_threshold: float = 0.0,
    dir_offset: float = 0.78539,
    dir_limit_offset: float = 0.0,
    num_dir_bins: int = 2,
) -> Boxes3D:
    """Decodes a PointPillars head with K classes and A = 2K anchors a cell.

    Args:
        class_logits: [N,H,W,A*K].
        deltas: [N,H,W,A*7].
        direction_logits: [N,H,W,A*2].
        point_cloud_range: Three minima, then three maxima.
        anchors: Length, width, height and angle of each of the A anchors, flat or as rows.
        anchor_bottom_height: One for each class.
        score_threshold: A box is kept when its best class scores at least this.
        dir_offset: Where the direction bins start, in radians.
        dir_limit_offset: How far the yaw's period is shifted, in periods.
        num_dir_bins: The yaw's period is 2 pi over this.
    """
    attributes = {
        "point_cloud_range": point_cloud_range,
        "anchors": anchors,
        "anchor_bottom_height": anchor_bottom_height,
        "score_threshold": score_threshold,
        "dir_offset": dir_offset,
        "dir_limit_offset": dir_limit_offset,
        "num_dir_bins": num_dir_bins,
    }
    heads = [class_logits, deltas, direction_logits]
    return Boxes3D(*(decode_if_far(heads, attributes) or call("decode_boxes_3d", heads, attributes)))
