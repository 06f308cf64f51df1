"""`accelerate` on Hugging Face's real architectures, made small and given seeded weights."""

import pytest

import perceptops.torch
import small_detectors
from small_detectors import CHECKPOINT, Decoder, d_fine, deformable_detr, mask2former, rt_detr, seeded
from swapped_models import accelerated, assert_served
from torch_support import DEVICES, exporters, needs_onnxruntime, run_exported, torch

LAYERS = {
    "deformable_detr": 3,
    "grounding_dino": 3,
    "rt_detr": 2,
    "rt_detr_v2": 2,
    "rt_detr_v2_discrete": 2,
    "d_fine": 2,
    "deim_v2": 2,
    "mask2former": 2,
    "oneformer": 2,
}


def predictions(model, **options):
    generator = torch.Generator().manual_seed(0)
    inputs = {"pixel_values": torch.randn(2, 3, 96, 128, generator=generator).to(model.dtype)}
    inputs["pixel_mask"] = torch.ones(2, 96, 128, dtype=torch.long)
    inputs["pixel_mask"][1, :, 96:] = 0
    if hasattr(model.config, "text_config"):
        inputs["input_ids"] = torch.tensor([[101, 7, 8, 1012, 9, 1012, 102]] * 2)
    if hasattr(model.config, "task_seq_len"):
        inputs["task_inputs"] = torch.rand(2, model.config.task_seq_len, generator=generator)
    return model(**{name: x.to(model.device) for name, x in inputs.items()}, **options)


def scores_and_places(model):
    outputs = predictions(model)
    if "pred_boxes" in outputs:
        return [outputs.logits.sigmoid(), outputs.pred_boxes]
    return [outputs.class_queries_logits.sigmoid(), outputs.masks_queries_logits.sigmoid()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", LAYERS)
def test_swapped_model_equals_the_original(family, device):
    assert_served(seeded(getattr(small_detectors, family)).to(device), LAYERS[family], scores_and_places)


@pytest.mark.parametrize("build", [rt_detr, d_fine])
def test_the_attention_weights_are_still_recorded(build):
    original = seeded(build)
    ours, theirs = (predictions(x, output_attentions=True) for x in (accelerated(original, 2), original))
    assert len(theirs.cross_attentions) == 2
    torch.testing.assert_close(ours.cross_attentions, theirs.cross_attentions, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("build", [deformable_detr, d_fine, mask2former])
def test_swapped_model_trains_under_autocast_after_inference(build, device):
    model = seeded(build).to(device)
    perceptops.torch.accelerate(model)
    with torch.inference_mode():
        expected = scores_and_places(model)[1]
    with torch.autocast(device, torch.bfloat16):
        places = scores_and_places(model)[1]
    places.sum().backward()
    if build is not d_fine:  # its choice of queries does not survive the rounding
        assert (places.float() - expected).abs().mean() < 0.02
    grads = [p.grad for name, p in model.named_parameters() if "sampling_offsets" in name]
    assert all(grad.isfinite().all() and grad.any() for grad in grads)


@pytest.mark.parametrize("build", [rt_detr, d_fine])
def test_a_swapped_layer_compiles_whole_for_any_size(build):
    original = Decoder(build)
    compiled = torch.compile(accelerated(original, 1), fullgraph=True, dynamic=True, backend="eager")
    for size in ((4, 6), (7, 9)):
        inputs = original.inputs(*size)
        torch.testing.assert_close(compiled(*inputs), original(*inputs))


@exporters
@pytest.mark.parametrize(
    ("build", "node"),
    [(rt_detr, "MultiscaleDeformableAttnPlugin_TRT"), (d_fine, "PerceptopsFusedDeformableAttention")],
)
def test_a_swapped_layer_exports_for_any_size(build, node, dynamo, tmp_path):
    needs_onnxruntime()
    original, path = Decoder(build).eval(), str(tmp_path / "layer.onnx")
    axes = {"dynamic_shapes": ({}, {1: "h", 2: "w"}, {})} if dynamo else {"dynamic_axes": {"map": [1, 2]}}
    names = ["query", "map", "boxes"]
    torch.onnx.export(
        accelerated(original, 1), original.inputs(7, 8), path, input_names=names, dynamo=dynamo, **axes
    )
    assert node in [each.op_type for each in pytest.importorskip("onnx").load(path).graph.node]
    inputs = original.inputs(9, 5)
    (output,) = run_exported(path, [x.numpy() for x in inputs])
    torch.testing.assert_close(torch.from_numpy(output), original(*inputs))


@pytest.mark.parametrize("build", [rt_detr, d_fine])
def test_a_float64_model_keeps_its_precision(build):
    original = Decoder(build).double()
    inputs = original.inputs(dtype=torch.float64)
    torch.testing.assert_close(accelerated(original, 1)(*inputs), original(*inputs), rtol=1e-12, atol=1e-12)


def test_a_hook_on_the_sampling_module_still_sees_the_locations():
    model, seen = accelerated(Decoder(rt_detr), 1), []
    model.layer.attn.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[4].shape))
    model(*model.inputs())
    assert seen == [(2, 5, 2, 3, 4, 2)]


def test_a_model_without_weights_is_swapped_and_no_random_number_is_drawn():
    model = d_fine().to("meta", torch.bfloat16)
    state = torch.get_rng_state()
    assert perceptops.torch.accelerate(model) == 2
    assert torch.equal(torch.get_rng_state(), state)


def test_the_manuals_example(manual_block, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    seeded(rt_detr).save_pretrained(CHECKPOINT)
    exec(manual_block.code, {})
    assert capsys.readouterr().out == "2 layers swapped\n"
