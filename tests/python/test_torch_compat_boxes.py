"""The stand-ins' functions of boxes and points, called as mmcv and OpenPCDet call them."""

import math

import numpy as np
import pytest
import torch

from perceptops.compat import _iou3d_nms, _mmcv, _roiaware, _spconv
from torch_support import DEVICES

on_devices = pytest.mark.parametrize("device", DEVICES)

# The first two share an area of 6, and the third crosses them with an area of 2. The heights never count.
CARS = [[0, 0, 0, 4, 2, 1, 0], [1, 0, 9, 4, 2, 1, 0], [0, 0, 0, 4, 1, 1, math.pi / 2]]
AREAS = [[8, 6, 2], [6, 8, 2], [2, 2, 4]]
IOUS = [[1, 0.6, 0.2], [0.6, 1, 0.2], [0.2, 0.2, 1]]
IOFS = [[1, 0.75, 0.25], [0.75, 1, 0.25], [0.5, 0.5, 1]]


def floats(values, device="cpu"):
    """They want a gradient, as a model's outputs do; an extension gives none."""
    return torch.tensor(values, dtype=torch.float32, device=device, requires_grad=True)


def assert_holds(tensor, values):
    assert not tensor.requires_grad
    np.testing.assert_allclose(tensor.float().cpu().reshape(np.shape(values)), values, atol=1e-3)


@on_devices
@pytest.mark.parametrize(
    ("threshold", "offset", "kept"), [(0.5, 0, [1, 0]), (0.49, 0, [1]), (0.55, 1, [1]), (0.6, 1, [1, 0])]
)
def test_nms_needs_more_than_the_threshold(device, threshold, offset, kept):
    boxes, scores = floats([[0, 0, 4, 4], [0, 0, 4, 2]], device), floats([0.1, 0.2], device)
    found = _mmcv.nms(boxes, scores, iou_threshold=threshold, offset=offset)
    assert found.dtype == torch.int64 and found.tolist() == kept and boxes[0, 2] == 4


@pytest.mark.parametrize(
    ("method", "min_score", "scores"),
    [(0, 0.01, [0.9]), (1, 0.01, [0.9, 0.4]), (2, 0.01, [0.9, 0.8 * math.exp(-0.5)]), (1, 0.95, [0.9])],
)
def test_soft_nms_decays_and_always_keeps_the_best(method, min_score, scores):
    boxes, dets = floats([[0, 0, 3, 3], [0, 0, 3, 1]]), torch.empty(2, 5)
    options = {"iou_threshold": 0.5, "sigma": 0.5, "min_score": min_score, "method": method, "offset": 1}
    kept = _mmcv.softnms(boxes, floats([0.8, 0.9]), dets, **options)
    assert kept.dtype == torch.int64 and kept.tolist() == [1, 0][: len(scores)]
    assert_holds(dets[: len(kept)], np.c_[boxes.detach()[kept], scores])
    assert _mmcv.softnms(boxes[:0], floats([]), dets, **options).tolist() == []


@on_devices
@pytest.mark.parametrize("labels", [(), (None,)], ids=["mmcv 1", "mmcv 2"])
def test_rotated_nms_ignores_labels_as_mmcv_does(device, labels):
    dets, scores = floats(CARS, device)[:, [0, 1, 3, 4, 6, 2]], floats([0.2, 0.3, 0.1], device)
    order = scores.argsort(descending=True)
    assert _mmcv.nms_rotated(dets, scores, order, dets[order], *labels, 0.3, True).tolist() == [1, 2]


@on_devices
@pytest.mark.parametrize(
    ("of_mmcv", "of_openpcdet", "kept"),
    [
        (_mmcv.iou3d_nms3d_forward, _iou3d_nms.nms_gpu, [0, 2]),
        (_mmcv.iou3d_nms3d_normal_forward, _iou3d_nms.nms_normal_gpu, [0]),
    ],
)
def test_nms_of_sorted_boxes(device, of_mmcv, of_openpcdet, kept):
    boxes, keep = floats(CARS, device), torch.full((3,), 7)
    assert keep[: of_openpcdet(boxes, keep, 0.3)].tolist() == kept
    assert of_openpcdet(boxes[:0], keep[:0], 0.3) == 0
    keep, count = torch.full((3,), 7, device=device), torch.tensor(0, device=device)
    of_mmcv(boxes, keep, count, nms_overlap_thresh=0.3)
    assert keep[:count].tolist() == kept and boxes[2, 6] > 0


@on_devices
@pytest.mark.parametrize("nms", [_iou3d_nms.nms_gpu, _iou3d_nms.nms_normal_gpu])
def test_sorted_boxes_keep_their_order(device, nms):
    boxes, keep = torch.ones(3000, 7, device=device), torch.empty(3000, dtype=torch.int64)
    boxes[:, 0] = torch.arange(2999, -1, -1) // 3 * 2
    assert keep[: nms(boxes, keep, 0.5)].tolist() == list(range(0, 3000, 3))


@on_devices
@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (_mmcv.iou3d_boxes_overlap_bev_forward, AREAS),
        (_iou3d_nms.boxes_overlap_bev_gpu, AREAS),
        (_iou3d_nms.boxes_iou_bev_gpu, IOUS),
        (_iou3d_nms.boxes_aligned_overlap_bev_gpu, [[2], [8], [2]]),
        (_iou3d_nms.boxes_aligned_iou_bev_cpu, [[0.2], [1], [0.2]]),
    ],
)
def test_overlaps_from_above(device, function, wanted):
    a, out = floats(CARS, device), torch.empty(np.shape(wanted), device=device)
    function(a, a if out.shape[1] > 1 else a.flip(0), out)
    assert_holds(out, wanted)
    with pytest.raises(ValueError, match=r"expected boxes of shape \[N,7\], got \[3, 5\]"):
        function(a[:, :5], a[:, :5], out)


@on_devices
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize(("mode", "wanted"), [(0, IOUS), (1, IOFS)])
def test_the_iou_tables_of_mmcv(device, dtype, mode, wanted):
    rotated = floats(CARS, device)[:, [0, 1, 3, 4, 6]].to(dtype)
    pixels = floats([[-2, -1, 1, 0], [-1, -1, 2, 0], [-0.5, -2, -0.5, 1]], device).to(dtype)
    flat, table, row = (torch.empty(shape, dtype=dtype, device=device) for shape in (9, (3, 3), 3))
    _mmcv.box_iou_rotated(rotated, rotated, flat, mode_flag=mode, aligned=False)
    _mmcv.bbox_overlaps(pixels, pixels, table, mode=mode, aligned=False, offset=1)
    _mmcv.bbox_overlaps(pixels, pixels.flip(0), row, mode=mode, aligned=True, offset=1)
    assert_holds(flat, wanted)
    assert_holds(table, wanted)
    assert_holds(row, np.fliplr(wanted).diagonal())
    with pytest.raises(ValueError, match="mode_flag: expected 0 for iou, 1 for iof, got -1"):
        _mmcv.box_iou_rotated(rotated, rotated, flat, mode_flag=-1, aligned=False)


@on_devices
def test_each_library_has_its_own_faces_of_a_box(device):
    boxes = floats([[[9, 9, 9, 1, 1, 1, 0], [0, 0, 0, 2, 2, 2, 0]]], device)
    points = floats([[[0, 0, 2], [0, 0, -1], [1, 0, 0.5], [1.005, 0, 0.5], [1.02, 0, 0.5]]], device)

    def written(function, shape, *arguments):
        function(*arguments, out := torch.full(shape, 7, dtype=torch.int32, device=device))
        return out

    assert written(_mmcv.points_in_boxes_part_forward, (1, 5), boxes, points).tolist() == [
        [1, -1, -1, -1, -1]
    ]
    assert written(_roiaware.points_in_boxes_gpu, (1, 5), boxes, points).tolist() == [[-1, 1, 1, -1, -1]]
    in_mmcv = [[0] * 5, [1, 0, 0, 0, 0]]
    assert written(_mmcv.points_in_boxes_all_forward, (1, 5, 2), boxes, points)[0].T.tolist() == in_mmcv
    assert written(_mmcv.points_in_boxes_cpu_forward, (2, 5), boxes[0], points[0]).tolist() == in_mmcv
    assert written(_roiaware.points_in_boxes_cpu, (2, 5), boxes[0], points[0])[1].tolist() == [0, 1, 1, 1, 0]


CLOUD = [[2.5, 1.5, 0.5], [9, 0, 0], [0.5, 0.5, 0.5], [2.25, 1.25, 0], [2, 1, 0], [1.5, 0.5, 0.5]]
GRID = ([1.0, 1, 1], [0.0, 0, 0, 3, 2, 1])
VOXELS = [[CLOUD[0], CLOUD[3]], [CLOUD[2], [0, 0, 0]]]


@on_devices
def test_the_voxels_of_mmcv(device):
    points, grid = floats(CLOUD, device), [torch.tensor(x) for x in GRID]
    voxels, count = torch.zeros(2, 2, 3, device=device), torch.tensor(0)
    coors, sizes, cells = (
        torch.zeros(shape, dtype=torch.int32, device=device) for shape in ((2, 3), 2, (6, 3))
    )
    with torch.no_grad():
        _mmcv.hard_voxelize_forward(
            points, *grid, voxels, coors, sizes, count, max_points=2, max_voxels=2, NDim=3
        )
        _mmcv.dynamic_voxelize_forward(points, *grid, cells, NDim=3)
    assert (voxels.tolist(), coors.tolist(), sizes.tolist(), count) == (
        VOXELS,
        [[0, 1, 2], [0, 0, 0]],
        [2, 1],
        2,
    )
    assert cells.tolist() == [[0, 1, 2], [-1, -1, -1], [0, 0, 0], [0, 1, 2], [0, 1, 2], [0, 0, 1]]
    with pytest.raises(ValueError, match="NDim: expected 3, got 2"):
        _mmcv.dynamic_voxelize_forward(points, *grid, cells, NDim=2)


def test_the_voxels_of_spconv():
    found = _spconv.utils.VoxelGeneratorV2(*GRID, max_num_points=2, max_voxels=2).generate(np.float32(CLOUD))
    assert found["voxels"].tolist() == VOXELS and found["num_points_per_voxel"].tolist() == [2, 1]
    assert found["coordinates"].tolist() == [[0, 1, 2], [0, 0, 0]]
