"""Rotated boxes in torch: the stand-ins for mmcv, and export with every option."""

import numpy as np
import pytest

import perceptops
from lidar_reference import cars, kept_rows, shapely_iou
from sample_calls import assert_same
from torch_support import DEVICES, needs_onnxruntime, run_exported, torch

pytest.importorskip("shapely")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("clockwise", [True, False])
@pytest.mark.parametrize("labelled", [True, False])
def test_nms_rotated_gives_mmcvs_form(device, clockwise, labelled):
    rng = np.random.default_rng(0)
    boxes, scores = cars(rng, 300), rng.standard_normal(300, np.float32)
    labels = rng.integers(3, size=300) if labelled else None
    turned = boxes * np.float32([1, 1, 1, 1, 1 if clockwise else -1])
    anchors, _ = kept_rows(
        turned, scores[:, None], labels=labels, score_threshold=None, iou_threshold=0.4, max_output_boxes=300
    )
    tensors = [None if x is None else torch.tensor(x, device=device) for x in (boxes, scores, labels)]
    dets, keep = perceptops.torch.nms_rotated(
        tensors[0].requires_grad_(), tensors[1], 0.4, tensors[2], clockwise
    )
    assert_same([dets.detach().cpu(), keep.cpu()], [np.column_stack([boxes, scores])[anchors], anchors])
    dets.sum().backward()
    assert tensors[0].grad.sum() == 5 * len(anchors)


def test_no_boxes_give_what_mmcv_gives():
    dets, keep = perceptops.torch.nms_rotated(torch.zeros(0, 5), torch.zeros(0), 0.5)
    assert (dets.shape, keep) == ((0, 5), None)
    assert perceptops.torch.box_iou_rotated(torch.zeros(0, 5), torch.ones(3, 5), "iof").shape == (0, 3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("aligned", [True, False])
def test_box_iou_rotated(device, aligned):
    a, b = np.split(cars(np.random.default_rng(1), 40), 2)
    first = a if aligned else a[:, None]
    iou = shapely_iou(first, b)
    area_a, area_b = first[..., 2] * first[..., 3], b[:, 2] * b[:, 3]
    mirrored = [torch.tensor(x * [1, 1, 1, 1, -1], device=device, requires_grad=True) for x in (a, b)]
    for mode, expected in (("iou", iou), ("iof", iou * (area_a + area_b) / (1 + iou) / area_a)):
        result = perceptops.torch.box_iou_rotated(*mirrored, mode, aligned, clockwise=False)
        assert (result.dtype, result.requires_grad) == (torch.float64, False)
        np.testing.assert_allclose(result.cpu(), expected, atol=1e-5)


def test_iof_is_the_share_of_the_first_box():
    boxes = torch.tensor([[0, 0, 4, 2, 0.0], [0, 0, 4, 1, 0], [0, 0, 0, 0, 0]])
    expected = torch.tensor([[1, 0.5, 0], [1, 1, 0], [0, 0, 0]])
    torch.testing.assert_close(perceptops.torch.box_iou_rotated(boxes, boxes, "iof"), expected)


class EveryOption(torch.nn.Module):
    def forward(self, rows, count):
        options = {
            "overlap": "iou3d",
            "greedy": False,
            "max_per_class": 3,
            "strict": True,
            "score_threshold": None,
        }
        labelled = perceptops.nms_rotated(
            rows, rows[..., 8:], labels=rows[..., 7], iou_threshold=0.1, **options
        )
        counted = perceptops.nms_rotated(
            rows, rows[..., 7:], num_boxes=count, overlap="probiou", best_class_only=True, sigmoid=True
        )
        return *labelled, *counted


@pytest.mark.parametrize("dynamo", [True, False])
def test_every_option_is_exported(dynamo, tmp_path):
    needs_onnxruntime()
    rows = cars(np.random.default_rng(2), 120, width=9).reshape(2, 60, 9)
    rows[..., 7] = np.floor(rows[..., 7] * 3)
    arrays = [rows, np.int32([60, 25])]
    tensors = tuple(map(torch.from_numpy, arrays))
    torch.onnx.export(EveryOption().eval(), tensors, tmp_path / "model.onnx", dynamo=dynamo)
    assert_same(run_exported(tmp_path / "model.onnx", arrays), EveryOption()(*tensors))
