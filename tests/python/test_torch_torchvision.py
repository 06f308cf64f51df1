"""`accelerate` on torchvision's detectors, with a tiny backbone and seeded weights."""

import copy
import functools
import pickle

import pytest

import perceptops.torch
from swapped_models import accelerated, edited, fork
from torch_support import DEVICES, Recorder, torch

detection = pytest.importorskip("torchvision.models.detection")
from torchvision.models.detection import anchor_utils, faster_rcnn, mask_rcnn, keypoint_rcnn, ssd  # noqa: E402, I001
from torchvision.ops import boxes as box_ops  # noqa: E402

nn = torch.nn
SIZES = {"min_size": 64, "max_size": 96}


class Backbone(nn.Module):
    out_channels = 32

    def __init__(self):
        super().__init__()
        self.levels = nn.ModuleList([nn.Conv2d(3, 32, 8, 8), nn.Conv2d(32, 32, 2, 2)])

    def forward(self, pictures):
        fine = self.levels[0](pictures)
        return {"0": fine, "1": self.levels[1](fine)}


def anchors():
    return anchor_utils.AnchorGenerator(((16,), (40,)), ((0.5, 1.0, 2.0),) * 2)


def two_stage(kind, **parts):
    return kind(
        Backbone(),
        rpn_anchor_generator=anchors(),
        rpn_pre_nms_top_n_test=100,
        rpn_post_nms_top_n_test=70,
        rpn_score_thresh=0.4,
        box_head=faster_rcnn.TwoMLPHead(32 * 49, 16),
        box_predictor=faster_rcnn.FastRCNNPredictor(16, 5),
        box_score_thresh=0.21,
        box_detections_per_img=20,
        **SIZES,
        **parts,
    )


BUILDERS = {
    "faster": lambda: two_stage(detection.FasterRCNN),
    "mask": lambda: two_stage(
        detection.MaskRCNN, mask_head=nn.Identity(), mask_predictor=mask_rcnn.MaskRCNNPredictor(32, 8, 5)
    ),
    "keypoint": lambda: two_stage(
        detection.KeypointRCNN,
        keypoint_head=nn.Identity(),
        keypoint_predictor=keypoint_rcnn.KeypointRCNNPredictor(32, 2),
    ),
    "retinanet": lambda: detection.RetinaNet(
        Backbone(), 7, anchor_generator=anchors(), score_thresh=0.0105, topk_candidates=200, **SIZES
    ),
    "fcos": lambda: detection.FCOS(
        Backbone(),
        7,
        anchor_generator=anchor_utils.AnchorGenerator(((8,), (16,)), ((1.0,),) * 2),
        score_thresh=0.07,
        topk_candidates=200,
        **SIZES,
    ),
    "ssd": lambda: ssd.SSD(
        Backbone(),
        anchor_utils.DefaultBoxGenerator([[2], [2]]),
        (64, 64),
        6,
        head=ssd.SSDHead([32, 32], [4, 4], 6),
        score_thresh=0.2,
        topk_candidates=50,
    ),
}
STAGES = {"faster": 3, "mask": 4, "keypoint": 3, "retinanet": 2, "fcos": 2, "ssd": 1}


@functools.cache
def _seeded(name):
    torch.manual_seed(0)
    model = BUILDERS[name]().eval()
    for layer in model.modules():  # as they start, the heads answer nearly the same for every place
        if isinstance(layer, nn.Conv2d):
            nn.init.normal_(layer.weight, std=layer.weight[0].numel() ** -0.5)
    return model


def seeded(name):
    return copy.deepcopy(_seeded(name))


def pictures(device="cpu"):
    generator = torch.Generator().manual_seed(0)
    return [torch.rand(3, *size, generator=generator).to(device) for size in ((90, 130), (50, 41))]


def assert_same_detections(swapped, original, device="cpu"):
    """Returns them, and the ops that were called."""
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=False), Recorder() as recorder:
        results, expected = swapped(pictures(device)), original(pictures(device))
    torch.testing.assert_close(results, expected, rtol=0, atol=0)
    return results, {op.name() for op, _ in recorder.calls}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", STAGES)
def test_the_detections_are_the_same_to_the_last_bit(name, device):
    original = seeded(name).to(device)
    swapped = pickle.loads(pickle.dumps(copy.deepcopy(accelerated(original, STAGES[name]))))
    results, ops = assert_same_detections(swapped, original, device)
    assert all(len(found["boxes"]) >= 10 for found in results)
    assert ops == {"perceptops::nms", "perceptops::topk"}


@pytest.mark.parametrize("name", ["mask", "retinanet", "ssd"])
@pytest.mark.parametrize(
    "settings",
    [
        {"score_thresh": 2.0},
        {"score_thresh": -1.0, "topk_candidates": 10**6, "detections_per_img": 400},
        {"nms_thresh": 0.0},
        {"nms_thresh": 1.0},
        {"detections_per_img": 0},
    ],
    ids=str,
)
def test_settings_are_read_at_each_call(name, settings):
    original = seeded(name)
    swapped = accelerated(original, STAGES[name])
    for model in (original, swapped):
        vars(getattr(model, "roi_heads", model)).update(settings)
    assert_same_detections(swapped, original)


def test_pictures_of_one_size_and_anchors_that_change():
    original, given = seeded("retinanet"), [pictures()[0], pictures()[0].flip(1)]
    swapped = accelerated(original, 2)
    for _ in range(2):
        torch.testing.assert_close(swapped(given), original(given), rtol=1e-6, atol=0)
        for model in (swapped, original):
            model.anchor_generator.cell_anchors[1] *= 0.7


def test_no_proposal_gives_no_detection():
    original = seeded("mask")
    original.rpn.score_thresh = 2.0
    results, _ = assert_same_detections(accelerated(original, 4), original)
    assert results[0]["masks"].shape == (0, 1, 90, 130)


def gradients_of(model, loss):
    torch.manual_seed(0)
    loss(model).backward()
    return {name: x.grad for name, x in model.named_parameters() if x.grad is not None}


def test_a_training_step_is_the_same():
    def loss(model):
        boxes, labels = torch.tensor([[5.0, 5, 30, 40]]), torch.tensor([2])
        targets = [{"boxes": boxes, "labels": labels, "masks": x[:1].gt(0.5).byte()} for x in pictures()]
        return sum(model(pictures(), targets).values())

    original = seeded("mask").train()
    torch.testing.assert_close(gradients_of(accelerated(original, 4), loss), gradients_of(original, loss))


@pytest.mark.parametrize("name", ["mask", "fcos", "ssd"])
def test_gradients_flow_through_the_detections(name):
    def loss(model):
        return sum(x.mean() for found in model(pictures()) for x in found.values() if x.is_floating_point())

    original = seeded(name)
    swapped = accelerated(original, STAGES[name])
    torch.testing.assert_close(
        gradients_of(swapped, loss), gradients_of(original, loss), rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["mask", "retinanet"])
def test_autocast_gives_the_same_types(name, device):
    original = seeded(name).to(device)
    with torch.no_grad(), torch.autocast(device, torch.float16):
        results, expected = (x(pictures(device))[0] for x in (accelerated(original, STAGES[name]), original))
    assert {key: x.dtype for key, x in results.items()} == {key: x.dtype for key, x in expected.items()}


def test_float64_takes_torchvisions_way():
    original, given = seeded("retinanet").double(), [x.double() for x in pictures()]
    torch.testing.assert_close(accelerated(original, 2)(given), original(given), rtol=0, atol=0)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this release of torch has no TorchScript")
@pytest.mark.parametrize("name", ["faster", "retinanet"])
def test_it_can_still_be_scripted(name):
    original = seeded(name)
    scripted = torch.jit.script(accelerated(original, STAGES[name]))
    torch.testing.assert_close(scripted(pictures()), torch.jit.script(original)(pictures()))


def test_it_can_still_be_compiled():
    original = seeded("retinanet")
    with torch.no_grad():
        compiled = torch.compile(accelerated(original, 2), backend="eager")
        torch.testing.assert_close(compiled(pictures()[:1]), original(pictures()[:1]))


def test_an_export_holds_torchvisions_own_nodes(tmp_path):
    pytest.importorskip("onnx")
    path = tmp_path / "model.onnx"
    torch.onnx.export(accelerated(seeded("mask"), 4), (pictures()[:1],), str(path), dynamo=False)
    assert b"NonMaxSuppression" in path.read_bytes()
    assert b"TRT" not in path.read_bytes()


def subclass(heads, _):
    fork(heads, "postprocess_detections", "min_size=1e-2", "min_size=20")


def set_on_the_instance(heads, _):
    method = edited(type(heads).postprocess_detections, "min_size=1e-2", "min_size=20")
    heads.postprocess_detections = functools.partial(method, heads)


def patch_a_function(_, patch):
    patch.setattr(
        box_ops, "remove_small_boxes", edited(box_ops.remove_small_boxes, "ws >= min_size", "ws >= 20")
    )


@pytest.mark.parametrize("change", [subclass, set_on_the_instance, patch_a_function])
def test_changed_code_is_kept_and_named(change, monkeypatch):
    original = seeded("faster")
    change(original.roi_heads, monkeypatch)
    swapped = copy.deepcopy(original)
    with pytest.warns(UserWarning, match="accelerate") as said:
        assert perceptops.torch.accelerate(swapped) < 3
    assert "the selection of detections in RoIHeads: 1 left unchanged" in str(said[-1].message)
    assert_same_detections(swapped, original)


def test_a_later_patch_acts(monkeypatch):
    original = seeded("retinanet")
    swapped = accelerated(original, 2)
    monkeypatch.setattr(box_ops, "batched_nms", lambda boxes, scores, _, iou: box_ops.nms(boxes, scores, iou))
    with pytest.warns(UserWarning, match="now runs its own code: its `batched_nms` is edited"):
        assert assert_same_detections(swapped, original)[1] == set()
