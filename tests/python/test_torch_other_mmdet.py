"""mmcv-lite and two of mmdet's models, unedited, over the stand-in for mmcv's extension.

They change their process when imported, so CI runs this file alone, with them in a folder of their own.
"""

# ruff: noqa: E402 - they can be imported only after `install`
import importlib.util
import math
from pathlib import Path

import pytest
import torch

import perceptops.compat
from torch_support import DEVICES

if not importlib.util.find_spec("mmdet"):
    pytest.skip("needs mmdet: `.ci/run other_models` installs it", allow_module_level=True)

perceptops.compat.install(force=True)

import mmcv.ops
import mmdet.models
from mmdet.registry import MODELS
from mmdet.testing import demo_mm_inputs
from mmengine import Config, init_default_scope

on_devices = pytest.mark.parametrize("device", DEVICES)


def small_model(config, device, **changes):
    settings = Config.fromfile(Path(mmdet.__file__).parent / ".mim/configs" / config)
    settings.merge_from_dict({f"model.{key}": value for key, value in changes.items()})
    settings.model.backbone.update(base_channels=4, stem_channels=4, frozen_stages=-1, init_cfg=None)
    init_default_scope("mmdet")
    torch.manual_seed(0)
    return MODELS.build(settings.model).to(device)


def batch():
    return demo_mm_inputs(2, [[3, 64, 64]] * 2, num_items=[2, 3], with_mask=True)


def predicted(model):
    with torch.no_grad():
        return model.eval().test_step(batch())[0].pred_instances


def assert_learns(model, *weights):
    """A step against the gradient lowers the loss, and the gradient reaches the weights with these names."""

    def loss():
        torch.manual_seed(0)
        return model.parse_losses(model(**model.data_preprocessor(batch(), True), mode="loss"))[0]

    model.train()
    before = loss()
    before.backward()
    for name in weights:
        assert model.get_parameter(name).grad.abs().sum() > 0, name
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    torch.optim.SGD(model.parameters(), 1e-2).step()
    assert loss() < before


@on_devices
def test_mask_rcnn_with_deformable_convolutions(device):
    changes = {
        "neck.in_channels": [16, 32, 64, 128],
        "test_cfg.rcnn.score_thr": 0,
        "test_cfg.rcnn.max_per_img": 5,
    }
    changes |= {
        "test_cfg.rpn.max_per_img": 10,
        "train_cfg.rcnn.sampler.num": 8,
        "train_cfg.rpn_proposal.max_per_img": 10,
    }
    model = small_model("dcn/mask-rcnn_r50-dconv-c3-c5_fpn_1x_coco.py", device, **changes)
    found = predicted(model)
    assert found.bboxes.shape == (5, 4) and len(found.masks) == 5
    assert_learns(model, "backbone.layer2.0.conv2.weight", "backbone.layer2.0.conv2.conv_offset.weight")


@on_devices
def test_retinanet(device):
    changes = {"neck.in_channels": [4, 8, 16, 32], "bbox_head.stacked_convs": 1, "bbox_head.num_classes": 10}
    changes |= {"test_cfg.score_thr": 0, "test_cfg.nms_pre": 100}
    model = small_model("retinanet/retinanet_r18_fpn_1x_coco.py", device, **changes)
    found = predicted(model)
    rivals = (found.labels[:, None] == found.labels).triu(1)
    assert rivals.any() and mmcv.ops.bbox_overlaps(found.bboxes, found.bboxes)[rivals].max() <= 0.5 + 1e-4
    assert_learns(model, "bbox_head.retina_cls.weight")


@on_devices
def test_the_differentiable_iou_is_ours(device):
    box = torch.tensor([[[3, 4, 4, 2, 0.5]]], device=device)
    turned = (box + torch.tensor([0, 0, 0, 2, math.pi], device=device)).requires_grad_()
    iou = mmcv.ops.diff_iou_rotated_2d(box, turned)
    assert iou.item() == pytest.approx(0.5, abs=1e-4)
    assert torch.autograd.grad(iou, turned)[0][0, 0, 3].item() == pytest.approx(-1 / 8, abs=1e-4)


def test_mmcv_logs_its_environment_and_names_what_is_missing():
    assert "perceptops" in mmcv.utils.collect_env()["MMCV Compiler"]
    with pytest.raises(NotImplementedError, match=r"mmcv\._ext\.roi_pool_forward"):
        mmcv.ops.roi_pool(torch.ones(1, 1, 4, 4), torch.tensor([[0.0, 0, 0, 2, 2]]), 2)
