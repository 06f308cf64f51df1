"""NMS's later options in torch, and the stand-ins for torchvision's functions."""

import pytest

import perceptops
import perceptops.torch
from sample_calls import assert_same, samples
from test_torch_export import export
from torch_support import DEVICES, as_tensors, exporters, run_exported, torch

devices = pytest.mark.parametrize("device", DEVICES)


@pytest.fixture
def ops():
    return pytest.importorskip("torchvision").ops


def scene(count, device="cpu", seed=0):
    """Boxes on whole pixels, so that many IoUs equal a threshold, and scores of both signs that never tie."""
    generator = torch.Generator().manual_seed(seed)
    low, size = torch.randint(40, (2, count, 2), generator=generator).float()
    scores = torch.randperm(count, generator=generator) / 64 - 5
    idxs = torch.randint(4, (count,), generator=generator)
    return [x.to(device) for x in (torch.cat([low, low + size // 4 - 1], 1), scores, idxs)]


@devices
@pytest.mark.parametrize("count", [0, 1, 100, 3000])
@pytest.mark.parametrize("iou", [0.0, 0.2, 0.3, 0.5, 0.8])
def test_torchvision_s_results(ops, device, count, iou):
    boxes, scores, idxs = scene(count, device)
    scores[:1] = torch.nan
    torch.testing.assert_close(perceptops.torch.nms(boxes, scores, iou), ops.nms(boxes, scores, iou))
    boxes += 1  # torchvision's classes can meet where a coordinate is negative
    torch.testing.assert_close(
        perceptops.torch.batched_nms(boxes, scores, idxs, iou), ops.batched_nms(boxes, scores, idxs, iou)
    )


@devices
def test_the_types_and_views_that_torchvision_takes(device):
    boxes, scores, idxs = scene(200, device)
    expected = perceptops.torch.batched_nms(boxes, scores, idxs, 0.5)
    rows = torch.column_stack([boxes, scores, idxs / 4]).requires_grad_()
    for inputs in [
        (rows[:, :4], rows[:, 4], rows[:, 5]),
        (boxes.half(), scores.half(), idxs.byte()),
        (boxes.double(), 1 + scores.double() * 1e-12, idxs << 40),
    ]:
        torch.testing.assert_close(perceptops.torch.batched_nms(*inputs, 0.5), expected)


def test_bad_input_is_named():
    boxes, scores, idxs = scene(5)
    for inputs, name in [
        ((boxes[:, :3], scores, idxs), "boxes"),
        ((boxes[None], scores[None], idxs[None]), "boxes"),
        ((boxes, scores[1:], idxs), "scores"),
        ((boxes, scores, idxs[1:]), "idxs"),
    ]:
        with pytest.raises(ValueError, match=f"{name}: expected .*shape"):
            perceptops.torch.batched_nms(*inputs, 0.5)


def stand_ins(boxes, scores, idxs):
    return [perceptops.torch.nms(boxes, scores, 0.3), perceptops.torch.batched_nms(boxes, scores, idxs, 0.3)]


def later_options(boxes, scores):
    return [
        *perceptops.nms(boxes, scores, best_class_only=True, strict=True),
        *perceptops.nms(boxes, scores - 1, score_threshold=None),
        *perceptops.nms(boxes, scores[..., :1], labels=scores.argmax(2), max_per_class=2),
    ]


def test_they_compile():
    for function, inputs in [(stand_ins, scene(50)), (later_options, as_tensors(samples()["nms"].inputs))]:
        compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
        assert_same(compiled(*inputs), function(*inputs))


@exporters
def test_the_later_options_export(dynamo, tmp_path):
    nodes = export(later_options, samples()["nms"].inputs, tmp_path / "nms.onnx", dynamo, [0, 1])
    assert sorted(node.op_type for node in nodes) == [
        "PerceptopsLabeledNMS",
        "PerceptopsNMS",
        "PerceptopsNMS",
    ]
    arrays = samples(3, seed=1)["nms"].inputs
    assert_same(run_exported(tmp_path / "nms.onnx", arrays), later_options(*as_tensors(arrays)))


def hard_scene(count):
    """With inverted boxes, a huge one, a NaN of each kind, and classes as floats with fractions and -0."""
    boxes, scores, idxs = scene(count, seed=count)
    boxes[1::7] = boxes[::7][: len(boxes[1::7])].roll(2, 1)
    boxes[2:3, 2], boxes[3:4, 0], scores[4:5] = 1e9, torch.nan, torch.nan
    turned = torch.column_stack([boxes[:, :2], 5 + boxes[:, 2:] % 9, scores.nan_to_num()])
    return [boxes, scores, idxs, idxs / 4 * scores.nan_to_num().sign(), turned]


def all_stand_ins(boxes, scores, idxs, fractions, turned):
    return [
        *stand_ins(boxes, scores, idxs),
        perceptops.torch.batched_nms(boxes, scores, fractions, 0.3),
        *perceptops.torch.nms_rotated(turned, scores, 0.3),
        perceptops.torch.nms_rotated(turned, scores, 0.3, idxs, clockwise=False)[1],
        perceptops.torch.box_iou_rotated(turned, turned[:3], "iof"),
    ]


@exporters
def test_exported_stand_ins_give_the_eager_results_for_any_count(dynamo, tmp_path):
    export(all_stand_ins, [x.numpy() for x in hard_scene(9)], tmp_path / "nms.onnx", dynamo, range(5))
    for inputs in map(hard_scene, (4, 300)):
        assert_same(run_exported(tmp_path / "nms.onnx", [x.numpy() for x in inputs]), all_stand_ins(*inputs))
    assert not any(x.size for x in run_exported(tmp_path / "nms.onnx", [x.numpy() for x in hard_scene(0)]))


class AfterAFilter(torch.nn.Module):
    """So the count of boxes depends on the data."""

    def forward(self, boxes, scores, idxs, fractions, turned):
        is_kept = scores > -4.9
        boxes, scores, idxs, turned = (x[is_kept] for x in (boxes, scores, idxs, turned))
        return [*stand_ins(boxes, scores, idxs), *perceptops.torch.nms_rotated(turned, scores, 0.3)]


@pytest.mark.parametrize("way", ["compile", "export"])
def test_traced_stand_ins_give_the_eager_results_for_any_count(way):
    function, example = all_stand_ins, tuple(hard_scene(30))
    if way == "compile":
        traced = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
        traced(*example)
    else:
        function, shapes = AfterAFilter(), [{0: torch.export.Dim.DYNAMIC}] * 5
        traced = torch.export.export(function, example, dynamic_shapes=shapes).module()
    assert_same(traced(*hard_scene(300)), function(*hard_scene(300)))


def test_torchvision_s_empty_calls(ops):
    for boxes in (torch.tensor([]), torch.zeros(0, 4), torch.zeros(0, 5)):
        inputs = boxes, torch.tensor([]), torch.tensor([]), 0.5
        torch.testing.assert_close(perceptops.torch.batched_nms(*inputs), ops.batched_nms(*inputs))
