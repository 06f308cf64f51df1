"""Small seeded models of each family that people deploy, as torch's two exporters write them."""

import io
import os
import warnings
from unittest import mock

import numpy as np
import pytest

import small_detectors
from onnx_models import onnx
from small_detectors import RESNET, TRANSFORMER, seeded, transformers
from torch_support import torch

torchvision = pytest.importorskip("torchvision")

HYBRID = {"encoder_in_channels": [16, 24, 32], "encoder_hidden_dim": 32, "decoder_in_channels": [32] * 3}
ONE_LEVEL = {
    "d_model": 32,
    "num_queries": 12,
    "decoder_layers": 1,
    "decoder_ffn_dim": 32,
    "decoder_self_attention_heads": 2,
    "decoder_cross_attention_heads": 2,
    "group_detr": 1,
    "c2f_num_blocks": 1,
    "num_labels": 5,
}
VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "out_indices": [1]}


def deformable_detr():
    config = transformers.DeformableDetrConfig(
        backbone_config=transformers.ResNetConfig(**RESNET), **TRANSFORMER
    )
    return transformers.DeformableDetrForObjectDetection(config)


def rt_detr():
    backbone = transformers.RTDetrResNetConfig(**RESNET)
    config = transformers.RTDetrConfig(backbone_config=backbone, **HYBRID, **TRANSFORMER)
    return transformers.RTDetrForObjectDetection(config)


def rt_detr_v2():
    backbone = transformers.RTDetrResNetConfig(**RESNET)
    config = transformers.RTDetrV2Config(backbone_config=backbone, **HYBRID, **TRANSFORMER)
    return transformers.RTDetrV2ForObjectDetection(config)


def d_fine():
    """Two layers, which share one value."""
    backbone = transformers.RTDetrResNetConfig(**RESNET)
    config = transformers.DFineConfig(
        backbone_config=backbone, decoder_n_points=[3, 6, 3], depth_mult=0.34, **HYBRID, **TRANSFORMER
    )
    return transformers.DFineForObjectDetection(config)


def lw_detr():
    backbone = transformers.LwDetrViTConfig(image_size=128, num_windows=4, **VIT)
    config = transformers.LwDetrConfig(backbone_config=backbone, projector_scale_factors=[1.0], **ONE_LEVEL)
    return transformers.LwDetrForObjectDetection(config)


def rf_detr():
    backbone = transformers.RfDetrDinov2Config(image_size=128, patch_size=16, num_windows=1, **VIT)
    return transformers.RfDetrForObjectDetection(
        transformers.RfDetrConfig(backbone_config=backbone, **ONE_LEVEL)
    )


def mask2former():
    pytest.importorskip("scipy")
    config = transformers.Mask2FormerConfig(
        backbone_config=transformers.ResNetConfig(**RESNET | {"out_indices": [1, 2, 3, 4]}),
        **dict.fromkeys(["feature_size", "mask_feature_size", "hidden_dim"], 64),
        **dict.fromkeys(["encoder_feedforward_dim", "dim_feedforward"], 32),
        encoder_layers=1,
        decoder_layers=1,
        num_attention_heads=2,
        num_queries=6,
    )
    return transformers.Mask2FormerForUniversalSegmentation(config)


class Outputs(torch.nn.Module):
    """A picture in, and plain tensors out."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixels):
        if hasattr(self.model.config, "text_config"):
            outputs = self.model(pixels, input_ids=torch.tensor([[101, 7, 8, 1012, 9, 1012, 102]]))
            return outputs.logits.sigmoid(), outputs.pred_boxes
        outputs = self.model(pixels)
        if hasattr(outputs, "masks_queries_logits"):
            return outputs.class_queries_logits, outputs.masks_queries_logits
        return outputs.logits, outputs.pred_boxes


class BoxHead(torch.nn.Module):
    """Ends as torchvision's detectors do: the best candidates, NMS class by class, and then the limit."""

    def __init__(self):
        super().__init__()
        self.head = torch.nn.Conv2d(3, 4 + 3, 2, stride=2)

    def forward(self, pixels):
        rows = self.head(pixels)[0].flatten(1).T
        best, labels = rows[:, 4:].sigmoid().max(1)
        scores, order = best.topk(300)
        corner = rows[order, :2] * 20
        boxes = torch.cat([corner, corner + 10 + rows[order, 2:4].abs() * 20], 1)
        kept = torchvision.ops.batched_nms(boxes, scores, labels[order], 0.5)[:100]
        return boxes[kept], scores[kept], labels[order][kept]


def _detector(build):
    return lambda: Outputs(seeded(build))


FAMILIES = {
    build.__name__: _detector(build)
    for build in (
        *(deformable_detr, rt_detr, mask2former, lw_detr, rf_detr, small_detectors.grounding_dino),
        *(rt_detr_v2, d_fine),
    )
} | {"torchvision": lambda: seeded(BoxHead)}


def picture(batch=1, height=128, width=128):
    return np.random.default_rng(0).normal(size=(batch, 3, height, width)).astype(np.float32)


def export(module, pixels, *, dynamo, dynamic):
    """A dynamic model takes any multiple of 32 as a picture's height and width."""
    example = (torch.from_numpy(pixels),)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        if dynamo:
            sizes = {axis: 32 * torch.export.Dim(f"size{axis}", min=2, max=64) for axis in (2, 3)}
            shapes = (sizes,) if dynamic else None
            options = {"input_names": ["pixels"], "dynamic_shapes": shapes, "verbose": False}
            # This exporter has no translation for the library's assertions.
            with mock.patch.dict(os.environ, TRANSFORMERS_DISABLE_TORCH_CHECK="1"):
                return torch.onnx.export(module.eval(), example, dynamo=True, **options).model_proto
        file = io.BytesIO()
        resize = torch.nn.functional.interpolate
        axes = {"pixels": {0: "batch", 2: "height", 3: "width"}} if dynamic else None
        options = {"input_names": ["pixels"], "dynamic_axes": axes, "opset_version": 17}
        # This exporter lacks the antialiasing of RF-DETR's position embeddings.
        with mock.patch("torch.nn.functional.interpolate", lambda *a, antialias=0, **k: resize(*a, **k)):
            torch.onnx.export(module.eval(), example, file, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())
