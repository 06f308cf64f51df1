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


def difference_quotients(function, a, b, step):
    """Of each pair's value by each value of `a`."""
    return np.stack(
        [(function(a + step * unit, b) - function(a, b)) / step for unit in np.eye(a.shape[1])], 1
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("width", [5, 7])
@pytest.mark.parametrize("origin", [0, 5e6])
def test_the_gradient_is_shapely_s(width, origin, device):
    a, b = np.split(np.float64(cars(np.random.default_rng(3), 14, width)), 2)
    function = perceptops.torch.diff_iou_rotated_2d if width == 5 else perceptops.torch.diff_iou_rotated_3d
    shift = origin * (np.arange(width) < 2)
    dtype = torch.float64 if origin else torch.float32
    leaves = [torch.tensor((x + shift)[None], dtype=dtype, device=device, requires_grad=True) for x in (a, b)]
    result = function(*leaves)
    assert (result.shape, result.dtype) == ((1, 7), dtype)
    result.sum().backward()

    def iou(a, b):
        return shapely_iou(a, b, by_volume=width == 7)

    np.testing.assert_allclose(result.numpy(force=True)[0], iou(a, b), atol=1e-5)
    for leaf, pair in zip(leaves, ((a, b), (b, a)), strict=True):
        np.testing.assert_allclose(leaf.grad.cpu()[0], difference_quotients(iou, *pair, 1e-5), atol=1e-4)


def test_equal_boxes_get_the_gradient_of_the_second_inside_the_first():
    a, b = (torch.tensor([[[3, 4, 1, 4, 2, 1, 0.7]]], requires_grad=True) for _ in "ab")
    perceptops.torch.diff_iou_rotated_3d(a, b).sum().backward()
    expected = torch.tensor([[[0, 0, 0, 1 / 4, 1 / 2, 1, 0]]])
    torch.testing.assert_close([a.grad, b.grad], [-expected, expected])


def test_the_gradient_compiles():
    a, b = (
        torch.tensor(x[None], requires_grad=True) for x in np.split(cars(np.random.default_rng(4), 14), 2)
    )
    compiled = torch.compile(perceptops.torch.diff_iou_rotated_2d, fullgraph=True, backend="aot_eager")
    gradients = [
        torch.autograd.grad(f(a, b).sum(), (a, b)) for f in (compiled, perceptops.torch.diff_iou_rotated_2d)
    ]
    assert_same(*gradients)


@pytest.mark.parametrize("options", [{}, {"aligned": True, "overlap": "probiou"}])
def test_other_overlaps_refuse_a_gradient(options):
    boxes = torch.ones(2, 5, requires_grad=True)
    with pytest.raises(RuntimeError, match="rotated_iou has no gradient"):
        perceptops.rotated_iou(boxes, boxes, **options).sum().backward()


def test_boxes_without_their_batch_axis_are_refused():
    with pytest.raises(ValueError, match=r"box1 and box2: expected one shape \[B,N,5\], got \[2, 5\]"):
        perceptops.torch.diff_iou_rotated_2d(torch.ones(2, 5), torch.ones(2, 5))
