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
        ((boxes, scores[1:], idxs), "scores"),
        ((boxes, scores, idxs[1:]), "idxs"),
    ]:
        with pytest.raises(ValueError, match=f"{name}: expected shape"):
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


@exporters
def test_the_stand_ins_export(dynamo, tmp_path):
    def upright(count):
        boxes, *rest = scene(count, seed=count)
        return [x.numpy() for x in (boxes + torch.tensor([0, 0, 2, 2]), *rest)]

    export(stand_ins, upright(50), tmp_path / "nms.onnx", dynamo, [0, 1, 2])
    assert_same(run_exported(tmp_path / "nms.onnx", upright(300)), stand_ins(*as_tensors(upright(300))))
