"""`accelerate` on Hugging Face's attention layers after someone has changed them. No result may change."""

import copy
import functools
import importlib.util
import inspect
import pickle
import sys
import warnings

import pytest

import perceptops.torch
from small_detectors import Decoder, d_fine, mask2former, rt_detr, rt_detr_v2
from swapped_models import accelerated, as_release_0_2_pickled, edited, fork
from torch_support import Recorder, torch

FUSED, SAMPLED = ["perceptops::fused_deformable_attention"], ["perceptops::deformable_attention"]
BORDER = 'padding_mode="zeros"', 'padding_mode="border"'


@functools.cache
def _decoder(build):
    model = Decoder(build)
    model.layer.sampling_offsets.bias.data.normal_(0, 6)  # many samples leave the map
    return model


def decoder(build):
    return copy.deepcopy(_decoder(build))


def ops_for_the_same_results(swapped, original):
    """The ops that the swapped layer calls, after checking its output and its inputs' gradients."""
    results = []
    for model in (original, swapped):
        torch.manual_seed(0)
        inputs = [x.requires_grad_() for x in original.inputs()]
        with Recorder() as recorder:
            output = model(*inputs)
        results.append([output, *torch.autograd.grad(output.square().sum(), inputs, allow_unused=True)])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)
    return [op.name() for op, _ in recorder.calls]


def declined(original, reason):
    swapped = copy.deepcopy(original)
    with pytest.warns(UserWarning, match=f"cannot serve the sampling in .*: 1 left unchanged.*{reason}"):
        assert perceptops.torch.accelerate(swapped) == 0
    return swapped


@pytest.mark.parametrize("build", [rt_detr, rt_detr_v2, d_fine, mask2former])
@pytest.mark.parametrize(
    "change",
    [
        "reference_points = reference_points.detach()",
        "hidden_states = hidden_states.clamp(max=0.9)",
        "hidden_states = hidden_states / getattr(self, 'temperature', 1)",
    ],
)
def test_a_fork_keeps_its_forward_pass_around_our_sampling(build, change):
    original = decoder(build)
    fork(original.layer, "forward", "batch_size, num_queries, _ =", f"{change}; batch_size, num_queries, _ =")
    swapped = accelerated(original, 1)
    original.layer.temperature = swapped.layer.temperature = 0.1
    assert ops_for_the_same_results(swapped, original) == SAMPLED


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (*BORDER, "more or other"),
        ("2 * sampling_locations", "(2 if self.training else 1) * sampling_locations", "reads `.*self"),
        ("2 * sampling_locations", "2 * sampling_locations.clamp(-50, 50)", "more or other"),
        ("2 * sampling_locations", "2 * sampling_locations.data", "more or other"),
        ("2 * sampling_locations", "2 * sampling_locations * (sampling_locations < 50)", "more or other"),
        ("2 * sampling_locations", "getattr(self, 'factor', 2) * sampling_locations", "reads `getattr`"),
        ("2 * sampling_locations", "(2 if num_queries < 900 else 1) * sampling_locations", "branches"),
        ("2 * sampling_locations", "(2 if torch.is_grad_enabled() else 1) * sampling_locations", "reads"),
    ],
)
def test_an_edited_sampling_module_is_declined(old, new, reason):
    original = decoder(rt_detr)
    fork(original.layer.attn, "forward", old, new)
    assert ops_for_the_same_results(declined(original, reason), original) == []


def halve_the_weights(_, given):
    return (*given[:5], given[5] / 2, given[6])


@pytest.mark.parametrize("is_before", [True, False])
def test_a_hook_on_the_sampling_module_still_acts(is_before):
    original = decoder(rt_detr)
    swapped = None if is_before else accelerated(original, 1)
    for model in filter(None, (original, swapped)):
        model.layer.attn.register_forward_pre_hook(halve_the_weights)
    assert ops_for_the_same_results(swapped or accelerated(original, 1), original) == SAMPLED


def test_a_wrapped_forward_still_acts():
    def doubled(module):
        inner = module.forward
        module.forward = lambda *given, **named: 2 * inner(*given, **named)

    original, before, after = decoder(rt_detr), decoder(rt_detr), accelerated(decoder(rt_detr), 1)
    for model in (original, before, after):
        doubled(model.layer.attn)
    with pytest.warns(UserWarning, match="`forward` is set on the instance"):
        assert perceptops.torch.accelerate(before) == 0
    assert ops_for_the_same_results(before, original) == []
    assert ops_for_the_same_results(after, original) == SAMPLED


def patch_the_class(layer, patch):
    real = type(layer)
    patch.setattr(real, "forward", edited(real.forward, "weights, -1)", "weights / 3, -1)"))


def patch_the_code(layer, patch):
    forward = type(layer).forward
    patch.setattr(forward, "__code__", edited(forward, "weights, -1)", "weights / 3, -1)").__code__)


def patch_the_sampling_function(layer, patch):
    module = sys.modules[type(layer).__module__]
    patch.setattr(
        module, "multi_scale_deformable_attention", edited(module.multi_scale_deformable_attention, *BORDER)
    )


def patch_torch(_, patch):
    real = torch.nn.functional.grid_sample
    wrapper = functools.wraps(real)(
        lambda *given, **named: real(*given, **named | {"padding_mode": "border"})
    )
    patch.setattr(torch.nn.functional, "grid_sample", wrapper)


@pytest.mark.parametrize("patch", [patch_the_class, patch_the_code, patch_the_sampling_function, patch_torch])
def test_a_patch_acts_whenever_it_is_made(patch):
    original = decoder(mask2former)
    earlier, later = accelerated(original, 1), decoder(mask2former)
    with pytest.MonkeyPatch.context() as context:
        patch(original.layer, context)
        with pytest.warns(UserWarning, match="now runs its own code"):
            assert ops_for_the_same_results(earlier, original) == []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            perceptops.torch.accelerate(later)
        assert ops_for_the_same_results(later, original) != FUSED
    assert ops_for_the_same_results(earlier, original) == FUSED


def test_a_patched_sampling_module_acts_on_a_swapped_layer(monkeypatch):
    original = decoder(rt_detr)
    swapped, child = accelerated(original, 1), type(original.layer.attn)
    monkeypatch.setattr(child, "forward", edited(child.forward, *BORDER))
    with pytest.warns(UserWarning, match="now runs its own code"):
        assert ops_for_the_same_results(swapped, original) == []


def test_a_sampling_function_that_is_set_later_acts():
    original = decoder(d_fine)
    swapped = accelerated(original, 1)
    for layer in (original.layer, swapped.layer):
        layer.ms_deformable_attn_core = edited(layer.ms_deformable_attn_core, *BORDER)
    assert ops_for_the_same_results(swapped, original) == []


@pytest.mark.parametrize(
    ("old", "new", "ops"), [("", "", FUSED), ("weights, -1)", "weights / 3, -1)", SAMPLED)]
)
def test_an_installed_file_is_judged_by_its_code(old, new, ops, tmp_path):
    original = decoder(mask2former)
    real, path = type(original.layer), tmp_path / "installed.py"
    module = sys.modules[real.__module__]
    source = inspect.getsource(module.multi_scale_deformable_attention) + inspect.getsource(real)
    path.write_text("# A comment changes nothing.\n" + source.replace(old, new))
    spec = importlib.util.spec_from_file_location("installed", path)
    installed = importlib.util.module_from_spec(spec)
    vars(installed).update({name: x for name, x in vars(module).items() if not name.startswith("__")})
    spec.loader.exec_module(installed)
    original.layer.__class__ = getattr(installed, real.__name__)
    assert ops_for_the_same_results(accelerated(original, 1), original) == ops


@pytest.mark.parametrize(("build", "buffer"), [(d_fine, "num_points_scale"), (rt_detr_v2, "n_points_scale")])
def test_buffers_and_settings_are_read_at_each_call(build, buffer):
    original = decoder(build)
    swapped = accelerated(original, 1)
    for layer in (original.layer, swapped.layer):
        layer.load_state_dict({buffer: torch.linspace(0.1, 0.6, 12)}, strict=False)
        layer.offset_scale = 0.3
    assert ops_for_the_same_results(swapped, original) == FUSED


def test_other_models_of_the_class_are_untouched():
    original, other = decoder(mask2former), decoder(mask2former)
    fork(other.layer, "forward", "weights, -1)", "weights / 3, -1)")
    spaces = vars(type(original.layer)), vars(sys.modules[type(original.layer).__module__])
    before = [dict(space) for space in spaces]
    accelerated(original, 1), accelerated(other, 1)
    assert [dict(space) for space in spaces] == before
    assert ops_for_the_same_results(original, original) == ops_for_the_same_results(other, other) == []


def test_unknown_sampling_is_left_with_a_warning():
    class MultiScaleDeformableAttention(torch.nn.Module):
        def forward(self, query, key):
            raise NotImplementedError

    class Warp(torch.nn.Module):
        def forward(self, picture, grid):
            return torch.nn.functional.grid_sample(picture, grid)

    model = torch.nn.Sequential(torch.nn.ReLU(), MultiScaleDeformableAttention(), Warp())
    with pytest.warns(UserWarning, match="cannot serve the sampling") as said:
        assert perceptops.torch.accelerate(model) == 0
    assert "in MultiScaleDeformableAttention: 1 left unchanged, the first at '1'" in str(said[0].message)
    assert "in Warp" in str(said[1].message)


@pytest.mark.parametrize(
    ("build", "family"),
    [(rt_detr, "DeformableDetr"), (mask2former, "Mask2Former"), (rt_detr_v2, "RtDetrV2"), (d_fine, "DFine")],
)
def test_a_layer_opens_as_release_0_2_pickled_it(build, family):
    original, swapped = decoder(build), decoder(build)
    if build is rt_detr:
        swapped.layer.attn = pickle.loads(b"cperceptops.torch._models\nDeformableAttention\n)R.")
    swapped.layer = as_release_0_2_pickled(swapped.layer, family)
    assert ops_for_the_same_results(swapped, original) == FUSED
