"""Gradients, against autograd through plain torch code in float64."""

import numpy as np
import pytest

import perceptops
import perceptops.torch
from operators.deformable_attention import attention_inputs
from sample_calls import samples
from torch_support import (
    DEVICES,
    TOLERANCES,
    Recorder,
    as_tensors,
    assert_same_gradients,
    attention_by_grid_sample,
    in_type,
    output_and_gradients,
    torch,
)

pytestmark = pytest.mark.parametrize("device", DEVICES)


@pytest.fixture(params=[False, True], ids=["fast", "deterministic"])
def deterministic(request):
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(request.param)
    yield request.param
    torch.use_deterministic_algorithms(before)


@pytest.mark.parametrize(("heads", "channels"), [(2, 32), (3, 5), (1, 136)])
@pytest.mark.parametrize(
    ("dtype", "sampling_dtype"),
    [(dtype, dtype) for dtype in TOLERANCES]
    + [(torch.float16, torch.float32), (torch.bfloat16, torch.float32)],
    ids=str,
)
def test_attention(dtype, sampling_dtype, heads, channels, deterministic, device):
    arrays = attention_inputs(np.random.default_rng(0), 2, queries=37, heads=heads, channels=channels)
    # On a pixel's centre the gradient jumps, so locations keep to points that never hit one.
    arrays[3] = (np.round(arrays[3] * 64) + 0.5) / 64
    inputs = in_type(arrays[:3], dtype, device) + in_type(arrays[3:], sampling_dtype, device)
    assert_same_gradients(perceptops.deformable_attention, attention_by_grid_sample, inputs)


def test_attention_follows_the_deterministic_switch(deterministic, device):
    inputs = as_tensors(attention_inputs(np.random.default_rng(0), 1, queries=3000), device)
    with Recorder() as recorder:
        first = output_and_gradients(perceptops.deformable_attention, inputs, torch.float32)
    assert recorder.calls[-1][1][-1] is deterministic
    for _ in range(3 if deterministic else 0):
        again = output_and_gradients(perceptops.deformable_attention, inputs, torch.float32)
        assert all(map(torch.equal, first, again))


def test_attention_with_merged_heads(device):
    inputs = as_tensors(samples()["deformable_attention"].inputs, device)
    for ours in (
        lambda *x: torch.ops.perceptops.deformable_attention(*x, True),
        lambda *x: perceptops.torch.MultiScaleDeformableAttnFunction.apply(*x, 64),
    ):
        assert_same_gradients(ours, lambda *x: attention_by_grid_sample(*x).flatten(2), inputs)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("axis", [1, -1])
def test_topk(axis, dtype, deterministic, device):
    assert_same_gradients(
        lambda x: perceptops.topk(x, 3, axis=axis).values,
        lambda x: x.sort(dim=axis, descending=True, stable=True).values.narrow(axis, 0, 3),
        in_type(samples()["topk"].inputs, dtype, device),
    )


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("ignore_batch", [False, True])
@pytest.mark.parametrize("batch", [0, 3])
def test_flatten_concat(batch, ignore_batch, dtype, device):
    def plain(*parts):
        rows = torch.cat([part.flatten(1) for part in parts], 1)
        return (rows[:1].expand_as(rows) if ignore_batch else rows)[:, None, :, None]

    inputs = in_type(samples(batch)["flatten_concat"].inputs, dtype, device)
    assert_same_gradients(lambda *x: torch.ops.perceptops.flatten_concat(x, 2, ignore_batch), plain, inputs)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_pillar_scatter(dtype, deterministic, device):
    def plain(features, coords, count):
        output = features.new_zeros(len(features), features.shape[2], 7, 8)
        for n in range(len(features)):
            for row, (_, _, y, x) in zip(features[n, : count[n]], coords[n].tolist(), strict=False):
                if 0 <= y < 7 and 0 <= x < 8:
                    output[n, :, y, x] = row
        return output

    sample = samples(batch=4)["pillar_scatter"]  # with cells outside the map, and rows that share one
    assert_same_gradients(sample.function, plain, in_type(sample.inputs, dtype, device))


def test_float64_keeps_its_gradient(device):
    [x] = in_type(samples()["topk"].inputs, torch.float64, device)
    assert torch.autograd.gradcheck(
        lambda x: perceptops.flatten_concat([perceptops.topk(x, 2).values, x[:, 0]]), x.requires_grad_()
    )


@pytest.mark.parametrize("name", ["nms", "voxelize", "decode_boxes_3d"])
def test_a_missing_gradient_is_an_error(name, device):
    sample = samples()[name]
    results = sample(*as_tensors(sample.inputs, device, requires_grad=True))
    with pytest.raises(RuntimeError, match=f"{name} has no gradient"):
        next(x for x in results if x.is_floating_point()).sum().backward()


def test_second_and_forward_derivatives_of_attention_are_errors(device):
    value, *others = as_tensors(samples()["deformable_attention"].inputs, device, requires_grad=True)
    [grad] = torch.autograd.grad(
        perceptops.deformable_attention(value, *others).sum(), value, create_graph=True
    )
    with pytest.raises(RuntimeError, match="deformable_attention_backward has no gradient"):
        grad.sum().backward()
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        dual = torch.autograd.forward_ad.make_dual(value.detach(), value.detach())
        perceptops.deformable_attention(dual, *(x.detach() for x in others))
