"""Hugging Face's real architectures, made small. Importing it skips a test module without transformers."""

import pytest

from torch_support import torch

transformers = pytest.importorskip("transformers")

# The manual's. A folder of that name is read in place of a download.
CHECKPOINT = "PekingU/rtdetr_r18vd"

RESNET = {
    "embedding_size": 8,
    "hidden_sizes": [8, 16, 24, 32],
    "depths": [1, 1, 1, 1],
    "out_indices": [2, 3, 4],
}
TRANSFORMER = {
    "d_model": 32,
    "num_queries": 12,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "num_labels": 5,
}
SEGMENTER = {
    "hidden_dim": 64,
    "num_queries": 6,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_feedforward_dim": 32,
    "dim_feedforward": 32,
    "num_attention_heads": 2,
}


def deformable_detr():
    config = transformers.DeformableDetrConfig(
        backbone_config=transformers.ResNetConfig(**RESNET), **TRANSFORMER
    )
    return transformers.DeformableDetrForObjectDetection(config)


def _real_time(family, **options):
    config = getattr(transformers, f"{family}Config")(
        backbone_config=transformers.RTDetrResNetConfig(**RESNET),
        encoder_in_channels=[16, 24, 32],
        encoder_hidden_dim=32,
        decoder_in_channels=[32, 32, 32],
        **TRANSFORMER,
        **options,
    )
    return getattr(transformers, f"{family}ForObjectDetection")(config)


def rt_detr():
    return _real_time("RTDetr")


def rt_detr_v2():
    return _real_time("RTDetrV2", decoder_offset_scale=0.4)


def rt_detr_v2_discrete():
    return _real_time("RTDetrV2", decoder_method="discrete")


def d_fine():
    return _real_time("DFine", decoder_n_points=[3, 6, 3])


def deim_v2():
    return _real_time("Deimv2", decoder_n_points=[4, 2, 1])


def _resnet(stages):
    """transformers cannot pickle the usual backbone of these, Swin."""
    return transformers.ResNetConfig(**RESNET | {"out_indices": stages})


def mask2former():
    config = transformers.Mask2FormerConfig(
        backbone_config=_resnet([1, 2, 3, 4]), feature_size=64, mask_feature_size=64, **SEGMENTER
    )
    return transformers.Mask2FormerForUniversalSegmentation(config)


def oneformer():
    config = transformers.OneFormerConfig(
        backbone_config=_resnet([1, 2, 3, 4]), conv_dim=64, mask_dim=64, query_dec_layers=1, **SEGMENTER
    )
    return transformers.OneFormerForUniversalSegmentation(config)


def grounding_dino():
    bert = transformers.BertConfig(
        vocab_size=1100, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
    )
    config = transformers.GroundingDinoConfig(
        backbone_config=_resnet([2, 3, 4]), text_config=bert, **TRANSFORMER
    )
    return transformers.GroundingDinoForObjectDetection(config)


def seeded(build):
    """The library starts offsets and attention weights at zero, which would hide most mistakes."""
    torch.manual_seed(0)
    model = build().eval()
    for parameter in model.parameters():
        if parameter.ndim > 1:
            torch.nn.init.normal_(parameter, std=parameter[0].numel() ** -0.5)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # RT-DETR starts at 0.01, and its features then vanish.
            torch.nn.init.ones_(layer.weight)
    return model


def first_attention(model):
    return next(layer for layer in model.modules() if hasattr(layer, "sampling_offsets"))


class Decoder(torch.nn.Module):
    """One layer, on levels whose sizes come from its input."""

    def __init__(self, build):
        super().__init__()
        self.layer = first_attention(seeded(build))

    def inputs(self, height=4, width=6, dtype=torch.float32):
        channels = self.layer.d_model
        shapes = (2, 5, channels), (2, height, width, channels), (2, 5, 1, 4)
        return tuple(torch.rand(shape, dtype=dtype) for shape in shapes)

    def forward(self, query, picture, boxes):
        maps = [picture[:, level:] for level in range(self.layer.n_levels)]
        sizes = [(x.shape[1], x.shape[2]) for x in maps]
        shapes = torch.stack(
            [torch.stack([x[0, :, 0, 0].isfinite().sum(), x[0, 0, :, 0].isfinite().sum()]) for x in maps]
        )
        areas = shapes[:, 0] * shapes[:, 1]
        tables = {"spatial_shapes": shapes, "level_start_index": areas.cumsum(0) - areas}
        if not hasattr(self.layer, "attn") and hasattr(
            self.layer, "with_pos_embed"
        ):  # Mask2Former's takes none
            tables = {}
        return self.layer(
            query,
            encoder_hidden_states=torch.cat([x.flatten(1, 2) for x in maps], 1),
            reference_points=boxes,
            spatial_shapes_list=sizes,
            **tables,
        )[0]
