"""Fused attention against the arithmetic that detectors write in torch, in float64."""

from functools import partial

import numpy as np
import pytest

import perceptops
import perceptops.torch
from operators.deformable_attention import LEVELS, attention_inputs
from torch_support import (
    DEVICES,
    assert_same_gradients,
    exporters,
    in_type,
    needs_onnxruntime,
    output_and_gradients,
    run_exported,
    torch,
)


def fused_inputs(reference_levels=3, values=2, channels=32, samples=12):
    rng = np.random.default_rng(0)
    row = (2, 11, 2, samples)
    floats = [
        rng.random((2, 11, reference_levels, values)),
        rng.normal(0, 3, (*row, 2)),
        rng.normal(0, 2, row),
    ]
    return [*attention_inputs(rng, 2, channels=channels)[:3], *map(np.float32, floats)]


def by_torch(
    value,
    shapes,
    starts,
    references,
    offsets,
    logits,
    points_per_level=None,
    offset_scale=0.5,
    discrete=False,
):
    batch, _, heads, _ = value.shape
    points = points_per_level or [logits.shape[3] // len(shapes)] * len(shapes)
    levels = zip(
        shapes.tolist(),
        starts.tolist(),
        references.expand(-1, -1, len(shapes), -1)[:, :, None, None].unbind(4),
        offsets.split(points, 3),
        logits.softmax(3).split(points, 3),
        strict=True,
    )
    output = 0
    for (height, width), start, reference, offset, weights in levels:
        size = offset.new_tensor([width, height])
        stretch = (
            1 / size
            if reference.shape[4] == 2
            else reference[..., 2:] * offset_scale / max(offset.shape[3], 1)
        )
        location = reference[..., :2] + offset * stretch
        if discrete:
            location = (torch.minimum((location * size + 0.5).trunc().clamp(min=0), size - 1) + 0.5) / size
        maps = (
            value[:, start : start + height * width]
            .permute(0, 2, 3, 1)
            .reshape(batch * heads, -1, height, width)
        )
        grid = 2 * location.transpose(1, 2).flatten(0, 1) - 1
        sampled = torch.nn.functional.grid_sample(maps, grid, align_corners=False).unflatten(
            0, (batch, heads)
        )
        output = output + torch.einsum("nmdqp,nqmp->nqmd", sampled, weights)
    return output


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("dtype", "reference_dtype"),
    [(torch.float32, torch.float32), (torch.float16, torch.float32), (torch.bfloat16, torch.bfloat16)],
    ids=str,
)
@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ({}, {}),
        ({"reference_levels": 1, "channels": 5}, {}),
        ({"values": 4, "samples": 60}, {"offset_scale": 0.3}),
        ({"reference_levels": 1, "values": 4}, {"points_per_level": [3, 6, 3]}),
        ({"channels": 16}, {"points_per_level": [5, 1, 6]}),
        ({"reference_levels": 1, "values": 4}, {"discrete": True}),
    ],
    ids=str,
)
def test_output_and_gradients(layout, options, dtype, reference_dtype, device):
    arrays = fused_inputs(**layout)
    inputs = in_type(arrays, dtype, device)
    [inputs[3]] = in_type([arrays[3]], reference_dtype, device)
    # On a pixel's centre the gradient jumps, and 16-bit inputs can land there exactly.
    inputs[4] = in_type(
        [arrays[4] + np.float32(0.003)], torch.float32 if dtype == torch.bfloat16 else dtype, device
    )[0]
    assert_same_gradients(
        partial(perceptops.fused_deformable_attention, **options), partial(by_torch, **options), inputs
    )


@pytest.mark.parametrize("device", DEVICES)
def test_merged_heads_have_gradients(device):
    assert_same_gradients(
        lambda *x: torch.ops.perceptops.fused_deformable_attention(*x, [], 0.5, False, True),
        lambda *x: by_torch(*x).flatten(2),
        in_type(fused_inputs(), torch.float32, device),
    )


def test_a_compiled_step_has_the_eager_gradients():
    attend = partial(perceptops.fused_deformable_attention, points_per_level=[3, 6, 3])
    inputs = in_type(fused_inputs(values=4), torch.float32, "cpu")
    compiled = torch.compile(attend, fullgraph=True, dynamic=True, backend="aot_eager")
    results = output_and_gradients(compiled, inputs, torch.float32)
    assert all(map(torch.equal, results, output_and_gradients(attend, inputs, torch.float32)))


@exporters
@pytest.mark.parametrize("options", [{}, {"discrete": True}], ids=str)
def test_even_levels_export(options, dynamo, tmp_path):
    needs_onnxruntime()

    class Layer(torch.nn.Module):
        def forward(self, *inputs):
            return perceptops.fused_deformable_attention(*inputs, **options)

    arrays = fused_inputs()
    path = str(tmp_path / "layer.onnx")
    torch.onnx.export(Layer().eval(), tuple(map(torch.from_numpy, arrays)), path, dynamo=dynamo)
    np.testing.assert_array_equal(
        run_exported(path, arrays)[0], perceptops.fused_deformable_attention(*arrays, **options)
    )


@pytest.mark.parametrize(
    ("layout", "options", "message"),
    [
        ({"samples": 13}, {}, "points_per_level: expected numbers, since 3 levels cannot share T = 13"),
        ({}, {"points_per_level": [6, 6]}, "points_per_level: expected one number for each of 3 levels"),
        ({}, {"points_per_level": [4, 4, 5]}, "points_per_level: expected numbers that sum to T = 12"),
        ({}, {"points_per_level": [14, -1, -1]}, "points_per_level: expected numbers that are not negative"),
        ({}, {"points_per_level": range(17)}, "points_per_level: expected at most 16 numbers"),
        ({}, {"offset_scale": float("nan")}, "offset_scale: expected finite"),
        ({"reference_levels": len(LEVELS) - 1}, {}, "reference_points: expected shape"),
        ({"values": 3}, {}, "reference_points: expected shape"),
    ],
)
def test_a_bad_call_names_its_cause(layout, options, message):
    with pytest.raises(ValueError, match=f"fused_deformable_attention: {message}"):
        perceptops.fused_deformable_attention(*fused_inputs(**layout), **options)
