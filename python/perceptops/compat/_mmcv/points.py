"""mmcv's voxels, and its points in boxes."""

from typing import Any

from torch import Tensor

from perceptops import points_in_boxes, voxel_coords, voxelize_packed


def hard_voxelize_forward(
    points: Tensor,
    voxel_size: Tensor,
    coors_range: Tensor,
    voxels: Tensor,
    coors: Tensor,
    num_points_per_voxel: Tensor,
    voxel_num: Tensor,
    max_points: int,
    max_voxels: int,
    NDim: int,
    deterministic: bool = True,
) -> None:
    """`deterministic=False` allows any order of the voxels, and so this one too."""
    grid = _grid("hard_voxelize_forward", voxel_size, coors_range, NDim)
    found = voxelize_packed([points], **grid, max_voxels=max_voxels, max_points_per_voxel=max_points)
    count = found.voxels.shape[0]
    voxels[:count].copy_(found.voxels)
    coors[:count].copy_(found.coords[:, 1:])
    num_points_per_voxel[:count].copy_(found.points_per_voxel)
    voxel_num.fill_(count)


def dynamic_voxelize_forward(
    points: Tensor, voxel_size: Tensor, coors_range: Tensor, coors: Tensor, NDim: int
) -> None:
    voxel_coords(points, **_grid("dynamic_voxelize_forward", voxel_size, coors_range, NDim), out=coors)


def _grid(name: str, voxel_size: Tensor, coors_range: Tensor, dimensions: int) -> dict[str, Any]:
    if dimensions != 3:
        raise ValueError(f"{name}: NDim: expected 3, got {dimensions}")
    return {"voxel_size": voxel_size.tolist(), "point_cloud_range": coors_range.tolist()}


def points_in_boxes_cpu_forward(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    points_in_boxes(points, boxes, strict=True, origin="bottom", result="by_box", out=out)


def points_in_boxes_part_forward(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    points_in_boxes(points, boxes, strict=True, origin="bottom", out=out)


def points_in_boxes_all_forward(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    points_in_boxes(points, boxes, strict=True, origin="bottom", result="by_point", out=out)
